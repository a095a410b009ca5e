"""What the accuracy benchmarks share: many small runs, one for each seed and variant."""

import argparse
from collections.abc import Sequence
from pathlib import Path

from raygleason.cluster.session import Session
from raygleason.cluster.worker import Job, Worker
from raygleason.storage.location import Location

ABLATIONS: dict[str, dict] = {
    "no graph": {"graph.edges": "none"},
    "no hidden units": {"patterns.width": 0},
    "one network a fold": {"train.members": 1},
    "model.kind=graph": {"model.kind": "graph"},
}


class InProcess(Session):
    """A fold of these cohorts takes about a second, which is less than starting a worker for it."""

    def require_visible(self, *locations: Location) -> None:
        pass

    def run_jobs(self, title: str, jobs: Sequence[Job], *_: object, **__: object) -> None:
        for job in jobs:
            if not job.is_done():
                job.run(Worker())


def parser(description: str | None) -> argparse.ArgumentParser:
    result = argparse.ArgumentParser(description=description, formatter_class=argparse.RawDescriptionHelpFormatter)
    result.add_argument("--work", type=Path, default=Path("benchmark-work/accuracy"))
    result.add_argument("--set", action="append", default=[], metavar="KEY=VALUE")
    result.add_argument("--seeds", type=int, default=5)
    result.add_argument("--ablate", nargs="*", default=[], choices=ABLATIONS, metavar="NAME", help=", ".join(ABLATIONS))
    return result
