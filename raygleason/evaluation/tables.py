"""Metrics as tables of text, ready for a paper. The terminal, a notebook and summary.csv show the same."""

from typing import Any

import pandas as pd

METRICS = {
    "kappa": "Kappa",
    "sensitivity": "Sensitivity",
    "specificity": "Specificity",
    "ppv": "PPV",
    "npv": "NPV",
    "accuracy": "Accuracy",
    "balanced_accuracy": "Balanced accuracy",
    "f1": "Macro F1",
    "brier": "Brier score",
    "auc": "AUC",
}
BASELINES = {
    "majority": "Majority class",
    "logistic": "Logistic regression",
    "ridge": "Ridge regression",
    "attention_mil": "Attention MIL",
}


def headline_metric(metrics: dict[str, Any]) -> str:
    """Calls come before ranks: a change of scanner can move every call and leave the AUC as it was."""
    return "kappa" if "kappa" in metrics else "auc"  # formats 1 and 2 have no kappa for two classes


def models_of(metrics: dict[str, Any]) -> dict[str, dict[str, Any]]:
    """Ours first, then the baselines, by their names in a table."""
    unit, name = metrics.get("unit", "slide"), f"raygleason ({metrics.get('model', 'graph')})"
    ours = {f"{name}, by {unit}": metrics}
    if metrics["by_patient"] and unit == "slide" and metrics["n_patients"] != metrics["n_slides"]:
        ours[f"{name}, by patient"] = metrics["by_patient"]
    return ours | {BASELINES.get(name, name): values for name, values in metrics["baselines"].items()}


def summary_table(metrics: dict[str, Any]) -> pd.DataFrame:
    """A row for each model."""
    rows = []
    for name, values in models_of(metrics).items():
        row = {title: with_interval(values[key], values["ci"][key]) for key, title in METRICS.items() if key in values}
        for lead in ("kappa", "auc"):
            if found := values.get(f"{lead}_lead"):
                row[f"{METRICS[lead]}, raygleason less this"] = with_interval(found["value"], found["ci"])
        rows.append({"Model": name} | _counts(values.get("confusion")) | row)
    return pd.DataFrame(rows).fillna("")


def _counts(confusion: list[list[float]] | None) -> dict[str, str]:
    if not confusion:  # format 1
        return {}
    counts = {"n": f"{sum(map(sum, confusion)):,.0f}"}
    if len(confusion) == 2:
        (tn, fp), (fn, tp) = confusion
        counts |= {"Positive": f"{fn + tp:,.0f}", "TP, FN, FP, TN": f"{tp:g}, {fn:g}, {fp:g}, {tn:g}"}
    return counts


def grade_table(metrics: dict[str, Any]) -> pd.DataFrame:
    """A row for each grade, or for each class of a column."""
    rows = [
        {
            "Label": name,
            f"{metrics['unit'].capitalize()}s": each["n"],
            "Right class": with_interval(each["agreement"], each["ci"]),
            **({"Same grade group": with_interval(each["same_group"], None)} if "same_group" in each else {}),
            "Called": ", ".join(f"{said} ({count:g})" for said, count in each["called"].items()),
        }
        for name, each in metrics.get("by_grade", {}).items()
    ]
    return pd.DataFrame(rows).fillna("")


def comparison_table(found: dict[str, Any], names: list[str]) -> pd.DataFrame:
    return pd.DataFrame(
        {"Metric": title}
        | {
            name: with_interval(v["value"], v["ci"])
            for name, v in zip([*names, "Difference"], found[key].values(), strict=True)
        }
        for key, title in METRICS.items()
        if key in found
    )


def threshold_sentence(metrics: dict[str, Any]) -> str:
    """Which class is positive, and where the line is drawn. Empty for more than two classes."""
    if "sensitivity" not in metrics:
        return ""
    positive = f"The positive class is {metrics['classes'][1]}."
    if not (threshold := metrics.get("threshold")):
        is_constant = {metrics["sensitivity"], metrics["specificity"]} == {0, 1}
        advice = (
            " All were put in one class, as is usual where the other is rare: train with threshold.sensitivity set."
        )
        return positive + advice * is_constant
    own = [fold["threshold"] for fold in metrics["folds"]]
    whose = f"Each fold's threshold ({min(own):.3g} to {max(own):.3g})" if len(own) > 1 else "The threshold"
    return (
        f"{positive} {whose} was chosen on training patients for a {threshold['metric']} of {threshold['level']:g}; "
        f"the saved model's is {threshold['value']:.3g}."
    )


def repeats_sentence(metrics: dict[str, Any]) -> str:
    if "repeats" not in metrics:
        return ""
    values = pd.DataFrame(metrics["repeats"], dtype=float)[key := headline_metric(metrics)]
    is_redrawn = metrics["fold_source"] == "raygleason" and metrics["grouping"] != "site"
    spread = f"{METRICS[key]} {values.min():.3f} to {values.max():.3f}"
    same = (
        "" if is_redrawn else ", which differ only in the weights' seed: they test the same patients in the same folds"
    )
    return f"Metrics and counts are the mean of {len(values)} repeats ({spread}){same}."


def stability_sentences(metrics: dict[str, Any]) -> list[str]:
    """How many grades moved under the held-out change, or why that is unknown. Only a training run has any."""
    if "stability" not in metrics:
        return []
    if not metrics["trained_on_views"]:
        return [
            "It may: the model was not trained to ignore the scanner.",
            "That takes views of the slides' pixels, which feature files and robustness.views=false do not give.",
        ]
    if not (found := metrics["stability"]):
        return ["The slides are too few and too small to measure that."]
    sentences = [f"{found['moved']:,} of {found['n_slides']:,} held-out grades moved on a simulated second scanner."]
    if "cancer_changed" in found:
        sentences.append(
            f"Of those, {found['cancer_changed']:,} changed between cancer and benign. The tumour's share moved by "
            f"{100 * found['tumour_share_change']:.1f} points on average."
        )
    return [*sentences, "More can move if the tissue also lies another way on the glass."]


def with_interval(value: float | None, bounds: list[float] | None) -> str:
    """The minus sign is not a hyphen, which a spreadsheet would take for the start of a formula."""
    if value is None:
        return ""
    return (f"{value:z.3f}" + (f" ({bounds[0]:z.3f} to {bounds[1]:z.3f})" if bounds else "")).replace("-", "−")
