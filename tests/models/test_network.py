import numpy as np
import pytest
import torch
from torch_geometric.nn import dense_diff_pool

from raygleason.config.schema import ModelSettings, Training
from raygleason.graphs.batch import GraphSet
from raygleason.graphs.graph import Graph
from raygleason.models.graph.network import GraphNetwork
from raygleason.models.graph.training import train_network
from raygleason.storage.location import Location
from raygleason.training.checkpoints import Checkpoint

PAPER = ModelSettings(balance_clusters=False, size_invariant=False, dropout=0.0, width=16)
DEVICES = ["cpu", pytest.param("cuda", marks=pytest.mark.gpu)]


def random_graphs(shapes, dtype=np.float64):
    rng, graphs = np.random.default_rng(0), []
    for count, density in shapes:
        upper = np.triu(rng.random((count, count)) < density, 1)
        graphs.append((rng.normal(size=(count, 6)).astype(dtype), upper | upper.T))
    return graphs


def dense(network, nodes, joined):
    """One graph through torch-geometric's dense layers."""
    z, adjacency = torch.tensor(nodes)[None], torch.tensor(joined)[None].double()
    for layer in network.layers:
        z = layer(z, adjacency).relu()
    if not network.settings.diffpool:
        return network.head(z.mean(dim=1))[0, 0], torch.tensor(0.0).double()
    clusters, coarse, link, entropy = dense_diff_pool(z, adjacency, network.assign(z, adjacency))
    return network.head(network.coarse(clusters, coarse).relu().mean(dim=1))[0, 0], link + entropy


@pytest.mark.parametrize("diffpool", [True, False])
@pytest.mark.parametrize("fixed_shapes", [False, True])
def test_outputs_and_gradients_match_dense_torch_geometric(diffpool, fixed_shapes):
    raw = random_graphs([(30, 0.2), (1, 0), (12, 0), (21, 0.9), (40, 0.1)])
    torch.manual_seed(0)
    network = GraphNetwork(6, 5, PAPER.model_copy(update={"diffpool": diffpool})).double()
    for parameter in network.parameters():
        torch.nn.init.normal_(parameter, std=0.4)
    graphs, ids = GraphSet([Graph.from_matrix(*each) for each in raw]), [3, 0, 1, 2]
    ours = network(graphs.batch(torch.tensor(ids), graphs.capacity(4) if fixed_shapes else None))
    scores, penalties = map(torch.stack, zip(*(dense(network, *raw[i]) for i in ids), strict=True))

    torch.testing.assert_close(ours.score, scores)
    torch.testing.assert_close(ours.penalty, penalties)
    torch.testing.assert_close(
        torch.autograd.grad((ours.score.square() + ours.penalty).sum(), list(network.parameters())),
        torch.autograd.grad((scores.square() + penalties).sum(), list(network.parameters())),
    )


def trained(device, checkpoint, dropout=0.3, **changes):
    raw = random_graphs([(1, 0), (9, 0), *[(10 + n, 0.2) for n in range(12)]], np.float32)
    levels = np.arange(len(raw)) % 2
    graphs = GraphSet(
        [Graph.from_matrix(x + level, a) for (x, a), level in zip(raw, levels.tolist(), strict=True)], device
    )
    split, settings = (np.arange(10), np.arange(10, 14)), Training(epochs=30, batch_size=4, **changes)
    model = ModelSettings(dropout=dropout)
    return train_network(lambda: GraphNetwork(6, 3, model), graphs, levels, split, settings, [0], checkpoint), graphs


@pytest.mark.parametrize("device", DEVICES)
def test_training_learns_with_one_patch_and_edgeless_slides(device):
    result, _ = trained(device, Checkpoint())
    assert np.isfinite(result.losses).all()
    assert result.scores[11::2].min() > result.scores[10::2].max()


def test_a_score_does_not_depend_on_the_batch():
    result, graphs = trained("cpu", Checkpoint())
    alone = [result.network(graphs.batch(torch.tensor([i]))).score.item() for i in range(len(graphs))]
    np.testing.assert_allclose(alone, result.scores, atol=1e-4)


def test_the_best_epoch_is_the_inner_splits():
    result, _ = trained("cpu", Checkpoint(), stopping="best", learning_rate=0.05)
    assert result.epoch == result.losses[:, 1].argmin() + 1


@pytest.mark.parametrize("device", DEVICES)
def test_a_stopped_training_goes_on_to_the_same_result(device, tmp_path):
    seen = []

    class Killed(Checkpoint):
        def epochs(self, count, state):
            for epoch in super().epochs(count, state):
                seen.append(epoch)
                if len(seen) == 12:
                    raise KeyboardInterrupt
                yield epoch

    checkpoint = Killed(Location.of(tmp_path / "state"), every_seconds=0)
    with pytest.raises(KeyboardInterrupt):
        trained(device, checkpoint)
    np.testing.assert_array_equal(trained(device, checkpoint)[0].scores, trained(device, Checkpoint())[0].scores)
    assert seen == [*range(12), *range(11, 30)]


@pytest.mark.gpu
def test_replayed_cuda_graphs_train_as_the_cpu_does():
    on_gpu, on_cpu = (trained(device, Checkpoint(), dropout=0.0)[0] for device in ("cuda", "cpu"))
    np.testing.assert_allclose(on_gpu.losses, on_cpu.losses, atol=0.02)


@pytest.mark.parametrize("device", DEVICES)
def test_many_clusters_train_in_reduced_precision_with_the_same_gradients(device):
    graphs = GraphSet([Graph.from_matrix(*each) for each in random_graphs([(400, 0.02)] * 4, np.float32)], device)
    torch.manual_seed(0)
    network, found = GraphNetwork(6, 80, PAPER).to(device), []
    for is_training in (True, False):
        output = network.train(is_training)(graphs.batch(torch.arange(4, device=device)))
        gradients = torch.autograd.grad((output.score + output.penalty).sum(), list(network.parameters()))
        found.append((output.score, output.penalty, torch.cat([gradient.flatten() for gradient in gradients])))
    torch.testing.assert_close(found[0][:2], found[1][:2], rtol=0.02, atol=0.01)
    assert torch.cosine_similarity(found[0][2], found[1][2], dim=0) > 0.999
