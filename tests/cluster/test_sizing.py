from hypothesis import given, settings
from hypothesis import strategies as st

from raygleason.cluster.sizing import Node, Pool, embedding_pools, training_pool
from raygleason.config.schema import ClusterSettings

FREE = ClusterSettings()
clusters = st.lists(
    st.builds(Node, st.just("n"), st.integers(1, 96), st.sampled_from([0, 0, 1, 4])), min_size=1, max_size=5
)


def fits(nodes, *pools):
    free = [[node.cpus, node.gpus] for node in nodes]
    for pool in pools:
        for _ in range(pool.size):
            room = next((each for each in free if each[0] >= pool.cpus - 1e-9 and each[1] >= pool.gpus - 1e-9), None)
            if room is None:
                return False
            room[:] = room[0] - pool.cpus, room[1] - pool.gpus
    return all(pool.size >= 1 for pool in pools)


@settings(derandomize=True, max_examples=300, deadline=None)
@given(clusters, st.integers(1, 500), st.none() | st.integers(1, 40))
def test_pools_always_fit_the_cluster(nodes, items, cap):
    limits = ClusterSettings(cpus=cap)
    assert fits(nodes, *reversed(embedding_pools(nodes, items, limits)))
    assert fits(nodes, training_pool(nodes, items, 4, limits))


def test_two_cores_hold_a_reader_and_an_encoder_that_can_each_use_both():
    assert embedding_pools([Node("a", 2)], 50, FREE) == (Pool(1, 1, 2), Pool(1, 1, 2))


def test_an_odd_number_of_cores_is_used_without_an_encoder_for_each():
    assert embedding_pools([Node("a", 11)], 50, FREE)[1] == Pool(2, 2, 6)


def test_cpu_nodes_feed_gpu_nodes_and_folds_share_gpus():
    nodes = [Node("cpu", 32), Node("gpu", 8, gpus=2)]
    readers, encoders = embedding_pools(nodes, 449, FREE)
    assert (readers.size, encoders.size, encoders.gpus) == (38, 2, 1)
    assert training_pool(nodes, 10, 4, FREE) == Pool(8, 1, 1, 0.25)


def test_memory_bounds_the_number_of_folds_at_once():
    assert training_pool([Node("a", 8, memory=10e9)], 10, 4, FREE, bytes_each=4e9) == Pool(2, 4, 4)
