"""Settings that embeddings or a model bring with them, and that a later command may not change."""

from raygleason.config import ClusterSettings, Config, Finetune
from raygleason.console import say
from raygleason.errors import InputError
from raygleason.flows.inspecting import source_run
from raygleason.runs.folder import RunFolder
from raygleason.settings import ConfigSource, Overrides, load_config, parse_overrides
from raygleason.storage import PathLike


def training_config(
    features: PathLike, out: RunFolder, config: ConfigSource, overrides: Overrides, task: str | None, mpp: float | None
) -> Config:
    """With no config named, a run's embeddings are trained on under the config that made them."""
    run = source_run(features)
    require_no_other_embeddings(out, run)
    if not run or not (provenance := run.provenance()):
        return load_config(config, overrides, task, mpp).model_copy(update={"finetune": Finetune()})
    theirs = provenance.config.model_copy(update={"cluster": ClusterSettings()})
    settings = load_config(config or theirs, overrides, task, mpp)
    if theirs.slides.frozen_sections and "slides.frozen_sections" not in parse_overrides(overrides):
        settings = load_config(settings, {"slides.frozen_sections": True})
    fixed = provenance.recipe.sections | {"finetune": theirs.finetune}
    result = with_fixed(settings, fixed, overrides, "by the embeddings. Run embed again to change it")
    if differing := [name for name in fixed if name != "encoder" and getattr(settings, name) != fixed[name]]:
        say(f"The embeddings keep their own {', '.join(differing)}, which differ from this config's.")
    return result


def require_no_other_embeddings(out: RunFolder, source: RunFolder | None) -> None:
    if source != out and out.provenance():
        raise InputError(f"{out.root} holds embeddings of its own, which are not these. Choose another --out.")


def with_fixed(settings: Config, fixed: dict, overrides: Overrides, because: str) -> Config:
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
