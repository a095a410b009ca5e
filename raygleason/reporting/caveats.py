"""What a reader must know before trusting the figures."""

from collections.abc import Iterator

import pandas as pd

from raygleason.config.encoder_recipes import recipe_named
from raygleason.evaluation.predictions import OUTSIDE, SHIFTED, SMALL, UNLIKE
from raygleason.reporting.contents import RunContents


def caveats(run: RunContents) -> Iterator[tuple[str, str]]:
    """Each is a short statement and its explanation."""
    slides = run.slides
    generated = slides["slide_id"].str.startswith("generated-") & slides["format"].isin(["aperio", "tiff"])
    if generated.any():
        which = "These slides are" if generated.all() else "Some slides are"
        yield f"{which} generated.", "They come from no patient, so the results say nothing about real tissue."
    if run.is_cross_validation and run.metrics["grouping"] != "site":
        risk = "so one man's slides may straddle folds and flatter these figures."
        if run.metrics["grouping"] == "slide":
            yield "Folds are by slide.", f"No patient ids were given, {risk}"
        elif run.scored["patient_id"].isna().any():
            yield "Some slides have no patient id.", f"They were put into folds one by one, {risk}"
    if run.predictions is None:
        return
    if (recipe := recipe_named(run.info.get("encoder") or "")) and recipe.pretrained_on_tcga:
        yield f"{recipe.title} was pretrained on TCGA.", "Results on TCGA slides may flatter it."
    if run.unit == "patient":
        yield "Labels are the patients'.", "A slide need not show its patient's grade, so only patients count as wrong."
    if run.has_patterns:
        yield from _of_patterns(run, run.predictions)
    elif run.task.caveat:
        yield run.task.caveat
    if run.is_prediction:
        if unseen := run.info.get("unseen_grades"):
            yield "The model never saw some grades.", f"It was trained on no slide of {', '.join(unseen)}."
        total = len(run.predictions)
        if seen := run.predictions["seen_in_training"].sum():
            yield f"Seen in training: {seen:,} of {total:,}.", "No metric counts these slides."
        if run.metrics.get("patients_checked") is False:
            yield "Overlap with the training patients is unknown.", "Another slide of one of them would count as new."
        if flagged := run.predictions["flags"].str.contains(f"(?:^|; )(?:{UNLIKE}|{SMALL})").sum():
            yield (
                f"Flagged: {flagged:,} of {total:,}.",
                "A slide unlike the training slides, or with very little tissue, gets a less reliable grade.",
            )
        if run.info.get("trained_on_views") is False:
            yield "The model was not trained to ignore the scanner.", "Another scanner or stain may move its grades."


def _of_patterns(run: RunContents, predictions: pd.DataFrame) -> Iterator[tuple[str, str]]:
    if shifted := predictions["flags"].str.contains(SHIFTED).sum():
        yield (
            f"{shifted:,} slides are, as a batch, unlike the training slides.",
            "Another laboratory's preparation can move every grade in one direction.",
        )
    if predictions["p_cancer"].isna().all():
        yield "This model never saw a benign slide.", "It takes all tissue for tumour, and cannot rule cancer out."
    if outside := predictions["flags"].str.startswith(OUTSIDE).sum():
        yield (
            f"Graded as not {run.task.scope}: {outside:,} of {len(predictions):,}.",
            f"Their probabilities, and any metric, are of {' against '.join(run.task.classes)} all the same.",
        )
