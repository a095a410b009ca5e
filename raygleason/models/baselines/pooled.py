"""A ridge or logistic regression on the mean, deviation and maximum of a slide's features."""

import numpy as np
from scipy.special import softmax
from sklearn.linear_model import LogisticRegression
from sklearn.preprocessing import StandardScaler

from raygleason.config.schema import Config
from raygleason.features.bag import DEVIATION, MAXIMUM, MEAN, Bag
from raygleason.models.baselines.ensemble import Ensemble, Trained, Weights
from raygleason.models.ridge import fit_ridge
from raygleason.models.training_set import TrainingSet
from raygleason.training.checkpoints import Checkpoint

STATISTICS = [MEAN, DEVIATION, MAXIMUM]
LOGISTIC_C, RIDGE_ALPHA = 0.03, 1000


class PooledModel(Ensemble):
    """A member has one output, which is its score; or a logit for each class, and scores the expected class."""

    @staticmethod
    def train(
        slides: TrainingSet, held_out: np.ndarray, config: Config, seed: list[int], device: str, checkpoint: Checkpoint
    ) -> Trained:
        pooled, classes = slides.pooled[:, STATISTICS], len(slides.task.classes)
        shrunk = slides.nuisance.shrink(pooled)
        if config.pooled.estimator == "ridge":
            fitted = [fit_ridge(shrunk[~out], slides.severities[~out], RIDGE_ALPHA) for out in held_out.T]
            slopes, intercepts = (np.array(part)[:, None] for part in zip(*fitted, strict=True))
        else:
            members = [_fit_logistic(shrunk[~out], slides.nearest_labels[~out], classes) for out in held_out.T]
            slopes, intercepts = map(np.array, zip(*members, strict=True))
        slopes = slides.nuisance.fold_into(slopes)
        scores = _scores(np.einsum("nsf,mosf->nmo", pooled, slopes) + intercepts)
        usual = np.einsum("sf,mosf->mo", pooled.mean(axis=0)[1:], slopes[:, :, 1:]) + intercepts
        return Trained(
            {"slopes": slopes, "intercepts": intercepts, "patch_intercepts": usual},
            np.where(held_out.any(axis=1), (scores * held_out).sum(axis=1), np.nan),
        )

    def score(self, weights: Weights, bag: Bag) -> tuple[float, np.ndarray]:
        """A patch's is that of a slide which has the patch for its mean, and the usual deviation and maximum."""
        slopes = weights["slopes"]
        whole = np.tensordot(slopes, bag.pooled[STATISTICS]) + weights["intercepts"]
        patches = np.tensordot(bag.features, slopes[:, :, 0].astype(np.float32), (1, 2)) + weights["patch_intercepts"]
        return float(_scores(whole).mean()), _scores(patches).mean(axis=1)


def _scores(outputs: np.ndarray) -> np.ndarray:
    return outputs[..., 0] if outputs.shape[-1] == 1 else softmax(outputs, axis=-1) @ np.arange(outputs.shape[-1])


def _fit_logistic(pooled: np.ndarray, labels: np.ndarray, classes: int) -> tuple[np.ndarray, np.ndarray]:
    """Slopes and intercepts for features as they come. A class that these slides lack gets no probability."""
    flat, present = pooled.reshape(len(pooled), -1), np.unique(labels)
    slopes, intercepts = np.zeros((classes, flat.shape[1])), np.where(np.isin(range(classes), present), 0, -50.0)
    if len(present) > 1:
        scaler = StandardScaler().fit(flat)
        model = LogisticRegression(C=LOGISTIC_C, max_iter=1000).fit(scaler.transform(flat), labels)
        rows = present[-len(model.coef_) :]  # of two classes, scikit-learn fits only the second
        slopes[rows] = model.coef_ / scaler.scale_
        intercepts[rows] = model.intercept_ - slopes[rows] @ scaler.mean_
    outputs = slice(classes == 2, None)
    return slopes.reshape(classes, *pooled.shape[1:])[outputs], intercepts[outputs]
