"""The tuning of one backbone on cached patches."""

from dataclasses import dataclass
from typing import Any

from raygleason.config import Config
from raygleason.encoders.weights import Weights
from raygleason.runs.folder import RunFolder
from raygleason.stages.worker import Worker
from raygleason.storage import Location, digest

PatternSlides = list[tuple[Location, int]]

# Raise this when a change to the code changes what tuning gives.
TUNING_VERSION = 1


@dataclass(frozen=True)
class TuningJob:
    """`tests` are measured after each epoch and, with `probe`, also by a linear model on the untuned backbone."""

    folder: RunFolder
    config: Config
    weights: Weights
    learn: PatternSlides
    tests: dict[str, PatternSlides]
    probe: bool = False

    @property
    def home(self) -> Location:
        parts = {"learn": self.learn} | self.tests
        slides = {part: [(file.name, pattern) for file, pattern in parts[part]] for part in parts}
        settings = self.config.seed, self.config.colour, self.config.finetune, self.weights.id.content
        return self.folder / f"work/tuning/{digest(TUNING_VERSION, settings, slides, self.probe)}"

    @property
    def steps(self) -> int:
        return self.config.finetune.epochs

    def steps_done(self) -> int:
        return self.steps if self.is_done() else len((self.home / "epochs").files())

    def is_done(self) -> bool:
        return (self.home / "result.json").exists()

    def result(self) -> dict[str, Any]:
        return (self.home / "result.json").read_json()

    def tuned(self) -> Weights:
        return self.weights.with_tuning((self.home / "tuned.safetensors").read())

    def run(self, worker: Worker) -> None:
        # The driver makes these jobs, and has no use for torch.
        import safetensors.torch

        from raygleason.checkpoints import Checkpoint
        from raygleason.encoders.backbone import load_backbone
        from raygleason.encoders.finetune import Tuner
        from raygleason.encoders.patch_set import PatchSet

        config, home = self.config, self.home
        learn = PatchSet(self.learn, config.colour, worker.threads)
        tests = {name: PatchSet(slides, config.colour, worker.threads) for name, slides in self.tests.items() if slides}
        tuner = Tuner(load_backbone(self.weights), learn, config.finetune, config.seed, worker.device)
        probe = tuner.probe(tests) if self.probe else {}
        checkpoint = Checkpoint(home / "checkpoint", config.cluster.checkpoint_seconds)
        accuracies = tuner.tune(tests, checkpoint, lambda epoch: (home / f"epochs/{epoch}").write(""))
        state = {name: tensor.cpu().contiguous() for name, tensor in tuner.backbone.state_dict().items()}
        (home / "tuned.safetensors").write(safetensors.torch.save(state))
        (home / "result.json").write_json({"patches": len(learn), "accuracy": accuracies, "linear_probe": probe})
        (home / "checkpoint").remove()
