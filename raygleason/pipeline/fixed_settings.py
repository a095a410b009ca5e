"""Settings that embeddings or a model bring with them, and that a later command may not change."""

from raygleason.cohort.tasks import TASKS, column_of
from raygleason.config.loading import load_config, parse_overrides, resolve_config
from raygleason.config.options import Options, Overrides
from raygleason.config.schema import ClusterSettings, Config, Finetune, Threshold
from raygleason.messages.console import say
from raygleason.messages.errors import InputError
from raygleason.models.card import ModelCard
from raygleason.pipeline.inputs import source_run
from raygleason.runs.folder import RunFolder
from raygleason.storage.location import Paths


def training_config(features: Paths, out: RunFolder, options: Options) -> Config:
    """With no config named, a run's embeddings are trained on under the config that made them."""
    run, overrides = source_run(features), options.get("overrides")
    require_no_other_embeddings(out, run)
    if not run or not (provenance := run.provenance()):
        return resolve_config(options).model_copy(update={"finetune": Finetune()})
    theirs = provenance.config.model_copy(update={"cluster": ClusterSettings()})
    settings = resolve_config(options, default=theirs)
    if theirs.slides.frozen_sections and "slides.frozen_sections" not in parse_overrides(overrides):
        settings = load_config(settings, {"slides.frozen_sections": True})
    fixed = provenance.recipe.sections | {"finetune": theirs.finetune}
    result = _with_fixed(settings, fixed, overrides, "by the embeddings. Run embed again to change it")
    if differing := [name for name in fixed if name != "encoder" and getattr(settings, name) != fixed[name]]:
        say(f"The embeddings keep their own {', '.join(differing)}, which differ from this config's.")
    return result


def prediction_config(card: ModelCard, options: Options) -> Config:
    task = options.get("task") or parse_overrides(options.get("overrides")).get("task", card.task)
    # Another cohort's table may have another name for the model's column.
    if task != card.task and not (column_of(task) and column_of(card.task)):
        _require_answerable(card, task)
    settings = resolve_config({**options, "task": task})
    fixed: dict[str, object] = {
        "finetune": Finetune(),
        "threshold": card.threshold if task == card.task or column_of(task) else Threshold(),
    }
    fixed |= {"graph": card.graph, "patterns": card.patterns, "pooled": card.pooled, "model": card.model}
    level = "slide" if card.format == 1 and settings.labels.level == "auto" else settings.labels.level
    fixed["labels"] = settings.labels.model_copy(
        update={"classes": card.classes if column_of(task) else None, "level": level}
    )
    fixed["cv"] = settings.cv.model_copy(update={"paper_protocol": False})
    if card.recipe:
        # The weights may lie elsewhere on this machine; their hash is checked.
        moved = {"weights": settings.encoder.weights} if settings.encoder.weights else {}
        encoder = card.recipe.encoder.settings.model_copy(update=moved)
        robustness = card.recipe.robustness.model_copy(update={"views": False})  # only training needs them
        fixed |= card.recipe.sections | {"seed": card.recipe.seed, "encoder": encoder, "robustness": robustness}
    return _with_fixed(settings, fixed, options.get("overrides"), "by the model. Leave it out")


def _require_answerable(card: ModelCard, task: str) -> None:
    """A pattern model answers any task, so long as it knows grades on both sides of it."""
    if card.groups is None or task not in TASKS:
        raise InputError(f"The model was trained for the task {card.task}, not {task}. Leave out --task.")
    if len({TASKS[task].class_of_group.get(group) for group in card.groups} - {None}) < 2:
        known = ", ".join(str(group or "benign") for group in card.groups)
        raise InputError(
            f"The model knows only the grade groups {known}, which cannot answer {task}. Leave out --task."
        )


def require_no_other_embeddings(out: RunFolder, source: RunFolder | None) -> None:
    if source != out and out.provenance():
        raise InputError(f"{out.root} holds embeddings of its own, which are not these. Choose another --out.")


def _with_fixed(settings: Config, fixed: dict, overrides: Overrides, because: str) -> Config:
    result = settings.model_copy(update=fixed)
    for key in parse_overrides(overrides):
        if _value(settings, key) != _value(result, key):
            raise InputError(f"{key} is fixed at {_value(result, key)} {because}.")
    return result


def _value(config: Config, key: str) -> object:
    value = config.model_dump()
    for part in key.split("."):
        value = (value or {}).get(part)  # type: ignore[assignment]
    return value
