"""A config from its name or file, with the caller's overrides."""

import difflib
import re
from collections.abc import Iterator, Mapping
from operator import attrgetter
from pathlib import Path
from typing import Any

import yaml
from pydantic import ValidationError

from raygleason.cohort.tasks import column_of
from raygleason.config.encoder_recipes import recipe_in_use
from raygleason.config.formats import graph_only, with_format_1_defaults, with_format_2_defaults
from raygleason.config.options import FLAGS, Options, Overrides
from raygleason.config.schema import Config
from raygleason.messages.console import say, some
from raygleason.messages.errors import InputError
from raygleason.storage.location import Location, PathLike

# A wheel carries the configs inside the package, and a checkout beside it.
CONFIGS = next(path for parent in Path(__file__).parents[1:3] if (path := parent / "configs").is_dir())
NAMES = sorted(path.stem for path in CONFIGS.glob("*.yaml"))
# Left out or `auto`, these take what suits the encoder.
FROM_ENCODER = ("tiling.mpp", "tiling.size", "colour.normalise", "robustness.smoothing")
TEXTS = ("task", "slides.tile_names", "encoder.name", "encoder.weights", "encoder.revision")
# Lists and mappings of a table's own words, in which YAML would take NO for false and 08 for a number
WORDS = ("labels.codes", "labels.classes", "cv.test_sites")


class _Loader(yaml.SafeLoader):
    """YAML 1.1 reads 1e-3 as text."""


_Loader.add_implicit_resolver("tag:yaml.org,2002:float", re.compile(r"[-+]?[\d.]+[eE][-+]?\d+$"), "-+.0123456789")


def resolve_config(options: Options, default: Config | str = "default") -> Config:
    """The config that a command's options ask for."""
    given: dict[str, Any] = dict(options)
    if unknown := given.keys() - FLAGS.keys():
        raise TypeError(f"unexpected keyword argument {min(unknown)!r}; the options are {', '.join(FLAGS)}")
    shortcuts = {key: value for name, value in given.items() if value is not None and (key := FLAGS[name].setting)}
    changes = parse_overrides(given.get("overrides")) | shortcuts
    config = load_config(given.get("config") or default, changes)
    if given.get("config") and (recipe := recipe_in_use(config.encoder)):
        for key, suited in recipe.defaults.items():
            if key not in changes and (value := attrgetter(key)(config)) != suited:
                say(f"The config sets {key} to {value}, and {recipe.title} expects {suited}. See --set {key}=auto.")
    return config


def load_config(source: Config | PathLike | None = None, overrides: Overrides = None) -> Config:
    values = source.model_dump(exclude_unset=True) if isinstance(source, Config) else _read(source or "default")
    changes = parse_overrides(overrides)
    if implying := graph_only(changes.items()):
        if changes.get("model.kind", "graph") != "graph":
            raise InputError(f"{implying[0]} is a setting of model.kind=graph alone. Leave one of the two out.")
        if "model.kind" not in changes and dict(_flattened(values)).get("model.kind") != "graph":
            say(f"{implying[0]} is a setting of model.kind=graph, so that model is used.")
        changes["model.kind"] = "graph"
    encoder = values.get("encoder")
    if isinstance(encoder, dict) and changes.get("encoder.name") not in (None, encoder.get("name")):
        # A run recorded these for the encoder that is being replaced.
        values["encoder"] = {key: encoder[key] for key in encoder.keys() - {"revision", "recipe_version"}}
    for key, value in (_suited_to_task(dict(_flattened(values)), changes) | changes).items():
        _set(values, key, value)
    return _validated(_suited_to_encoder(values))


def _suited_to_task(given: dict[str, Any], changes: dict[str, Any]) -> dict[str, Any]:
    """A column cannot teach the pattern model, and what was set for one column says nothing of another task."""
    before, kind = str(given.get("task", "")), given.get("model.kind", "patterns")
    task = str(changes.get("task", before))
    suited: dict[str, Any] = {}
    if before and task != before and (column_of(before) or column_of(task)):
        suited = {"labels.classes": None, "labels.codes": {}}
    if column_of(task) and kind == "patterns":
        suited["model.kind"] = "pooled"
    elif column_of(before) and not column_of(task) and kind == "pooled":
        suited["model.kind"] = "patterns"
    return suited


