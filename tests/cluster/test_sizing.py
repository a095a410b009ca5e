import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from raygleason.cluster.sizing import ActorPool, Node, TrainingPool, embedding_pools, training_pool
from raygleason.config.schema import ClusterSettings
from raygleason.pipeline.embed import is_quicker_without_ray
from raygleason.pipeline.embed_context import SlideInput
from raygleason.slides.discovery import SlideFile
from raygleason.storage.location import Location

FREE, GB = ClusterSettings(), 1e9
node = st.builds(Node, st.just("n"), st.integers(1, 96), st.sampled_from([0, 0, 1, 4]), st.floats(4 * GB, 500 * GB))
clusters = st.lists(node, min_size=1, max_size=5)
caps = st.builds(ClusterSettings, cpus=st.none() | st.integers(1, 40), gpus=st.none() | st.integers(0, 3))
quick = settings(derandomize=True, max_examples=300, deadline=None)


def fits(nodes, *pools):
    free = [[node.cpus, node.gpus, node.memory] for node in nodes]
    for pool in pools:
        wanted = pool.cpus, pool.gpus, getattr(pool, "memory", 0)
        for _ in range(pool.size):
            room = next((each for each in free if all(a >= b - 1e-3 for a, b in zip(each, wanted, strict=True))), None)
            if room is None:
                return False
            room[:] = [a - b for a, b in zip(room, wanted, strict=True)]
    return all(pool.size >= 1 for pool in pools)


def within(limits, *pools):
    """Even when grown as far as they may."""
    cpus, gpus = (sum(getattr(p, "max_size", p.size) * getattr(p, kind) for p in pools) for kind in ("cpus", "gpus"))
    return cpus <= (limits.cpus or cpus) + 1e-6 and (limits.gpus is None or gpus <= limits.gpus)


@quick
@given(clusters, st.integers(1, 500), caps, st.booleans())
def test_embedding_pools_fit_the_cluster_and_its_caps(nodes, slides, limits, can_grow):
    pools = embedding_pools(nodes, slides, 3 * slides, limits, can_grow)
    assert fits(nodes, *reversed(pools)) and within(limits, *pools)
    assert all(pool.size <= pool.max_size for pool in pools)


@quick
@given(clusters, st.integers(1, 50), caps, st.floats(GB, 40 * GB))
def test_training_fits_the_cluster_its_memory_and_its_caps(nodes, jobs, limits, bytes_each):
    pool = training_pool(nodes, jobs, 4, limits, bytes_each)
    assert fits(nodes, pool) and within(limits, pool)


def test_on_two_cores_each_stage_can_use_both():
    tilers, readers, encoders = embedding_pools([Node("a", 2)], 50, 50, FREE)
    assert (tilers, readers, encoders) == (ActorPool(1, 1, 0.5, 2), ActorPool(1, 1, 0.5, 2), ActorPool(1, 1, 1, 2))


def test_one_large_slide_has_threads_for_every_core():
    _, readers, encoders = embedding_pools([Node("a", 63)], 1, 80, FREE)
    assert readers.size * readers.threads >= 63 and encoders.size * encoders.threads >= 63


def test_one_small_node_does_not_shrink_every_actor():
    assert embedding_pools([Node("a", 16), Node("b", 1)], 50, 50, FREE).encoders == ActorPool(4, 4, 2, 5)


def test_cpu_nodes_feed_gpu_nodes():
    _, readers, encoders = embedding_pools([Node("cpu", 32), Node("gpu", 8, gpus=2)], 449, 5000, FREE)
    assert (encoders.size, encoders.gpus) == (2, 1) and readers.size * readers.threads >= 40


def test_a_cap_lets_readers_grow_onto_nodes_that_are_not_up_yet():
    """As in configs/ray/rayjob.yaml."""
    limits = ClusterSettings(cpus=48, gpus=1)
    _, readers, encoders = embedding_pools([Node("gpu", 16, gpus=1)], 449, 5000, limits, can_grow=True)
    assert (readers.size, readers.max_size, encoders.max_size) == (7, 23, 1)


def test_ten_folds_run_at_once_on_all_eight_gpus():
    pool = training_pool([Node("a", 64, 8, 500 * GB)], 10, 4, FREE, 2 * GB)
    assert (pool.size, pool.gpus, pool.jobs_at_once) == (8, 1, 2)


def test_a_cap_on_cores_holds_beside_a_gpu():
    pool = training_pool([Node("a", 64, 2, 500 * GB)], 10, 4, ClusterSettings(cpus=4), 2 * GB)
    assert pool.size * pool.jobs_at_once * pool.threads == 4


def test_memory_bounds_the_number_of_folds_at_once():
    assert training_pool([Node("a", 8, 0, 10 * GB)], 10, 4, FREE, 4 * GB) == TrainingPool(2, 4, 4, 4 * GB)
    pool = training_pool([Node("a", 8, 1, 16 * GB)], 10, 4, FREE, 9.4 * GB)
    assert pool.size * pool.jobs_at_once == 1


@pytest.mark.parametrize(
    ("count", "size", "place", "cores", "expected"),
    [
        (12, 10e6, "s3://bucket", 64, True),
        (200, 1e9, "/slides", 4, True),
        (2, 1e9, "/slides", 8, False),
        (2, 1e9, "s3://bucket", 4, False),
        (33, 1e6, "/slides", 8, False),
    ],
)
def test_ray_is_spared_only_for_a_few_small_slides_or_on_a_small_machine(count, size, place, cores, expected):
    location = Location.of(f"{place}/a.svs")
    slide = SlideInput(SlideFile("a", location, ((location, int(size)),), 0), "a", None, "")
    assert is_quicker_without_ray([slide] * count, cores) == expected
