"""`raygleason predict`."""

from typing import Unpack

from raygleason.cluster.session import Session
from raygleason.config.options import Options
from raygleason.config.schema import Config
from raygleason.encoders.weights import Weights, fetch_weights
from raygleason.features.recipe import FinetunePatients, Recipe
from raygleason.labels.sources import Tables, label_files
from raygleason.messages.errors import InputError
from raygleason.models.card import ModelCard
from raygleason.pipeline.embed import embed_slides
from raygleason.pipeline.fixed_settings import prediction_config, require_no_other_embeddings
from raygleason.pipeline.inputs import holds_features, inspect_features, inspect_slides
from raygleason.pipeline.predict import predict_grades
from raygleason.runs.folder import RunFolder
from raygleason.runs.results import GradingResult
from raygleason.storage.layout import ModelFiles
from raygleason.storage.location import PathLike, Paths, locations


def predict(
    source: Paths, model: PathLike, out: PathLike, labels: Tables | None = None, **options: Unpack[Options]
) -> GradingResult:
    """Grade slides or feature files with a saved model. With labels, this is an external validation."""
    run = RunFolder.at(model)
    files = run.model if run.model.card.exists() else ModelFiles(run.root)
    card = ModelCard.read(files)
    config, folder = prediction_config(card, options), RunFolder.at(out)

    if holds_features(source := locations(source)):
        features, slides = inspect_features(source, labels, config), None
        require_no_other_embeddings(folder, features.run)
    elif card.recipe:
        slides, weights = inspect_slides(source, labels, config), _weights(card.recipe, config, files)
    else:
        raise InputError("The model was trained on another tool's features, so it cannot read slides. Give features.")
    with (
        folder.open_for_writing("prediction", label_files(labels)),
        Session(options.get("address"), config.cluster) as session,
    ):
        if slides:
            slides.require_usable(folder)
            features = embed_slides(slides, weights, FinetunePatients(), folder, config, session)
            config = folder.config()
        predict_grades(features, card, files, folder, config, session)
        return GradingResult.read(folder)


def _weights(recipe: Recipe, config: Config, model: ModelFiles) -> Weights:
    weights = fetch_weights(config.encoder)
    if recipe.encoder.tuned_sha256:
        weights = weights.with_tuning(model.extractor.read())
    if weights.id.content != recipe.encoder.content:
        raise InputError(
            f"The weights found for {recipe.encoder.label} are not those that the model was trained with. "
            "Copy the model again, or give the original file with --set encoder.weights=FILE."
        )
    return weights
