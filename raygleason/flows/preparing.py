"""From inspected slides to features, tuning the extractor on the way if the config asks."""

from raygleason.cluster.session import Session
from raygleason.config import Config
from raygleason.console import say
from raygleason.encoders.weights import Weights, fetch_weights
from raygleason.features.recipe import Tutors
from raygleason.flows.embedding import embed_slides
from raygleason.flows.inspecting import Features, Slides
from raygleason.flows.tuning import tune_extractor
from raygleason.runs.folder import RunFolder
from raygleason.runs.plan import plan_folds, tuning_slides, tutors_of
from raygleason.runs.roster import Roster


def require_trainable(roster: Roster, config: Config) -> None:
    """Refuse now what cross-validation would refuse after hours of embedding."""
    roster.skip_ungraded(config)
    roster.require_usable()
    tutors = tutors_of(tuning_slides(roster.usable, config)) if config.finetune.epochs else Tutors()
    plan_folds(roster.usable, tutors, config)


def prepare(
    slides: Slides, folder: RunFolder, config: Config, session: Session, weights: Weights | None = None
) -> tuple[Features, Config]:
    """Also gives the config with the encoder's revision filled in."""
    roster, tutors = slides.roster, Tutors()
    if not roster.usable and not (folder / "slides.parquet").exists():
        folder.write_table("slides", roster.table())
    roster.require_usable()
    for line in roster.problems():
        say(line)
    weights = weights or fetch_weights(config.encoder)
    config = config.model_copy(update={"encoder": weights.id.settings})
    if config.finetune.epochs:
        weights, tutors = tune_extractor(slides, folder, config, weights, session)
    folder.set_config(config)
    embed_slides(slides, folder, config, weights, tutors, session)
    folder.update(notes=roster.notes, embedded=True, embeddings_in=None)
    roster.require_usable()
    return Features.of_run(folder, roster), config
