"""Who fine-tunes the extractor, who is scored, and in which fold."""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from raygleason.cohort.folds import NEVER_TESTED, balanced_folds, linked_groups, stratified_folds
from raygleason.cohort.tasks import TASKS, Task
from raygleason.config.schema import Config, Unit
from raygleason.evaluation.threshold import cases_needed
from raygleason.features.recipe import FinetunePatients
from raygleason.messages.console import some
from raygleason.messages.errors import InputError
from raygleason.runs.manifest import SlideRecord, fold_source, split_of, task_of

MAX_CLASSES, FEW_TESTED = 20, 10


def cohort_table(records: list[SlideRecord], config: Config) -> pd.DataFrame:
    """The labelled slides. A `group` is a patient, joined with anyone who has a copy of one of his slides."""
    task = task_of(records, config)
    rows = []
    for record in records:
        if truth := record.truth:
            identity = record.slide_id, record.patient_id, record.site, next(iter(record.fingerprints), None)
            own = record.own_grade or record.grade
            rows.append((*identity, task.label(truth), truth, (own and own.pure_pattern) or 0))
    if not rows:
        raise InputError("No usable slide has a label. Check that the table's ids are the files' names.")
    columns = ["slide_id", "patient_id", "site", "fingerprint", "label", "grade", "pattern"]
    table = pd.DataFrame(rows, columns=columns)
    return table.assign(group=linked_groups(table["patient_id"], table["fingerprint"]))


def finetune_slides(records: list[SlideRecord], config: Config) -> pd.DataFrame:
    """The pure-pattern slides that tune the extractor, with `validate` true for those held out to measure it."""
    if config.task not in TASKS:
        raise InputError("Tuning learns from grades, which a column's task leaves unread. Use --set finetune.epochs=0.")
    table = cohort_table(records, config)
    patterns = TASKS[config.task].finetune_patterns
    pure = table[table["pattern"].isin(patterns)]
    tested = table["slide_id"].isin([record.slide_id for record in records if split_of(record, config) == "test"])
    pure = pure[~pure["group"].isin(table["group"][tested])]
    if not TASKS[config.task].scores_pure_slides:
        # A man who also has a scored slide is worth more as a test case.
        pure = pure[~pure["group"].isin(table["group"][table["label"] >= 0])]
    elif len(pure):
        pure = pure[_draw(pure, 0.5, [config.seed, 1], spare=0)]
    if pure["pattern"].nunique() < 2:
        raise InputError(
            f"Tuning needs slides of two pure patterns among {', '.join(f'{p}+{p}' for p in patterns)}, from patients "
            f"who need not be scored, and there are {pure['pattern'].nunique()}. Add some, or --set finetune.epochs=0."
        )
    return pure.assign(validate=_draw(pure, config.finetune.validation_fraction, [config.seed, 2], spare=1))


def finetune_patients(slides: pd.DataFrame) -> FinetunePatients:
    patients, fingerprints = (sorted(set(slides[column].dropna())) for column in ("patient_id", "fingerprint"))
    return FinetunePatients(patients=patients, slides=list(slides["slide_id"]), fingerprints=fingerprints)


