"""An encoder's files, fetched once on the driver so that workers need no internet."""

import contextlib
import hashlib
from pathlib import Path

import numpy as np

from raygleason.config.encoder_recipes import BACKBONES, RECIPES, EncoderRecipe, recipe_in_use
from raygleason.config.schema import EncoderSettings
from raygleason.encoders.identity import CONFIG, PREPROCESSOR, TUNED, WEIGHT_FILES, EncoderId, Weights
from raygleason.messages.console import say
from raygleason.messages.errors import InputError, RaygleasonError
from raygleason.storage.location import Location

__all__ = ["TUNED", "Weights", "WeightsUnavailable", "fetch_weights"]

INT8_WEIGHTS = "0bb82595a564991a9d424708b33f5d843f5aaed7f6c0886ff10849ff97022235"


class WeightsUnavailable(RaygleasonError):
    """There is no falling back on random weights."""


def fetch_weights(settings: EncoderSettings) -> Weights:
    """Files that do not make a working encoder are refused here, before any worker starts."""
    recipe = recipe_in_use(settings)
    settings, files = _locate(settings, recipe)
    if recipe:  # with the weights alone as its key, a model is the same from the hub, a folder or a bare file
        shape = _own_shape(recipe, _read_config(files[CONFIG])) if CONFIG in files else {}
        settings = settings.model_copy(update={"options": shape | settings.options})
        files = {name: file for name, file in files.items() if name in WEIGHT_FILES}
    contents = {name: np.frombuffer(file.read(), np.uint8) for name, file in sorted(files.items())}
    hashed = hashlib.sha256()
    for content in contents.values():
        hashed.update(content.data)
    weights = Weights(EncoderId(settings=settings, sha256=hashed.hexdigest()), contents)
    if settings.precision == "int8" and weights.id.sha256 != INT8_WEIGHTS:
        raise InputError(
            f"encoder.precision=int8 is calibrated for the weights of {BACKBONES['resnet34']}. Leave it out."
        )
    if settings.name not in BACKBONES and settings.recipe_version == 1:
        say(
            f"{settings.name} is run as raygleason 0.1.0 ran it, which may not be as its makers do. "
            "For their recipe, train a new model with --set encoder.recipe_version=2."
        )
    elif settings.name not in BACKBONES or settings.weights or settings.given_recipe:
        from raygleason.encoders.backbone import require_working  # slow to import

        require_working(weights)
    return weights


def _locate(settings: EncoderSettings, recipe: EncoderRecipe | None) -> tuple[EncoderSettings, dict[str, Location]]:
    if settings.weights:
        file = Location.of(settings.weights)
        if not file.exists():
            raise InputError(f"encoder.weights: {file} does not exist. Check the path.")
        files = _folder_files(file, recipe) if file.is_folder() else {WEIGHT_FILES[file.suffix != ".safetensors"]: file}
        return settings.model_copy(update={"weights": file.uri}), files
    folder = Location.of(settings.name)
    is_path = settings.name.startswith(("/", ".", "~")) or not folder.is_local
    # A folder that only shares a model's short name, as a run's may, is not that model.
    is_namesake = recipe and not is_path and not any((folder / name).exists() for name in WEIGHT_FILES)
    if settings.name not in BACKBONES and folder.is_folder() and not is_namesake:
        return settings.model_copy(update={"name": folder.uri}), _folder_files(folder, recipe)
    if is_path:
        raise InputError(
            f"encoder.name: {settings.name} is no folder. Check the path, "
            "or give a file as encoder.weights and the model's name as encoder.name."
        )
    files, revision = _download(settings, recipe)
    return settings.model_copy(update={"revision": revision}), files


def _folder_files(folder: Location, recipe: EncoderRecipe | None) -> dict[str, Location]:
    weights = next((name for name in WEIGHT_FILES if (folder / name).exists()), None)
    if not weights or not (recipe or (folder / CONFIG).exists()):
        raise InputError(
            f"{folder} needs {CONFIG} and {' or '.join(WEIGHT_FILES)}, as on Hugging Face. "
            "Give any other file itself as encoder.weights, and the model's name as encoder.name."
        )
    return {name: folder / name for name in (weights, CONFIG, PREPROCESSOR) if (folder / name).exists()}


