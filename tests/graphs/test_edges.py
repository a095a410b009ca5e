import itertools

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.spatial.distance import euclidean, mahalanobis
from sklearn.covariance import ledoit_wolf

from raygleason.config.schema import GraphSettings
from raygleason.features.bag import Bag, Views
from raygleason.graphs.edges import nearest_edges, threshold_edges
from raygleason.graphs.graph import build_graph
from raygleason.graphs.nuisance import Nuisance
from raygleason.graphs.projection import Projection


def projection_of(patches, graph_settings):
    return Projection.fit(patches, graph_settings, Nuisance.fit(patches, Views(np.empty(0, str), patches[:0])))


def edges_of(graph):
    rows = np.repeat(np.arange(len(graph)), graph.row_lengths)
    return {(int(i), int(j)) for i, j in zip(rows, graph.columns, strict=True) if i < j}


@pytest.mark.parametrize("metric", ["euclidean", "mahalanobis"])
@pytest.mark.parametrize("seed", range(3))
def test_the_papers_rule_matches_a_float64_reference(metric, seed):
    rng = np.random.default_rng(seed)
    mixing = rng.normal(size=(4, 12)) * [[4], [2], [1], [0.5]]
    training, slide = ((rng.normal(size=(n, 4)) @ mixing + 3).astype(np.float32) for n in (500, 60))
    graph_settings = GraphSettings(standardise=False, components=3, edges="threshold", metric=metric)

    centre = training.astype(float).mean(axis=0)
    axes = np.linalg.svd(training - centre, full_matrices=False)[2][:3].T
    inverse = np.linalg.inv(ledoit_wolf((training - centre) @ axes)[0])
    points = (slide - centre) @ axes
    distance = euclidean if metric == "euclidean" else lambda a, b: mahalanobis(a, b, inverse)
    pairs = {(i, j): distance(points[i], points[j]) for i, j in itertools.combinations(range(60), 2)}
    expected = {pair for pair, value in pairs.items() if value < 0.4 * np.mean(list(pairs.values()))}

    assert len(expected) > 20
    assert edges_of(build_graph(Bag(slide), projection_of(training, graph_settings), graph_settings)) == expected


@settings(derandomize=True, max_examples=40, deadline=None)
@given(st.integers(1, 30), st.integers(1, 8), st.integers(0, 999))
def test_neighbour_graphs_are_symmetric_connected_enough_and_blind_to_order(count, neighbours, seed):
    rng = np.random.default_rng(seed)
    points, order = rng.integers(0, 6, (count, 2)) * 256.0, rng.permutation(count)
    joined = nearest_edges(points, neighbours)
    assert (joined == joined.T).all() and not joined.diagonal().any()
    assert joined.sum(axis=1).min() >= min(neighbours, count - 1)
    assert (nearest_edges(points[order], neighbours) == joined[np.ix_(order, order)]).all()


def test_spatial_edges_join_patches_that_lie_together():
    features = np.random.default_rng(0).normal(size=(4, 5)).astype(np.float32)
    bag = Bag(features, np.array([[0, 0], [256, 0], [5000, 0], [5000, 256]]))
    spatial = GraphSettings(edges="spatial", neighbours=1)
    assert edges_of(build_graph(bag, projection_of(features, spatial), spatial)) == {(0, 1), (2, 3)}


@pytest.mark.parametrize("points", [np.zeros((1, 3)), np.ones((5, 3))])
def test_one_patch_or_identical_patches_have_no_edge(points):
    assert not threshold_edges(points, 0.4).any()