def plan_folds(records: list[SlideRecord], excluded: FinetunePatients, config: Config, repeat: int = 0) -> pd.DataFrame:
    """A slide is `scored` in its `fold`, and stays out of that fold's training whether it is scored or not."""
    table, task = cohort_table(records, config), task_of(records, config)
    _require_classes(task, config)
    finetuned = excluded.among(table)
    table["finetuned"] = table["group"].isin(table["group"][finetuned])
    table["scored"] = (table["label"] >= 0) & ~table["finetuned"]
    scored = table[table["scored"]]
    if config.cv.test_share:
        table["fold"] = _drawn_test_set(table, config.cv.test_share, config.folds_seed)
        remedy = "Add patients, or change cv.test_share."
    elif (source := fold_source(records, config)) == "raygleason":
        _require_patients(scored, bool(finetuned.any()), task, config)
        table["fold"] = _drawn_folds(table, config, [config.folds_seed, *([repeat] if repeat else [])])
        remedy = "Add patients or sites, or --set cv.group_by=patient."
    else:
        table["fold"] = _own_folds(table, records, source, config)
        remedy = "Mark more rows as train, or with another fold; or choose another --task."
    table["scored"] &= table["fold"] != NEVER_TESTED
    if not table["scored"].any():
        raise InputError(f"No test row has a slide of the classes {', '.join(task.classes)}. {remedy}")

    for fold in table["fold"][table["scored"]].unique():
        left = table[(table["fold"] != fold) & (table["label"] >= 0) & ~table["finetuned"]]
        if left["label"].nunique() < 2 or left["group"].nunique() < 2:
            held_out = "the test set" if fold_source(records, config) == "split" else f"fold {fold}"
            raise InputError(f"Without {held_out}, too few classes are left to learn from. {remedy}")
    return table


def review_plan(plan: pd.DataFrame, task: Task, config: Config, unit: Unit) -> Iterator[str]:
    """What a user should know of the folds before any training."""
    cases = plan[plan["label"] >= 0].drop_duplicates("group" if unit == "patient" else "slide_id")
    folds = plan["fold"][plan["scored"]].unique()

    def by_class(rows: pd.DataFrame) -> str:
        return ", ".join(f"{name}: {(rows['label'] == label).sum():,}" for label, name in enumerate(task.classes))

    if task.column and task.is_binary:
        yield f"The positive class is {task.classes[1]}. To choose, list the classes in labels.classes with it last."
    if len(folds) == 1:
        tested = cases[cases["scored"]]
        yield f"Training {unit}s: {by_class(cases[cases['fold'] != folds[0]])}. Test {unit}s: {by_class(tested)}."
        if tested["label"].nunique() < 2:
            yield "The test set has one class, so it gives no AUC and no predictive values."
        elif (fewest := tested["label"].value_counts().min()) < FEW_TESTED:
            yield f"With {fewest} of one class in the test set, the intervals will be wide. Cross-validation tests all."
    if target := config.threshold.target:
        metric, level = target
        relevant = cases[(cases["label"] == int(metric == "sensitivity")) & ~cases["finetuned"]]
        if (fewest := min((relevant["fold"] != fold).sum() for fold in folds)) < cases_needed(level):
            yield (
                f"A {metric} of {level:g} takes {cases_needed(level)} training {unit}s of its class to set, "
                f"and there are {fewest}. Expect less."
            )


def _own_folds(table: pd.DataFrame, records: list[SlideRecord], source: str, config: Config) -> pd.Series:
    """The label table's. A fixed test set is fold 0, and a row with no fold takes that of its patient's others."""
    by_id = {record.slide_id: record for record in records}
    side = {key: split_of(record, config) if source == "split" else record.fold for key, record in by_id.items()}
    given = table["slide_id"].map(side).astype("string")
    if len(divided := table[given.groupby(table["group"]).transform("nunique") > 1]):
        first = divided[divided["group"] == divided["group"].iloc[0]]
        rows = some(f"{by_id[each].row} ({side[each]})" for each in first["slide_id"])
        raise InputError(
            f"{divided['group'].nunique()} patients, or copies of one slide, are on both sides of the {source} "
            f"column, which would flatter the model. The first is in rows {rows}. Give each patient one {source}."
        )
    given = given.groupby(table["group"]).transform("first")
    if source == "split":
        return given.map({"test": 0}).fillna(NEVER_TESTED).astype(int)
    names = sorted(given.dropna().unique())
    are_numbers = all(name.isdecimal() and str(int(name)) == name for name in names)
    numbers = map(int, names) if are_numbers else range(len(names))
    return given.map(dict(zip(names, numbers, strict=True))).fillna(NEVER_TESTED).astype(int)


