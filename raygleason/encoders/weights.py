"""An encoder's files, fetched once on the driver so that workers need no internet."""

import hashlib
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from raygleason.config.schema import EncoderSettings, Settings
from raygleason.messages.errors import InputError, RaygleasonError
from raygleason.storage.location import Location

# The backbones of the paper's table 2, each with torchvision's ImageNet weights.
BACKBONES = {
    "vgg19": "timm/vgg19.tv_in1k",
    "googlenet": "https://download.pytorch.org/models/googlenet-1378be20.pth",
    "resnet18": "timm/resnet18.tv_in1k",
    "resnet34": "timm/resnet34.tv_in1k",
    "resnet50": "timm/resnet50.tv_in1k",
    "densenet121": "timm/densenet121.tv_in1k",
}
CONFIG, PREPROCESSOR = "config.json", "preprocessor_config.json"
WEIGHT_FILES = ("model.safetensors", "pytorch_model.bin")
TUNED = "tuned.safetensors"


class WeightsUnavailable(RaygleasonError):
    """There is no falling back on random weights."""


class EncoderId(Settings):
    """Enough to fetch the very same encoder again, and to know it."""

    settings: EncoderSettings
    sha256: str
    tuned_sha256: str | None = None

    @property
    def label(self) -> str:
        name = Path(self.settings.name).name if Path(self.settings.name).is_absolute() else self.settings.name
        name += f"-layer{layer}" if (layer := pooled_layer(self.settings)) else ""
        return f"{name}-tuned-{self.tuned_sha256[:8]}" if self.tuned_sha256 else name

    @property
    def content(self) -> tuple[object, ...]:
        """What shapes the embeddings, wherever the files lie."""
        return self.label, self.sha256, sorted(self.settings.options.items()), self.settings.precision


@dataclass(frozen=True)
class Weights:
    """Files are byte arrays, which cross Ray's object store without a copy."""

    id: EncoderId
    files: dict[str, np.ndarray]

    def with_tuning(self, tuned: bytes) -> "Weights":
        tuned_id = self.id.model_copy(update={"tuned_sha256": hashlib.sha256(tuned).hexdigest()})
        return Weights(tuned_id, self.files | {TUNED: np.frombuffer(tuned, np.uint8)})


def pooled_layer(settings: EncoderSettings) -> int | None:
    """The stage at which a ResNet is cut short, if it is. No other network has one."""
    is_resnet = settings.name in BACKBONES and settings.name.startswith("resnet")
    return settings.layer if is_resnet and settings.layer < 4 else None


def fetch_weights(settings: EncoderSettings) -> Weights:
    folder = Location.of(settings.name)
    if settings.weights:
        file = Location.of(settings.weights)
        if not file.exists():
            raise InputError(f"encoder.weights: {file} does not exist. Check the path.")
        settings = settings.model_copy(update={"weights": file.uri})
        files = {} if file.is_folder() else {WEIGHT_FILES[file.suffix != ".safetensors"]: file}
        files = files or _folder_files(file)
    elif settings.name not in BACKBONES and folder.is_folder():
        settings, files = settings.model_copy(update={"name": folder.uri}), _folder_files(folder)
    else:
        files, revision = _download(settings)
        settings = settings.model_copy(update={"revision": revision})
    contents = {name: np.frombuffer(file.read(), np.uint8) for name, file in sorted(files.items())}
    hashed = hashlib.sha256()
    for content in contents.values():
        hashed.update(content.data)
    return Weights(EncoderId(settings=settings, sha256=hashed.hexdigest()), contents)


def _folder_files(folder: Location) -> dict[str, Location]:
    weights = next((name for name in WEIGHT_FILES if (folder / name).exists()), None)
    if not weights or not (folder / CONFIG).exists():
        raise InputError(f"{folder} needs {CONFIG} and {' or '.join(WEIGHT_FILES)}, as on Hugging Face.")
    return {name: folder / name for name in (weights, CONFIG, PREPROCESSOR) if (folder / name).exists()}


def _download(settings: EncoderSettings) -> tuple[dict[str, Location], str | None]:
    source = BACKBONES.get(settings.name) or _repository(settings.name)
    try:
        if source.startswith("https://"):
            return {WEIGHT_FILES[1]: _from_torchvision(source)}, None
        # ResNets go straight into torchvision's classes, and need no config.
        extras = [] if settings.name in BACKBONES and settings.name.startswith("resnet") else [CONFIG]
        return _from_hub(source, settings.revision, extras)
    except Exception as error:  # the hub's client and its HTTP library each have their own errors
        cause = str(error).strip().splitlines()[0] if str(error).strip() else type(error).__name__
        raise WeightsUnavailable(
            f"The weights of {settings.name} could not be downloaded from {source} ({cause}). Check the name, the "
            "network and, for a gated model, HF_TOKEN; or give a local file with --set encoder.weights=FILE."
        ) from error


def _repository(name: str) -> str:
    if name.startswith(("/", ".", "~")):
        raise InputError(f"encoder.name: the folder {name} does not exist. Check the path.")
    if "/" in name:
        return name.removeprefix("hf-hub:").removeprefix("hf_hub:")
    import timm  # slow to import

    try:
        return timm.get_pretrained_cfg(name, allow_unregistered=False).hf_hub_id or f"timm/{name}"  # type: ignore[union-attr]
    except RuntimeError as error:
        raise InputError(f"encoder.name: {error} Give a timm name, owner/name on Hugging Face, or a folder.") from error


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
    files = {weights.name: Location.of(weights)} | {name: Location.of(get(name)) for name in extras}
    if extras and "architecture" not in files[CONFIG].read_json():  # that key marks timm's configs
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
