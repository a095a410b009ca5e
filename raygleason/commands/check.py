"""`raygleason check`."""

from typing import Unpack

from raygleason.config.loading import resolve_config
from raygleason.config.options import Options
from raygleason.features.summary import common_encoder
from raygleason.labels.sources import Tables
from raygleason.messages.errors import InputError
from raygleason.pipeline.inputs import holds_features, inspect_features, inspect_slides, require_trainable
from raygleason.runs.manifest import Manifest
from raygleason.runs.results import CheckResult
from raygleason.storage.location import Paths, locations


def check(slides: Paths | None = None, labels: Tables | None = None, **options: Unpack[Options]) -> CheckResult:
    """Say what a run would see, without starting Ray."""
    config = resolve_config(options)
    if slides is None:
        manifest = Manifest.of([])
        manifest.identify(labels, config)
        if not (table := manifest.labels):
            raise InputError("There is nothing to check. Give slides, --labels, or both.")
        return CheckResult(manifest.table(), table.patients_per_grade, table.slides_per_grade, manifest.notes, [])

    slides = locations(slides)
    if holds_features(slides):
        features = inspect_features(slides, labels, config)
        common_encoder(list(features.summarise(config.max_bag_patches, config.seed).values()))
        manifest = features.manifest
    else:
        manifest = inspect_slides(slides, labels, config).manifest
    problems = []
    if labels is not None:
        try:
            require_trainable(manifest, config)
        except InputError as error:
            problems.append(str(error))
    return CheckResult(
        manifest.table(), manifest.count_grades(True), manifest.count_grades(False), manifest.notes, problems
    )
