"""The report's tables of slides, as plain values."""

from typing import Any

import pandas as pd

from raygleason.cohort.scores import PATTERNS
from raygleason.reporting.contents import RunContents
from raygleason.storage.layout import SlidePictures

HEADINGS = {
    "slide_id": "Slide",
    "patient_id": "Patient",
    "site": "Site",
    "gleason": "Gleason",
    "label": "Label",
    "predicted": "Predicted",
    "predicted_gleason": "Model's score",
}
SHARES = {"tumour_share": "Tumour", **{f"pattern_{pattern}_share": f"Pattern {pattern}" for pattern in PATTERNS}}
COUNTS = {"fold": "Fold", "selected_patches": "Patches"}
SCORE_OF_NAME = {"benign": 0, "GG1": 6, "GG2": 7, "GG3": 7, "7": 7, "GG4": 8, "GG5": 9}


def slide_table(run: RunContents) -> dict[str, Any]:
    """For the page's script. A column with `digits` holds numbers, and a column with no values is left out."""
    table = _joined(run)
    columns: list[dict[str, Any]] = [{"key": key, "title": title} for key, title in HEADINGS.items()]
    classes = run.task.classes[1:] if len(run.task.classes) == 2 else run.task.classes
    columns += [
        {"key": f"p_{name}", "title": f"p({name})", "digits": 3} for name in dict.fromkeys([*classes, "cancer"])
    ]
    columns += [{"key": key, "title": f"{title} %", "digits": 0} for key, title in SHARES.items()]
    table = table.assign(**{key: 100 * table[key] for key in SHARES if key in table})
    columns += [{"key": key, "title": title, "digits": 0} for key, title in COUNTS.items()]
    columns += [{"key": "remarks", "title": "Remarks"}]
    columns = [column for column in columns if column["key"] in table and table[column["key"]].notna().any()]
    keys = [*(column["key"] for column in columns), "reason"]
    values = table[keys].astype(object).where(table[keys].notna(), None).to_dict("records")
    places = zip(table["name"].fillna(""), table["explanations"].fillna(""), strict=True)
    rows = [row | {"pictures": _pictures(run, *place)} for row, place in zip(values, places, strict=True)]
    return {"columns": columns, "rows": rows}


def grade_counts(run: RunContents) -> list[dict[str, Any]]:
    slides = run.slides
    if slides["gleason"].isna().all():
        return []
    scored = slides["slide_id"].isin(run.scored["slide_id"] if run.metrics else [])
    grades = slides.assign(usable=slides["status"] == "ok", scored=scored).groupby(slides["gleason"].fillna("No label"))
    counts = grades.agg(
        patients=("patient_id", "nunique"),
        found=("slide_id", "size"),
        usable=("usable", "sum"),
        scored=("scored", "sum"),
    )
    return sorted(counts.reset_index().to_dict("records"), key=lambda row: (_score(row["gleason"]), row["gleason"]))


def remarks(run: RunContents) -> list[tuple[str, str, list[str]]]:
    """Each status and reason with its slides: failed, then skipped, then the notes on usable slides."""
    slides = run.slides[(run.slides["status"] != "ok") | (run.slides["reason"] != "")]
    causes = [(status, why, list(group["slide_id"])) for (status, why), group in slides.groupby(["status", "reason"])]
    return sorted(causes, key=lambda cause: cause[0] == "ok")


def _joined(run: RunContents) -> pd.DataFrame:
    table = run.slides.reindex(columns=run.slides.columns.union(["explanations"])).astype({"explanations": "string"})
    words = {"status": table["status"].replace("ok", "")}
    if run.predictions is not None:
        table = table.merge(run.predictions.drop(columns=["patient_id", "site"]), "left", "slide_id")
        known = table["label"].notna() & table["predicted"].notna()
        if run.metrics:
            words["unscored"] = ((table["status"] == "ok") & table["label"].isna()).map({True: "not scored"})
        words["wrong"] = (known & (table["label"] != table["predicted"])).map({True: "misgraded"})
        if "flags" in table:
            words["flags"] = table["flags"]
        if run.is_prediction:
            words["seen"] = table["seen_in_training"].map({True: "seen in training"})
        if "predicted_isup" in table:  # a benign slide has no tumour to share out
            table.loc[table["predicted_isup"] == 0, [key for key in SHARES if key.startswith("pattern")]] = None
    words["damage"] = (table["damaged_tiles"] > 0).map({True: "damaged tiles"})
    said = pd.DataFrame(words).astype("string").fillna("").itertuples(index=False)
    table["remarks"] = ["; ".join(filter(None, row)) or None for row in said]
    # A label that only repeats the Gleason column says nothing.
    return table.drop(columns="label", errors="ignore") if run.task.only_patterns else table


def _pictures(run: RunContents, name: str, explanations: str) -> dict[str, str]:
    """The relative path of each picture that the slide has, by the picture's name."""
    scan, why = run.folder.pictures(name), SlidePictures(run.folder.root / explanations)
    files = scan.mask, scan.blue_ratio, why.patterns, why.pattern_close_ups, why.evidence, why.clusters, why.close_ups
    return {file.stem: run.folder.relative(file) for file in files if file in run.pictures}


def _score(gleason: str) -> int:
    return sum(map(int, gleason.split("+"))) if "+" in gleason else SCORE_OF_NAME.get(gleason, 99)
