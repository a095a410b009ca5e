"""`raygleason demo`."""

from pathlib import Path

from raygleason.commands.predict import predict
from raygleason.commands.run import run
from raygleason.console import say
from raygleason.errors import InputError
from raygleason.results import DemoResult
from raygleason.settings import ConfigSource, Overrides, load_config
from raygleason.slides.generated import write_cohort
from raygleason.storage import Location, PathLike

TRAINING_SLIDES = {(3, 3): 4, (3, 4): 12, (4, 3): 12, (4, 4): 4}
NEW_SLIDES = {(4, 3): 1}


def demo(
    out: PathLike = "raygleason-demo",
    *,
    config: ConfigSource = None,
    overrides: Overrides = None,
    task: str | None = None,
    address: str | None = None,
) -> DemoResult:
    """Generate slides, cross-validate a model on them, and grade one more. `out` is the run folder."""
    home, settings = Location.of(out), load_config(config or "demo", overrides, task)
    if not home.is_local:
        raise InputError("The demo writes its slides to a local disk. Give --out a path.")
    say("Generating H&E-like slides. They come from no patient, so the scores say nothing about real tissue.")
    try:
        slides, labels = write_cohort(Path(home.path, "generated"), TRAINING_SLIDES, seed=1)
        new_slides, _ = write_cohort(Path(home.path, "generated-new"), NEW_SLIDES, seed=2)
    except OSError as error:
        raise InputError(f"Cannot write to {home}: {error.strerror}. Choose another --out.") from error
    trained = run(slides, labels, home.uri, config=settings, address=address)
    predicted = predict(new_slides, trained.model, (home / "prediction").uri, address=address)
    return DemoResult(**vars(trained), prediction=predicted)
