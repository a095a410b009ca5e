"""Every setting, with its default and its bounds."""

from typing import Annotated, Literal

from pydantic import BaseModel, ConfigDict, Field

Count = Annotated[int, Field(ge=1, strict=True)]
CountOrOff = Annotated[int, Field(ge=0, strict=True)]
Positive = Annotated[float, Field(gt=0, strict=True)]
Share = Annotated[float, Field(gt=0, le=1, strict=True)]
ShareOrOff = Annotated[float, Field(ge=0, lt=1, strict=True)]
TaskName = Literal["gs7", "low-high", "isup"]

# Scanners lie between 0.1 and 1 µm/px and overview scans reach 30. A 96 or 300 dpi tag gives 265 or 85.
BELIEVABLE_MPP = (0.05, 40.0)
Mpp = Annotated[float, Field(ge=BELIEVABLE_MPP[0], le=BELIEVABLE_MPP[1], strict=True)]


class Settings(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)


class SlideSettings(Settings):
    mpp: Mpp | None = None
    frozen_sections: bool = False
    stall_seconds: Positive = 300
    cache_gb: Positive = 20


class LabelColumns(Settings):
    """Column names, for a table whose columns are not recognised by meaning."""

    slide: str | None = None
    patient: str | None = None
    site: str | None = None
    gleason: str | None = None
    primary: str | None = None
    secondary: str | None = None
    isup: str | None = None
    mpp: str | None = None
    sheet: str | None = None


class Tiling(Settings):
    mpp: Mpp = 0.5
    size: Annotated[int, Field(ge=32, le=1024, strict=True)] = 256
    min_tissue: Share = 0.7


class Selection(Settings):
    top_fraction: Share = 0.25
    min_patches: Count = 256
    max_patches: Annotated[int, Field(ge=1, le=20_000, strict=True)] = 1000
    exhaustive: bool = False
    score_shrink: Literal[1, 2, 4, 8] = 8


class Colour(Settings):
    """Reinhard's template: the mean and deviation of l, α and β."""

    normalise: bool = True
    mean: tuple[float, float, float] = (3.83, -0.035, 0.017)
    std: tuple[Positive, Positive, Positive] = (0.17, 0.035, 0.008)


class EncoderSettings(Settings):
    name: str = "resnet34"
    weights: str | None = None
    revision: str | None = None
    options: dict[str, bool | int | float | str] = {}
    precision: Literal["auto", "fp32"] = "auto"


class Finetune(Settings):
    epochs: CountOrOff = 0
    warmup_epochs: CountOrOff = 2
    batch_size: Count = 32
    learning_rate: Positive = 1e-3
    validation_fraction: Annotated[float, Field(gt=0, le=0.5)] = 0.2
    max_patches: Count = 1000


class GraphSettings(Settings):
    components: CountOrOff = 32
    edges: Literal["threshold", "knn", "spatial", "none"] = "knn"
    metric: Literal["euclidean", "mahalanobis"] = "euclidean"
    threshold: Positive = 0.4
    neighbours: Count = 8


class ModelSettings(Settings):
    layers: Count = 3
    width: Count = 64
    diffpool: bool = True
    cluster_fraction: Share = 0.2
    max_clusters: Count = 8
    size_invariant: bool = True
    dropout: ShareOrOff = 0.0
    skip_weight: ShareOrOff = 0.5


class Training(Settings):
    epochs: Count = 30
    batch_size: Count = 20
    learning_rate: Positive = 1e-3
    weight_decay: Annotated[float, Field(ge=0)] = 0.0
    all_grades: bool = True
    members: Count = 5
    stopping: Literal["last", "best"] = "last"


class CrossValidation(Settings):
    folds: Annotated[int, Field(ge=2, strict=True)] = 10
    inner_folds: Annotated[int, Field(ge=2, strict=True)] = 5
    group_by: Literal["patient", "site"] = "patient"
    bootstrap: Annotated[int, Field(ge=100, le=100_000, strict=True)] = 2000
    baselines: bool = True
    paper_protocol: bool = False


class ClusterSettings(Settings):
    """Caps on the pools, which otherwise size themselves. Set above what is running, they ask for autoscaling."""

    cpus: Count | None = None
    gpus: CountOrOff | None = None
    folds_per_gpu: Count = 4


class Config(Settings):
    seed: Annotated[int, Field(ge=0, lt=2**31, strict=True)] = 0
    task: TaskName = "gs7"
    slides: SlideSettings = SlideSettings()
    labels: LabelColumns = LabelColumns()
    tiling: Tiling = Tiling()
    selection: Selection = Selection()
    colour: Colour = Colour()
    encoder: EncoderSettings = EncoderSettings()
    finetune: Finetune = Finetune()
    graph: GraphSettings = GraphSettings()
    model: ModelSettings = ModelSettings()
    train: Training = Training()
    cv: CrossValidation = CrossValidation()
    cluster: ClusterSettings = ClusterSettings()