def _drawn_test_set(table: pd.DataFrame, share: float, seed: int) -> pd.Series:
    """That share of each class's patients. With a fold for each patient, a fold's number is his place in the draw."""
    groups, labels = (table[column][table["scored"]].to_numpy() for column in ("group", "label"))
    place = stratified_folds(groups, labels, len(groups), [seed])
    tested = groups[np.floor((place + 1) * share + 0.5) > np.floor(place * share + 0.5)]
    return table["group"].isin(tested).map({True: 0, False: NEVER_TESTED})


def _drawn_folds(table: pd.DataFrame, config: Config, seed: list[int]) -> pd.Series:
    scored = table[table["scored"]]
    if config.cv.group_by == "site":
        if len(unknown := table["slide_id"][table["site"].isna()]):
            raise InputError(f"Folds by site need every slide's site, and none is given for {some(unknown)}.")
        units = pd.Series(linked_groups(table["group"], table["site"]))
        count = min(config.cv.folds, units[table["scored"]].nunique())
        folds = balanced_folds(units[table["scored"]].to_numpy(), count)
    else:
        units = table["group"]
        folds = stratified_folds(scored["group"].to_numpy(), scored["label"].to_numpy(), config.cv.folds, seed)
    return units.map(dict(zip(units[table["scored"]], folds, strict=True))).fillna(NEVER_TESTED).astype(int)


def _require_classes(task: Task, config: Config) -> None:
    if not 2 <= len(task.classes) <= MAX_CLASSES:
        raise InputError(
            f"A column needs 2 to {MAX_CLASSES} classes, and {task.column} has {len(task.classes):,}: "
            f"{some(task.classes)}. Choose another, or group its values with --set labels.codes."
        )
    if config.threshold.target and not task.is_binary:
        raise InputError(
            f"A threshold needs a task of two classes, and {task.name} has {len(task.classes)}. Leave it out."
        )
    if config.model.kind == "graph" and not task.is_ordered:
        raise InputError(f"The graph model cannot learn {len(task.classes)} unordered classes. Set model.kind=pooled.")


def _require_patients(scored: pd.DataFrame, tuned: bool, task: Task, config: Config) -> None:
    classes = task.classes
    counts = scored.groupby("label")["group"].nunique()
    needed = config.cv.folds if config.cv.group_by == "patient" else 2
    # Of the six ISUP classes, a cohort may lack some altogether: TCGA has no benign slide.
    if len(counts) >= (len(classes) if task.column else 2) and counts.min() >= needed:
        return
    unit = "patients" if scored["patient_id"].notna().any() else "slides"
    found = ", ".join(f"{name} has {counts.get(label, 0)}" for label, name in enumerate(classes))
    found += " (those who tune the extractor cannot be scored)" if tuned else ""
    found += " (copies of one file count once)" if scored["fingerprint"].dropna().duplicated().any() else ""
    fewer_folds = len(counts) >= 2 and counts.min() >= 2
    remedy = f"--set cv.folds={counts.min()}" if fewer_folds else "choose another --task (cv.folds cannot go below 2)"
    remedy += ", or leave a class out with labels.classes" if task.column and not task.is_binary else ""
    raise InputError(f"{config.cv.folds} folds need {needed} {unit} in each class, but {found}. Add some, or {remedy}.")


def _draw(slides: pd.DataFrame, share: float, seed: list[int], spare: int) -> pd.Series:
    """A seeded share of the patients of each pattern, rounded up, that leaves at least `spare` of them."""
    patients = slides.groupby("group")["pattern"].max().sample(frac=1, random_state=np.random.default_rng(seed))
    by_pattern = patients.groupby(patients)
    sizes = by_pattern.transform("size")
    return slides["group"].isin(patients.index[by_pattern.cumcount() < np.minimum(share * sizes, sizes - spare)])
