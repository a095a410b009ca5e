"""`raygleason predict`."""

from raygleason.cluster.session import Session
from raygleason.config import Config, Finetune
from raygleason.encoders.weights import Weights, fetch_weights
from raygleason.errors import InputError
from raygleason.features.recipe import Recipe
from raygleason.flows.grading import grade
from raygleason.flows.inheriting import require_no_other_embeddings, with_fixed
from raygleason.flows.inspecting import holds_features, inspect_features, inspect_slides
from raygleason.flows.preparing import prepare
from raygleason.models.card import CARD, EXTRACTOR, ModelCard
from raygleason.reporting.report import write_report
from raygleason.results import GradingResult
from raygleason.runs.folder import RunFolder
from raygleason.settings import ConfigSource, Overrides, load_config
from raygleason.storage import Location, PathLike


def predict(
    source: PathLike,
    model: PathLike,
    out: PathLike,
    labels: PathLike | None = None,
    *,
    config: ConfigSource = None,
    overrides: Overrides = None,
    task: str | None = None,
    address: str | None = None,
    mpp: float | None = None,
) -> GradingResult:
    """Grade slides or feature files with a saved model. With labels, this is an external validation."""
    home = Location.of(model)
    home = home / "model" if (home / f"model/{CARD}").exists() else home
    card = ModelCard.read(home)
    if task not in (None, card.task):
        raise InputError(f"The model was trained for the task {card.task}, not {task}. Leave out --task.")
    settings = _with_model(load_config(config, overrides, mpp=mpp), card, overrides)
    folder = RunFolder(Location.of(out))

    if holds_features(source):
        features, slides = inspect_features(source, labels, settings), None
        require_no_other_embeddings(folder, features.run)
    elif card.recipe:
        slides, weights = inspect_slides(source, labels, settings), _weights(card.recipe, settings, home)
    else:
        raise InputError("The model was trained on another tool's features, so it cannot read slides. Give features.")
    with folder.claim("prediction"), Session(address, settings.cluster) as session:
        if slides:
            features, settings = prepare(slides, folder, settings, session, weights)
        grade(features, card, home, folder, settings, session)
        write_report(folder)
        return GradingResult.read(folder)


def _with_model(settings: Config, card: ModelCard, overrides: Overrides) -> Config:
    fixed: dict[str, object] = {"task": card.task, "graph": card.graph, "model": card.model, "finetune": Finetune()}
    if card.recipe:
        # The weights may lie elsewhere on this machine; their hash is checked.
        moved = {"weights": settings.encoder.weights} if settings.encoder.weights else {}
        encoder = card.recipe.encoder.settings.model_copy(update=moved)
        fixed |= card.recipe.sections | {"seed": card.recipe.seed, "encoder": encoder}
    return with_fixed(settings, fixed, overrides, "by the model. Leave it out")


def _weights(recipe: Recipe, settings: Config, home: Location) -> Weights:
    weights = fetch_weights(settings.encoder)
    if recipe.encoder.tuned_sha256:
        weights = weights.with_tuning((home / EXTRACTOR).read())
    if weights.id.content != recipe.encoder.content:
        raise InputError(
            f"The weights found for {recipe.encoder.label} are not those that the model was trained with. "
            "Copy the model again, or give the original file with --set encoder.weights=FILE."
        )
    return weights
