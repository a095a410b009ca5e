"""`raygleason check`."""

from raygleason.errors import InputError
from raygleason.features.survey import common_encoder
from raygleason.flows.inspecting import holds_features, inspect_features, inspect_slides
from raygleason.flows.preparing import require_trainable
from raygleason.results import CheckResult
from raygleason.runs.roster import Roster
from raygleason.settings import ConfigSource, Overrides, load_config
from raygleason.storage import PathLike


def check(
    slides: PathLike | None = None,
    labels: PathLike | None = None,
    *,
    config: ConfigSource = None,
    overrides: Overrides = None,
    task: str | None = None,
    mpp: float | None = None,
) -> CheckResult:
    """Say what a run would see, without starting Ray."""
    settings = load_config(config, overrides, task, mpp)
    if slides is None:
        roster = Roster.of([])
        roster.identify(labels, settings)
        if not (table := roster.labels):
            raise InputError("There is nothing to check. Give slides, --labels, or both.")
        return CheckResult(roster.table(), table.patients_per_grade, table.slides_per_grade, roster.notes, [])

    if holds_features(slides):
        features = inspect_features(slides, labels, settings)
        common_encoder(list(features.survey(settings.selection.max_patches, settings.seed).values()))
        roster = features.roster
    else:
        roster = inspect_slides(slides, labels, settings).roster
    problems = []
    if labels is not None:
        try:
            require_trainable(roster, settings)
        except InputError as error:
            problems.append(str(error))
    return CheckResult(roster.table(), roster.count_grades(True), roster.count_grades(False), roster.notes, problems)
