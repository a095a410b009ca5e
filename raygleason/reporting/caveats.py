"""What a reader must know before trusting the figures."""

from collections.abc import Iterator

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
    if run.task.caveat:
        yield run.task.caveat
    if run.is_prediction:
        total = len(run.predictions)
        if seen := run.predictions["seen_in_training"].sum():
            yield f"Seen in training: {seen:,} of {total:,}.", "No metric counts these slides."
        if flagged := (run.predictions["flags"] != "").sum():
            yield (
                f"Flagged: {flagged:,} of {total:,}.",
                "A slide unlike the training slides, or with very little tissue, gets a less reliable grade.",
            )