def _read_config(file: Location) -> dict:
    try:
        return dict(file.read_json())
    except (ValueError, TypeError) as error:
        raise InputError(f"{file} is damaged. Download it again.") from error


def _own_shape(recipe: EncoderRecipe, config: dict) -> dict[str, bool | int | float]:
    """The numbers in which a model's own config differs from its recipe."""
    usual, own = (
        (recipe.timm, config.get("model_args") or {}) if "architecture" in config else (recipe.transformers, config)
    )
    return {key: own[key] for key in usual if isinstance(own.get(key), int | float) and own[key] != usual[key]}


def _download(settings: EncoderSettings, recipe: EncoderRecipe | None) -> tuple[dict[str, Location], str | None]:
    source = recipe.repository if recipe else BACKBONES.get(settings.name) or _repository(settings.name)
    try:
        if source.startswith("https://"):
            return {WEIGHT_FILES[1]: _from_torchvision(source)}, None
        # ResNets go straight into torchvision's classes, and need no config.
        is_resnet = settings.name in BACKBONES and settings.name.startswith("resnet")
        return _from_hub(source, settings.revision, [] if is_resnet else [CONFIG] if recipe else [CONFIG, PREPROCESSOR])
    except Exception as error:  # the hub's client and its HTTP library each have their own errors
        cause = str(error).strip().splitlines()[0] if str(error).strip() else type(error).__name__
        raise WeightsUnavailable(
            f"The weights of {settings.name} could not be downloaded from {source} ({cause}). Check the name, the "
            "network and, for a gated model, HF_TOKEN; or give a local file with --set encoder.weights=FILE."
        ) from error


def _repository(name: str) -> str:
    if "/" in name:
        return name.removeprefix("hf-hub:").removeprefix("hf_hub:")
    import timm  # slow to import

    try:
        return timm.get_pretrained_cfg(name, allow_unregistered=False).hf_hub_id or f"timm/{name}"  # type: ignore[union-attr]
    except RuntimeError as error:
        raise InputError(
            f"encoder.name: {error} Give a timm name, owner/name on Hugging Face, a folder, "
            f"or one of {', '.join(recipe.name for recipe in RECIPES)}."
        ) from error


def _from_hub(repository: str, revision: str | None, extras: list[str]) -> tuple[dict[str, Location], str]:
    """The cache comes first, so that a machine with the weights sends no request."""
    from huggingface_hub import hf_hub_download, try_to_load_from_cache
    from huggingface_hub.errors import RemoteEntryNotFoundError

    def cached(name: str) -> str | None:
        path = try_to_load_from_cache(repository, name, revision=revision)
        return path if isinstance(path, str) else None

    def get(name: str) -> str:
        return cached(name) or hf_hub_download(repository, name, revision=revision)

    try:
        weights = Path(next(filter(None, map(cached, WEIGHT_FILES)), None) or get(WEIGHT_FILES[0]))
    except RemoteEntryNotFoundError:
        weights = Path(get(WEIGHT_FILES[1]))
    files = {weights.name: Location.of(weights)} | ({CONFIG: Location.of(get(CONFIG))} if CONFIG in extras else {})
    if PREPROCESSOR in extras and "architecture" not in files[CONFIG].read_json():  # that key marks timm's configs
        with contextlib.suppress(RemoteEntryNotFoundError):  # the settings can stand in for it
            files[PREPROCESSOR] = Location.of(get(PREPROCESSOR))
    return files, weights.parent.name


def _from_torchvision(url: str) -> Location:
    import torch.hub  # slow to import

    file = Path(torch.hub.get_dir(), "checkpoints", Path(url).name)
    if not file.exists():
        file.parent.mkdir(parents=True, exist_ok=True)
        # torchvision's file names end in the start of their hash.
        torch.hub.download_url_to_file(url, str(file), hash_prefix=file.stem.rpartition("-")[2], progress=False)
    return Location.of(file)
