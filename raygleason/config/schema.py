"""Every setting, with its default and its bounds."""

from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, BaseModel, ConfigDict, Field, model_validator

from raygleason.cohort.tasks import TASKS, column_of, task_named

Count = Annotated[int, Field(ge=1, strict=True)]
CountOrOff = Annotated[int, Field(ge=0, strict=True)]
Positive = Annotated[float, Field(gt=0, strict=True)]
Code = Annotated[str, Field(coerce_numbers_to_str=True)]
Share = Annotated[float, Field(gt=0, le=1, strict=True)]
ShareOrOff = Annotated[float, Field(ge=0, lt=1, strict=True)]
Level = Annotated[float, Field(ge=0, le=1)]
Rgb = tuple[Level, Level, Level]
Pooling = Literal["token", "mean", "token+mean", "pooled"]
Seed = Annotated[int, Field(ge=0, lt=2**31, strict=True)]
Fraction = Annotated[float, Field(gt=0, lt=1, strict=True)]
Unit = Literal["slide", "patient"]

# Scanners lie between 0.1 and 1 µm/px and overview scans reach 30. A 96 or 300 dpi tag gives 265 or 85.
BELIEVABLE_MPP = (0.05, 40.0)
Mpp = Annotated[float, Field(ge=BELIEVABLE_MPP[0], le=BELIEVABLE_MPP[1], strict=True)]
# The graph model's edges come from the distances between all pairs of a slide's patches.
USUAL_GRAPH_PATCHES, MAX_GRAPH_PATCHES = 1000, 10_000


def _known_task(name: str) -> str:
    if name not in TASKS and not column_of(name):
        raise ValueError(f"There is no task {name!r}. Choose {', '.join(TASKS)}, or column:NAME for a table's column.")
    return name


TaskName = Annotated[str, AfterValidator(_known_task)]


class Settings(BaseModel):
    model_config = ConfigDict(
        extra="forbid", frozen=True, allow_inf_nan=False, validate_by_name=True, serialize_by_alias=True
    )


class SlideSettings(Settings):
    mpp: Mpp | None = None
    frozen_sections: bool = False
    scene: CountOrOff | None = None
    tiles: bool | None = None
    tile_names: str | None = None
    stall_seconds: Positive = 300
    cache_gb: Positive = 20


class LabelColumns(Settings):
    """Column names, for a table whose columns are not recognised by meaning. "none" ignores a column."""

    slide: str | None = None
    patient: str | None = None
    site: str | None = None
    gleason: str | None = None
    primary: str | None = None
    secondary: str | None = None
    isup: str | None = None
    mpp: str | None = None
    fold: str | None = None
    split: str | None = None
    sheet: str | None = None
    ids_per_site: bool = False
    codes: dict[Code, Code] = {}
    classes: Annotated[list[Code], Field(min_length=2)] | None = None
    level: Literal["auto", Unit] = "auto"


class Tiling(Settings):
    mpp: Mpp = 1.0
    size: Annotated[int, Field(ge=32, le=1024, strict=True)] = 256
    min_tissue: Share = 0.25
    pad: bool = True


class Selection(Settings):
    top_fraction: Share = 1.0
    min_patches: Count = 256
    max_patches: Count | None = None
    exhaustive: bool = False
    score_shrink: Literal[1, 2, 4, 8] = 8


class Colour(Settings):
    """Reinhard's template: the mean and deviation of l, α and β."""

    normalise: bool = True
    mean: tuple[float, float, float] = (3.82, -0.09, 0.019)
    std: tuple[Positive, Positive, Positive] = (0.2, 0.054, 0.013)


class Robustness(Settings):
    """What keeps the scanner, the stain and the glass out of the grade."""

    smoothing: Annotated[float, Field(ge=0, le=8)] = 0.7
    fill_glass: bool = True
    views: bool = True


NO_ROBUSTNESS = Robustness(smoothing=0, fill_glass=False, views=False)


class EncoderSettings(Settings):
    name: str = "resnet34"
    weights: str | None = None
    revision: str | None = None
    options: dict[str, bool | int | float | str] = {}
    layer: Annotated[int, Field(ge=1, le=4, strict=True)] = 3
    precision: Literal["auto", "fp32", "int8"] = "auto"
    mean: Rgb | None = None
    std: tuple[Share, Share, Share] | None = None
    size: Annotated[int, Field(ge=32, le=1024, strict=True)] | None = None
    pooling: Pooling | None = None
    recipe_version: Literal[1, 2] = 2

    @property
    def given_recipe(self) -> dict[str, Any]:
        """What the user has set in place of the model's own recipe."""
        return self.model_dump(include={"mean", "std", "size", "pooling"}, exclude_none=True)

    @model_validator(mode="after")
    def _fits_version(self) -> Self:
        if self.recipe_version == 1 and self.given_recipe:
            raise ValueError(f"encoder.{min(self.given_recipe)} needs encoder.recipe_version=2.")
        if self.precision == "int8" and (self.name != "resnet34" or self.given_recipe):
            raise ValueError("encoder.precision=int8 is calibrated for resnet34 as it comes. Leave it out.")
        return self


class Finetune(Settings):
    epochs: CountOrOff = 0
    warmup_epochs: CountOrOff = 2
    batch_size: Count = 32
    learning_rate: Positive = 1e-3
    validation_fraction: Annotated[float, Field(gt=0, le=0.5)] = 0.2
    max_patches: Count = 1000


