"""The report's figures."""

import io
from dataclasses import dataclass

import matplotlib.style
import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator
from sklearn.metrics import roc_curve

from raygleason.cohort.tasks import Task
from raygleason.evaluation.metrics import Scored, point_metrics
from raygleason.evaluation.predictions import predicted_labels, true_labels

BLUE, ORANGE, GREY = "#1f5a96", "#d55e00", "#9aa3ad"
CLASS_COLOURS = ("#222222", "#56b4e9", "#009e73", "#e69f00", BLUE, "#cc79a7")
FORMATS = {"svg": {"Date": None, "Creator": None}, "png": {"Software": None}}
SLIDES_PER_BIN, FEWEST_BINS, MOST_BINS = 15, 4, 10
MOST_LETTERS = 40
Z_95 = 1.96
STYLE = {
    "font.size": 10,
    "font.sans-serif": ["DejaVu Sans", "Helvetica", "Arial"],
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.edgecolor": "#59626c",
    "legend.frameon": False,
    "legend.fontsize": 8,
    "text.parse_math": False,  # a column's classes are the user's text
    "svg.fonttype": "none",  # text stays text, which is small and can be edited for a paper
    "svg.hashsalt": "raygleason",  # without one, ids differ from run to run
}


@dataclass(frozen=True)
class SavedFigure:
    """`files` has the content for each of FORMATS."""

    name: str
    title: str
    caption: str
    files: dict[str, bytes]


def draw_figures(
    scored: pd.DataFrame, curves: pd.DataFrame | None, task: Task, unit: str, within_folds: bool = False
) -> list[SavedFigure]:
    labels, called = true_labels(scored, task), predicted_labels(scored, task)
    probabilities = scored[task.probability_columns].to_numpy()
    with matplotlib.style.context(["default", STYLE]):
        # One curve would pool scores that cannot be compared.
        figures = [_roc(labels, called, probabilities, task)] if len(set(labels)) > 1 and not within_folds else []
        figures += [_confusion(labels, called, task, unit), _calibration(labels, probabilities, task, unit)]
        return figures if curves is None else [*figures, _learning(curves)]


