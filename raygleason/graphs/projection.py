"""PCA and the Mahalanobis metric, both fitted on training patches."""

from dataclasses import dataclass

import numpy as np

from raygleason.config.schema import GraphSettings
from raygleason.features.bag import floored
from raygleason.graphs.nuisance import Nuisance


@dataclass(frozen=True)
class Projection:
    """`components` includes any nuisance map, and is empty without that and PCA.

    `whitening` is empty for the Euclidean metric.
    """

    mean: np.ndarray
    scale: np.ndarray
    components: np.ndarray
    whitening: np.ndarray

    @classmethod
    def fit(cls, patches: np.ndarray, settings: GraphSettings, nuisance: Nuisance) -> "Projection":
        # Grading needs no scikit-learn, which is slow to import.
        from sklearn.covariance import LedoitWolf
        from sklearn.decomposition import PCA

        mean = patches.mean(axis=0, dtype=np.float64)
        scale = floored(patches.std(axis=0, dtype=np.float64)) if settings.standardise else np.ones_like(mean)
        nodes = nuisance.shrink(patches - mean) / scale
        components = whitening = np.empty((0, 0))
        if 0 < settings.components < nodes.shape[1]:
            pca = PCA(min(settings.components, len(nodes)), svd_solver="covariance_eigh").fit(nodes)
            components = pca.components_.T
            nodes = nodes @ components
        if len(nuisance):
            axes = components if components.size else np.eye(len(mean))
            components = (nuisance.fold_into(axes.T / scale) * scale).T
        # One common factor leaves every edge as it is, and lets one learning rate suit any encoder.
        spread = nodes.std() or 1.0
        if settings.metric == "mahalanobis":
            variances, axes = np.linalg.eigh(LedoitWolf().fit(nodes / spread).covariance_)
            whitening = axes / np.sqrt(np.maximum(variances, 1e-12))
        return cls(*(np.ascontiguousarray(a, np.float32) for a in (mean, scale * spread, components, whitening)))

    def nodes(self, features: np.ndarray) -> np.ndarray:
        centred = (features - self.mean) / self.scale
        return centred @ self.components if self.components.size else centred

    def metric_space(self, nodes: np.ndarray) -> np.ndarray:
        """Points whose Euclidean distances are the nodes' distances under the chosen metric."""
        return nodes @ self.whitening if self.whitening.size else nodes
