"""Metrics as tables of text, ready for a paper. The terminal, a notebook and summary.csv show the same."""

from typing import Any

import pandas as pd

METRICS = {
    "kappa": "Kappa",
    "auc": "AUC",
    "sensitivity": "Sensitivity",
    "specificity": "Specificity",
    "ppv": "PPV",
    "npv": "NPV",
    "accuracy": "Accuracy",
    "balanced_accuracy": "Balanced accuracy",
    "f1": "F1",
    "brier": "Brier score",
}
BASELINES = {
    "majority": "Majority class",
    "logistic": "Logistic regression",
    "ridge": "Ridge regression",
    "attention_mil": "Attention MIL",
}


def headline_metric(metrics: dict[str, Any]) -> str:
    return "kappa" if "kappa" in metrics else "auc"


def models_of(metrics: dict[str, Any]) -> dict[str, dict[str, Any]]:
    """Ours first, then the baselines, by their names in a table."""
    unit = metrics.get("unit", "slide")
    ours = {f"raygleason, by {unit}": metrics}
    ours |= {"raygleason, by patient": metrics["by_patient"]} if metrics["by_patient"] and unit == "slide" else {}
    return ours | {BASELINES.get(name, name): values for name, values in metrics["baselines"].items()}


def summary_table(metrics: dict[str, Any]) -> pd.DataFrame:
    """A row for each model."""
    rows, lead = [], headline_metric(metrics)
    for name, values in models_of(metrics).items():
        row = {title: with_interval(values[key], values["ci"][key]) for key, title in METRICS.items() if key in values}
        if found := values.get(f"{lead}_lead"):
            row[f"Our {METRICS[lead].replace('K', 'k')} lead"] = with_interval(found["value"], found["ci"])
        rows.append({"Model": name} | row)
    return pd.DataFrame(rows).fillna("")


def grade_table(metrics: dict[str, Any]) -> pd.DataFrame:
    """A row for each grade, or for each class of a column."""
    rows = [
        {
            "Label": name,
            f"{metrics['unit'].capitalize()}s": each["n"],
            "Right class": with_interval(each["agreement"], each["ci"]),
            **({"Same grade group": with_interval(each["same_group"], None)} if "same_group" in each else {}),
            "Called": ", ".join(f"{said} ({count:,})" for said, count in each["called"].items()),
        }
        for name, each in metrics.get("by_grade", {}).items()
    ]
    return pd.DataFrame(rows).fillna("")


def comparison_table(found: dict[str, Any]) -> pd.DataFrame:
    return pd.DataFrame(
        {"Metric": title} | {side.capitalize(): with_interval(v["value"], v["ci"]) for side, v in found[key].items()}
        for key, title in METRICS.items()
        if key in found
    )


def threshold_sentence(metrics: dict[str, Any]) -> str:
    """Which class is positive, and where the line is drawn. Empty for more than two classes."""
    if "sensitivity" not in metrics:
        return ""
    positive = f"The positive class is {metrics['classes'][1]}."
    if not (threshold := metrics.get("threshold")):
        return positive
    whose = "Each fold's threshold" if len(metrics["folds"]) > 1 else "The threshold"
    return (
        f"{positive} {whose} was chosen on training patients for a {threshold['metric']} of {threshold['level']:g}; "
        f"the saved model's is {threshold['value']:.3g}."
    )


def repeats_sentence(metrics: dict[str, Any]) -> str:
    if "repeats" not in metrics:
        return ""
    values = pd.DataFrame(metrics["repeats"], dtype=float)[key := headline_metric(metrics)]
    return f"Metrics are the mean of {len(values)} repeats ({METRICS[key]} {values.min():.3f} to {values.max():.3f})."


def with_interval(value: float | None, bounds: list[float] | None) -> str:
    """The minus sign is not a hyphen, which a spreadsheet would take for the start of a formula."""
    if value is None:
        return ""
    return (f"{value:z.3f}" + (f" ({bounds[0]:z.3f} to {bounds[1]:z.3f})" if bounds else "")).replace("-", "−")