def reliability(happened: np.ndarray, stated: np.ndarray) -> pd.DataFrame:
    """For each bin of equal width: the mean probability, the share that came true, and Wilson's interval for it."""
    count = int(np.clip(len(stated) // SLIDES_PER_BIN, FEWEST_BINS, MOST_BINS))
    bins = pd.DataFrame({"stated": stated, "share": happened}).groupby(np.clip(stated * count, 0, count - 1) // 1)
    table, sizes = bins.mean(), bins.size()
    centre = (table["share"] * sizes + Z_95**2 / 2) / (sizes + Z_95**2)
    reach = Z_95 * np.sqrt(sizes * table["share"] * (1 - table["share"]) + Z_95**2 / 4) / (sizes + Z_95**2)
    return table.assign(low=centre - reach, high=centre + reach)


def _roc(labels: np.ndarray, called: np.ndarray, probabilities: np.ndarray, task: Task) -> SavedFigure:
    axes, binary = _unit_axes("1 − specificity", "Sensitivity"), len(task.classes) == 2
    for index in [1] if binary else np.unique(labels):
        false, true, _ = roc_curve(labels == index, probabilities[:, index])
        # The table's own arithmetic, so that the two never round apart.
        auc = point_metrics(Scored.of((labels == index).astype(int), probabilities[:, [index, index]]))["auc"]
        name = f"{task.class_names[index]}: AUC {auc:.3f}"
        axes.plot(
            false, true, color=BLUE if binary else CLASS_COLOURS[index % len(CLASS_COLOURS)], linewidth=1.6, label=name
        )
    if binary:
        axes.plot(called[labels == 0].mean(), called[labels == 1].mean(), "o", color=ORANGE, label="As predicted")
    axes.legend(loc="lower right")
    caption = (
        f"With {task.classes[1]} as the positive class. The predicted classes may lie off the curve."
        if binary
        else "Each class against the rest."
    )
    return _saved(axes, "roc", "ROC curve", caption)


def _confusion(labels: np.ndarray, called: np.ndarray, task: Task, unit: str) -> SavedFigure:
    axes, size = _axes("Predicted", "Label"), len(task.classes)
    counts = np.bincount(labels * size + called, minlength=size**2).reshape(size, size)
    shares = counts / np.maximum(counts.sum(axis=1, keepdims=True), 1)
    axes.pcolormesh(shares, cmap="Blues", vmin=0, vmax=1.15, edgecolors="white", linewidth=1.5)
    for (row, column), count in np.ndenumerate(counts):
        colour = "white" if shares[row, column] > 0.6 else "black" if count else GREY
        points = 13 if size == 2 else 9
        axes.text(column + 0.5, row + 0.5, f"{count:,}", ha="center", va="center", color=colour, size=points)
    axes.tick_params(labelsize=10 if size == 2 else 8)
    names = [
        name if len(name) <= (most := MOST_LETTERS // size) else name[: most - 1] + "…" for name in task.class_names
    ]
    axes.set_xticks(np.arange(size) + 0.5, names)
    axes.set_yticks(np.arange(size) + 0.5, names, rotation=90 * (max(map(len, names)) > 3), va="center")
    axes.invert_yaxis()
    axes.tick_params(length=0)
    axes.spines[:].set_visible(False)
    return _saved(axes, "confusion", "Confusion matrix", f"Counts of {unit}s, shaded by their share of the row.")


def _calibration(labels: np.ndarray, probabilities: np.ndarray, task: Task, unit: str) -> SavedFigure:
    middle = len(task.classes) // 2
    if task.is_ordered:
        event = task.classes[1] if middle == 1 else f"group {task.classes[middle]} or above"
        bins = reliability(labels >= middle, probabilities[:, middle:].sum(axis=1))
    else:
        event, bins = (
            "the predicted class",
            reliability(labels == probabilities.argmax(axis=1), probabilities.max(axis=1)),
        )
    axes = _unit_axes(f"Probability of {event}", "Observed share")
    axes.vlines(bins["stated"], bins["low"], bins["high"], color=BLUE, alpha=0.35, linewidth=2)
    axes.plot(bins["stated"], bins["share"], "o-", color=BLUE, linewidth=1.2, markersize=4)
    caption = f"{unit.capitalize()}s binned by probability, with 95% intervals. The diagonal is ideal."
    return _saved(axes, "calibration", "Calibration", caption)


def _learning(curves: pd.DataFrame) -> SavedFigure:
    axes = _axes("Epoch", "Loss")
    for column, name, colour in (("training_loss", "Training", BLUE), ("validation_loss", "Inner split", ORANGE)):
        losses = curves.pivot(index="epoch", columns="fold", values=column)
        axes.fill_between(losses.index, losses.min(axis=1), losses.max(axis=1), color=colour, alpha=0.15, linewidth=0)
        axes.plot(losses.mean(axis=1), color=colour, linewidth=1.6, marker="o" if len(losses) == 1 else "", label=name)
    axes.xaxis.set_major_locator(MaxNLocator(5, integer=True, min_n_ticks=1))
    axes.set_ylim(bottom=0)
    axes.legend(loc="best")
    return _saved(axes, "learning", "Learning curves", "The networks' loss: the mean and range over folds.")


def _axes(across: str, up: str) -> Axes:
    # Fixed margins line the figures up, and spare a layout pass for each file.
    return Figure((3.3, 3.2)).add_axes((0.19, 0.16, 0.78, 0.805), xlabel=across, ylabel=up)


def _unit_axes(across: str, up: str) -> Axes:
    axes = _axes(across, up)
    axes.set(xlim=(-0.03, 1.03), ylim=(-0.03, 1.03), xticks=np.linspace(0, 1, 6), yticks=np.linspace(0, 1, 6))
    axes.plot([0, 1], [0, 1], "--", color=GREY, linewidth=0.8)
    return axes


def _saved(axes: Axes, name: str, title: str, caption: str) -> SavedFigure:
    assert isinstance(axes.figure, Figure)
    files = {kind: io.BytesIO() for kind in FORMATS}
    for kind, file in files.items():
        axes.figure.savefig(file, format=kind, dpi=300, metadata=FORMATS[kind])
    return SavedFigure(name, title, caption, {kind: file.getvalue() for kind, file in files.items()})