def _suited_to_encoder(values: dict[str, Any]) -> dict[str, Any]:
    given = dict(_flattened(values))
    unset = [key for key in FROM_ENCODER if given.get(key, "auto") == "auto"]
    for key in given.keys() & unset:
        section, name = key.split(".")
        del values[section][name]
    if recipe := recipe_in_use(_validated(values).encoder):
        for key in unset:
            _set(values, key, recipe.defaults[key])
    return values


def _set(values: dict[str, Any], key: str, value: Any) -> None:
    *sections, last = key.split(".")
    place = values
    for section in sections:
        place = place.setdefault(section, {})
        if not isinstance(place, dict):
            raise InputError(_unknown(key))
    place[last] = value


def _validated(values: dict[str, Any]) -> Config:
    try:
        return Config.model_validate(values)
    except ValidationError as error:
        raise InputError(" ".join(map(_explain, error.errors()))) from error


def parse_overrides(overrides: Overrides) -> dict[str, Any]:
    if isinstance(overrides, Mapping):
        return dict(overrides)
    parsed = {}
    for item in [overrides] if isinstance(overrides, str) else overrides or ():
        key, found, text = (part.strip() for part in item.partition("="))
        if not found:
            raise InputError(f"--set takes KEY=VALUE, as in train.epochs=50, not {item!r}.")
        is_text = key in TEXTS or (key.startswith("labels.") and key not in (*WORDS, "labels.ids_per_site"))
        loader = yaml.BaseLoader if key in WORDS and text != "null" else _Loader
        parsed[key] = text if is_text and text != "null" else _parse(text, f"--set {key}", loader)
    return parsed


def dump_config(config: Config) -> str:
    return yaml.safe_dump(config.model_dump(mode="json"), sort_keys=False, allow_unicode=True)


def setting_keys(values: Mapping[str, Any] | None = None) -> Iterator[str]:
    return (key for key, _ in _flattened(Config().model_dump() if values is None else values))


def _read(source: PathLike) -> dict[str, Any]:
    file = Location.of(CONFIGS / f"{source}.yaml" if source in NAMES else source)
    if not file.exists() or file.is_folder():
        raise InputError(f"--config {source} is neither a file nor one of {', '.join(NAMES)}.")
    values = _parse(file.read(), str(file)) or {}
    if not isinstance(values, dict):
        raise InputError(f"{file} must hold settings as YAML, as a run's config.yaml does.")
    given = dict(_flattened(values))
    if "model.kind" not in given and graph_only(given.items()):
        return with_format_2_defaults(with_format_1_defaults({"model": {}, "labels": {}} | values))
    # A run saves every section, with no `auto` left, and its config must go on repeating that run.
    is_saved = Config.model_fields.keys() - values.keys() <= {"robustness"} and given.get("tiling.mpp") != "auto"
    return with_format_2_defaults(values) if is_saved else values


def _flattened(values: Mapping[str, Any]) -> Iterator[tuple[str, Any]]:
    for key, value in values.items():
        is_section = value and isinstance(value, dict)
        yield from ((f"{key}.{inner}", each) for inner, each in _flattened(value)) if is_section else [(key, value)]


def _parse(text: str | bytes, origin: str, loader: Any = _Loader) -> Any:
    try:
        return yaml.load(text, loader)
    except (yaml.YAMLError, ValueError) as error:
        raise InputError(f"{origin} is not valid YAML: {error}") from error


def _explain(error: Any) -> str:
    key = ".".join(map(str, error["loc"]))
    if error["type"] == "extra_forbidden":
        return _unknown(next(setting_keys({key: error["input"]})))
    if error["type"] == "model_type":
        return f"{key} is a group of settings. Set one of {some(k for k in setting_keys() if k.startswith(f'{key}.'))}."
    if error["type"] == "list_type":
        return f"{key} takes a list, as in --set '{key}=[{error['input']}]'."
    if error["type"] == "value_error":
        return error["msg"].removeprefix("Value error, ")
    advice = " In YAML, put yes and no in quotation marks." * (
        key.startswith(WORDS) and isinstance(error["input"], bool)
    )
    return f"{key} = {error['input']!r}: {error['msg']}.{advice}"


def _unknown(key: str) -> str:
    return f"There is no setting {key}. Did you mean {difflib.get_close_matches(key, list(setting_keys()), 1, 0)[0]}?"
