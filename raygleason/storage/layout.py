"""Every path in a run folder. docs/reference.md says what each holds."""

import re
from dataclasses import dataclass
from typing import Any

from raygleason.storage.location import Location, digest

INFO_FILE = "run.json"
SUBFOLDERS = ("embeddings", "extractor", "figures", "model", "pictures", "previous", "work")
# Files of other kinds in those folders are the user's.
OWN_SUFFIXES = ("", ".arrow", ".csv", ".html", ".jpg", ".json", ".parquet", ".png", ".safetensors", ".svg", ".yaml")
RESULT_TABLES = ("predictions", "patients", "baselines", "repeats", "summary", "agreement", "evidence", "curves")


class _At:
    """A path below the `root` of the object that it is read from."""

    def __init__(self, name: str) -> None:
        self.name = name

    def __get__(self, owner: "RunLayout | SlidePictures | JobFiles | ModelFiles", _: type) -> Location:
        return owner.root / self.name


@dataclass(frozen=True)
class SlidePictures:
    """Embedding fills one such folder for a slide, and each model that grades it fills another."""

    root: Location

    overview = _At("overview.jpg")
    mask = _At("mask.jpg")
    blue_ratio = _At("blue-ratio.jpg")
    patches = _At("patches.arrow")

    patterns = _At("patterns.jpg")
    pattern_close_ups = _At("pattern-patches.jpg")
    evidence = _At("evidence.jpg")
    clusters = _At("clusters.jpg")
    close_ups = _At("telling.jpg")


@dataclass(frozen=True)
class JobFiles:
    """What one fold or one fine-tuning keeps. `result` is written last."""

    root: Location

    checkpoints = _At("checkpoints")
    epochs = _At("epochs")
    evidence = _At("evidence.parquet")
    model = _At("model.safetensors")
    extractor = _At("tuned.safetensors")
    result = _At("result.json")

    def predictions(self, model: str) -> Location:
        return self.root / f"predictions-{model}.parquet"


@dataclass(frozen=True)
class ModelFiles:
    root: Location

    card = _At("model.json")
    extractor = _At("extractor.safetensors")

    def fold(self, number: int) -> Location:
        return self.root / f"fold-{number}.safetensors"


@dataclass(frozen=True)
class RunLayout:
    root: Location

    info_file = _At(INFO_FILE)
    lock_file = _At(".lock")
    config_file = _At("config.yaml")
    metrics_file = _At("metrics.json")
    report_file = _At("report.html")
    figures = _At("figures")
    all_pictures = _At("pictures")
    all_embeddings = _At("embeddings")
    # Parquet readers pass over a name with a leading underscore.
    provenance_file = _At("embeddings/_provenance.json")
    extractor_file = _At("extractor/extractor.safetensors")
    finetune_log = _At("extractor/tuning.json")

    embedding_cache = _At("work/shelf")
    summaries_file = _At("work/summaries.parquet")
    all_folds = _At("work/folds")
    ray_train_storage = _At("work/ray")

    @property
    def model(self) -> ModelFiles:
        return ModelFiles(self.root / "model")

    @property
    def results(self) -> list[Location]:
        """All that a command with other slides or settings displaces."""
        tables = [self.table(name, suffix) for name in RESULT_TABLES for suffix in ("parquet", "csv")]
        return [self.metrics_file, self.report_file, self.model.root, self.figures, *tables]

    def table(self, name: str, suffix: str = "parquet") -> Location:
        return self.root / f"{name}.{suffix}"

    def figure(self, name: str, suffix: str) -> Location:
        return self.figures / f"{name}.{suffix}"

    def previous(self, number: int) -> Location:
        return self.root / f"previous/{number}"

    def embeddings(self, name: str) -> Location:
        return self.all_embeddings / f"{name}.parquet"

    def pictures(self, name: str) -> SlidePictures:
        return SlidePictures(self.all_pictures / name)

    def all_explanations(self, experiment: str | None = None) -> Location:
        """A cross-validation's are kept apart from another's."""
        return self.all_pictures / (f"why-{experiment}" if experiment else "why")

    def explanations(self, slide_id: str, experiment: str | None = None) -> SlidePictures:
        return SlidePictures(self.all_explanations(experiment) / file_name(slide_id, digest(slide_id)))

    def finetune_patches(self, name: str) -> Location:
        return self.root / f"work/tuning-patches/{name}.arrow"

    def finetune_job(self, key: str) -> JobFiles:
        return JobFiles(self.root / f"work/tuning/{key}")

    def fold_job(self, experiment: str, fold: int, repeat: int) -> JobFiles:
        return JobFiles(self.all_folds / f"{experiment}/{repeat}-{fold}")

    def relative(self, location: Location) -> str:
        return location.uri.removeprefix(f"{self.root.uri}/")


def read_run_info(file: Location) -> dict[str, Any] | None:
    """None unless it is ours: other tools write a run.json too."""
    try:
        info = file.read_json()
    except (OSError, ValueError):
        return None
    return info if isinstance(info, dict) and isinstance(info.get("format"), int) and "kind" in info else None


def file_name(slide_id: str, key: str) -> str:
    """Safe in any file system and URL, and still recognisable."""
    return f"{re.sub(r'[^A-Za-z0-9]+', '-', slide_id).strip('-')[:60] or 'slide'}-{key}"
