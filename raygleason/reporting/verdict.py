"""The report's opening, in plain words: how good the model is, how sure that is, the baselines and the stability."""

from dataclasses import dataclass
from typing import Any

from raygleason.evaluation.tables import BASELINES, headline_metric, stability_sentences

# The words that are usual for each range
WORDS = {
    "auc": {
        0.9: "very well",
        0.8: "well",
        0.7: "moderately well",
        0.6: "poorly",
        -1: "little or no better than chance",
    },
    "kappa": {0.8: "very good", 0.6: "good", 0.4: "moderate", 0.2: "fair", -2: "poor"},
}
CHANCE = {"auc": 0.5, "kappa": 0}
MAX_MOVED_SHARE = 0.1
SAVED_BY = {
    "logistic": "model.kind=pooled and pooled.estimator=logistic",
    "ridge": "model.kind=pooled and pooled.estimator=ridge",
    "attention_mil": "model.kind=attention",
}


@dataclass(frozen=True)
class Answer:
    question: str
    statement: str
    detail: str
    is_warning: bool = False


def verdict(metrics: dict[str, Any]) -> list[Answer]:
    if not metrics:
        return []
    key, unit = headline_metric(metrics), metrics.get("unit", "slide")
    if metrics[key] is None:
        right = f"It put {metrics['accuracy']:.0%} of the {unit}s in their class."
        return [Answer("How good is it?", "The labels have too few classes to tell.", right, True)]
    return [_how_good(metrics, key, unit), _how_sure(metrics, key), _against_baselines(metrics, key), *_stable(metrics)]


def _stable(metrics: dict[str, Any]) -> list[Answer]:
    if not (sentences := stability_sentences(metrics)):
        return []
    found = metrics["stability"]
    is_stable = found and found["moved"] <= MAX_MOVED_SHARE * found["n_slides"]
    return [Answer("Would another scanner change it?", sentences[0], " ".join(sentences[1:]), not is_stable)]


def _word(key: str, value: float) -> str:
    return next(word for least, word in WORDS[key].items() if value >= least)


def _name(key: str) -> str:
    return "AUC" if key == "auc" else key


def _how_good(metrics: dict[str, Any], key: str, unit: str) -> Answer:
    value, detail = metrics[key], f"It puts {metrics['accuracy']:.0%} of {unit}s in exactly their class."
    if key == "kappa":
        statement = f"Its agreement with the labels is {_word(key, value)}: kappa {value:.2f}."
    else:
        negative, positive = metrics["classes"]
        statement = f"It tells {positive} from {negative} {_word(key, value)}: AUC {value:.2f}."
    if None not in (shares := (metrics.get("sensitivity"), metrics.get("specificity"))):
        positive = metrics["classes"][1]
        detail = f"It is right about {shares[0]:.0%} of {unit}s labelled {positive}, and {shares[1]:.0%} of the rest."
    return Answer("How good is it?", statement, detail, value < list(WORDS[key])[2])


def _how_sure(metrics: dict[str, Any], key: str) -> Answer:
    size = f"{metrics['n_patients']:,} patients" if metrics["n_patients"] else f"{metrics['n_slides']:,} slides"
    if not metrics["ci"][key]:
        return Answer("How sure is that?", f"With {size}, there is no interval.", "", True)
    low, high = metrics["ci"][key]
    statement = f"With {size}, the {_name(key)} could be {low:.2f} to {high:.2f}."
    if low <= CHANCE[key] <= high:
        return Answer("How sure is that?", statement, "That 95% interval includes chance.", True)
    is_elsewhere = not metrics["folds"] or metrics["grouping"] == "site"
    scope = "" if is_elsewhere else " It holds for slides like these; another laboratory's may do worse."
    return Answer("How sure is that?", statement, f"That is a 95% interval.{scope}")


def _against_baselines(metrics: dict[str, Any], key: str) -> Answer:
    question = "Did a simpler model beat it?"
    if not (scored := {name: each for name, each in metrics["baselines"].items() if each[key] is not None}):
        return Answer(question, "None was tried here.", "To test one on the same slides, use raygleason compare.")
    name = max(scored, key=lambda each: scored[each][key])
    title, lead = BASELINES.get(name, name), metrics[key] - scored[name][key]
    bounds = scored[name].get(f"{key}_lead", {}).get("ci")
    is_clear = bool(bounds) and not bounds[0] <= 0 <= bounds[1]
    detail = "" if not bounds else "That is unlikely to be chance." if is_clear else "That may be chance."
    if round(lead, 3) < 0:
        remedy = f" To save that model, set {SAVED_BY[name]}." if name in SAVED_BY else ""
        return Answer(question, f"Yes: {title} is ahead by {-lead:.3f} in {_name(key)}.", detail + remedy, True)
    if round(lead, 3) == 0:
        return Answer(question, f"No, but {title} is level with it.", "")
    return Answer(question, f"No: the best, {title}, is behind by {lead:.3f} in {_name(key)}.", detail)
