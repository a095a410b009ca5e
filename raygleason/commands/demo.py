"""`raygleason demo`."""

from pathlib import Path
from typing import Unpack

from raygleason.commands.predict import predict
from raygleason.commands.run import run
from raygleason.config.loading import resolve_config
from raygleason.config.options import Options
from raygleason.messages.console import say
from raygleason.messages.errors import InputError
from raygleason.runs.results import DemoResult
from raygleason.slides.generated import write_cohort
from raygleason.storage.location import Location, PathLike

TRAINING_SLIDES = {(0, 0): 8, (3, 3): 4, (3, 4): 12, (4, 3): 12, (4, 4): 4}
NEW_SLIDES = {(4, 3): 1}
# Long and thin, as a needle core is. The tumour's share of the tissue has nothing to do with its grade.
CORE_SIZE, TUMOUR_SHARES = (1024, 6144), (0.4, 0.15, 0.8, 0.25)


def demo(out: PathLike = "raygleason-demo", **options: Unpack[Options]) -> DemoResult:
    """Generate slides, cross-validate a model on them, and grade one more. `out` is the run folder."""
    root, config, address = Location.of(out), resolve_config(options, default="demo"), options.get("address")
    if not root.is_local:
        raise InputError("The demo writes its slides to a local disk. Give --out a path.")
    say("Generating H&E-like slides. They come from no patient, so the scores say nothing about real tissue.")
    try:
        slides, labels = write_cohort(Path(root.path, "generated-cores"), TRAINING_SLIDES, 3, CORE_SIZE, TUMOUR_SHARES)
        new_slides, _ = write_cohort(Path(root.path, "generated-new-core"), NEW_SLIDES, 4, CORE_SIZE, TUMOUR_SHARES)
    except OSError as error:
        raise InputError(f"Cannot write to {root}: {error.strerror}. Choose another --out.") from error
    trained = run(slides, labels, root.uri, config=config, address=address)
    predicted = predict(new_slides, trained.model, (root / "prediction").uri, address=address)
    return DemoResult(**vars(trained), prediction=predicted)
