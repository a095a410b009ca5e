"""The rules that join patches. Each gives a symmetric boolean matrix with an empty diagonal."""

import numpy as np


def pair_distances(points: np.ndarray) -> np.ndarray:
    # Float64 and centring keep the expansion of |a - b|² exact enough to compare with a threshold.
    centred = points - points.mean(axis=0, dtype=np.float64)
    squares = np.einsum("ij,ij->i", centred, centred)
    distances = centred @ (-2 * centred.T)
    distances += squares
    distances += squares[:, None]
    np.fill_diagonal(distances, 0)
    return np.sqrt(np.maximum(distances, 0, out=distances), out=distances)


def threshold_edges(points: np.ndarray, factor: float) -> np.ndarray:
    """The paper's rule: closer than `factor` times the slide's mean pair distance."""
    distances = pair_distances(points)
    mean = distances.sum() / max(len(points) * (len(points) - 1), 1)
    return _undirected(distances < factor * mean)


def nearest_edges(points: np.ndarray, neighbours: int) -> np.ndarray:
    """Each patch to its nearest few. Ties are all joined, so the order of the patches does not matter."""
    distances = pair_distances(points)
    last = min(neighbours, len(points) - 1)
    reach = np.partition(distances, last, axis=1)[:, last, None]
    return _undirected(distances <= reach * (1 + 1e-9))


def _undirected(joined: np.ndarray) -> np.ndarray:
    np.fill_diagonal(joined, False)
    return joined | joined.T