class GraphSettings(Settings):
    standardise: bool = True
    components: CountOrOff = 64
    edges: Literal["auto", "threshold", "knn", "spatial", "none"] = "auto"
    metric: Literal["euclidean", "mahalanobis"] = "mahalanobis"
    threshold: Positive = 0.4
    neighbours: Count = 3


class PatternSettings(Settings):
    width: CountOrOff = 16
    neighbour_weight: Annotated[float, Field(ge=0, le=1)] = 0.75
    penalty: Positive = 0.04


class PooledSettings(Settings):
    estimator: Literal["ridge", "logistic"] = "ridge"


class ModelSettings(Settings):
    kind: Literal["patterns", "graph", "pooled", "attention"] = "patterns"
    layers: Count = 3
    width: Count = 64
    diffpool: bool = True
    cluster_fraction: Share = 0.2
    max_clusters: Count = 8
    balance_clusters: bool = True
    size_invariant: bool = True
    dropout: ShareOrOff = 0.3
    skip_weight: ShareOrOff = 0.5


class Training(Settings):
    epochs: Count = 30
    all_grades: bool = True
    members: Count = 5
    batch_size: Count = 20
    learning_rate: Positive = 1e-3
    weight_decay: Annotated[float, Field(ge=0)] = 0.0
    stopping: Literal["last", "best"] = "last"


class CrossValidation(Settings):
    folds: Annotated[int, Field(ge=2, strict=True)] = 10
    repeats: Annotated[int, Field(ge=1, le=100, strict=True)] = 1
    seed: Seed | None = None
    test_share: Fraction | None = None
    test_sites: list[Code] = []
    inner_folds: Annotated[int, Field(ge=2, strict=True)] = 5
    group_by: Literal["patient", "site"] = "patient"
    bootstrap: Annotated[int, Field(ge=100, le=100_000, strict=True)] = 2000
    baselines: bool = True
    paper_protocol: bool = False


class Threshold(Settings):
    """What the threshold of a task of two classes is to reach."""

    sensitivity: Fraction | None = None
    specificity: Fraction | None = None

    @property
    def target(self) -> tuple[str, float] | None:
        return next(iter(self.model_dump(exclude_none=True).items()), None)


class ClusterSettings(Settings):
    """Caps on the pools, which otherwise size themselves. Set above what is running, they ask for autoscaling."""

    cpus: Count | None = None
    gpus: CountOrOff | None = None
    folds_per_gpu: Count = 4
    checkpoint_seconds: Positive = 30


class Config(Settings):
    seed: Seed = 0
    task: TaskName = "gs7"
    slides: SlideSettings = SlideSettings()
    labels: LabelColumns = LabelColumns()
    tiling: Tiling = Tiling()
    selection: Selection = Selection()
    colour: Colour = Colour()
    robustness: Robustness = Robustness()
    encoder: EncoderSettings = EncoderSettings()
    finetune: Finetune = Finetune()
    graph: GraphSettings = GraphSettings()
    patterns: PatternSettings = PatternSettings()
    pooled: PooledSettings = PooledSettings()
    model: ModelSettings = ModelSettings()
    train: Training = Training()
    cv: CrossValidation = CrossValidation()
    threshold: Threshold = Threshold()
    cluster: ClusterSettings = ClusterSettings()

    @property
    def folds_seed(self) -> int:
        return self.seed if self.cv.seed is None else self.cv.seed

    @property
    def max_bag_patches(self) -> int | None:
        """How many of a slide's embedded patches the model is given. None is all."""
        if self.model.kind != "graph":
            return self.selection.max_patches
        return min(self.selection.max_patches or USUAL_GRAPH_PATCHES, MAX_GRAPH_PATCHES)

    @property
    def trains_on_benign(self) -> bool:
        """The pattern model finds the tumour better for having seen benign slides, whatever the task."""
        return task_named(self.task).uses_benign or (self.model.kind == "patterns" and self.train.all_grades)

    def with_edges(self, has_coordinates: bool) -> "Config":
        """With `graph.edges=auto` resolved."""
        auto = {"graph": "knn", "patterns": "spatial" if has_coordinates else "none"}.get(self.model.kind, "none")
        graph = self.graph.model_copy(update={"edges": auto}) if self.graph.edges == "auto" else self.graph
        return self.model_copy(update={"graph": graph})

    @model_validator(mode="after")
    def _fits_together(self) -> Self:
        if self.train.members > self.cv.inner_folds:
            raise ValueError("Each of train.members needs an inner fold of its own. Raise cv.inner_folds.")
        if self.model.kind != "graph" and (self.graph.edges in ("knn", "threshold") or self.cv.paper_protocol):
            raise ValueError(
                "Edges by similarity and cv.paper_protocol are for the paper's model. Set model.kind=graph."
            )
        if column_of(self.task) and self.model.kind == "patterns":
            raise ValueError("The pattern model learns from grades. For a column, set model.kind=pooled or attention.")
        if self.encoder.precision == "int8" and self.finetune.epochs:
            raise ValueError("encoder.precision=int8 is calibrated for the untuned encoder. Set finetune.epochs=0.")
        if self.labels.classes and not column_of(self.task):
            raise ValueError("labels.classes is for --task column:NAME. Leave it out.")
        if self.threshold.sensitivity and self.threshold.specificity:
            raise ValueError("One threshold cannot be set for both a sensitivity and a specificity. Choose one.")
        if self.cv.test_share and (self.cv.test_sites or self.cv.group_by == "site"):
            raise ValueError(
                "cv.test_share draws patients of every site. To test on whole sites, use cv.test_sites alone."
            )
        return self
