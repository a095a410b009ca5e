"""Which failures are tried again, and how often."""

import contextlib
import traceback
from collections.abc import Callable, Iterator

from raygleason.messages.console import say
from raygleason.messages.errors import RaygleasonError

MAX_ATTEMPTS_WITHOUT_PROGRESS = 3


class WorkerLost(Exception):
    """A worker died, ran out of memory or lost its storage. What was finished is kept."""


class NodeLost(WorkerLost):
    """Pre-emption and scaling down are no fault of the work, however often they come."""


class RetryBudget:
    """Lost workers are tolerated for as long as work is finished between the losses."""

    def __init__(self, remaining: Callable[[], int]) -> None:
        self._remaining, self._without_progress, self.last_cause = remaining, 0, ""

    @contextlib.contextmanager
    def attempt(self) -> Iterator[None]:
        """Suppresses a loss that is worth another attempt."""
        before, self.last_cause = self._remaining(), ""
        try:
            yield
            if self._remaining():
                raise WorkerLost("The workers ended with work left to do.")
        except NodeLost:
            self._without_progress *= self._remaining() == before
            say("A node left the cluster. Going on with what is left.")
        except WorkerLost as lost:
            self.last_cause = str(lost)
            self._without_progress = self._without_progress + 1 if self._remaining() == before else 0
            if self._without_progress >= MAX_ATTEMPTS_WITHOUT_PROGRESS:
                raise RaygleasonError(
                    f"Workers failed {self._without_progress} times with no progress. If they ran out of memory, "
                    f"lower cluster.cpus. Finished work is kept. The last cause:\n{lost}"
                ) from lost
            say("A worker was lost. Going on with what is left.")


@contextlib.contextmanager
def classified_errors(when: str = "on a worker") -> Iterator[None]:
    """Around our own code on a worker. What a retry may fix leaves as WorkerLost; anything else is final."""
    try:
        yield
    except (RaygleasonError, WorkerLost):
        raise
    except Exception as error:
        if isinstance(error, OSError | MemoryError) or "out of memory" in str(error):
            raise WorkerLost(f"{type(error).__name__}: {error}") from None
        raise RaygleasonError(
            f"A bug in raygleason showed {when}. Finished work is kept. Please report it with this trace:\n"
            f"{''.join(traceback.format_exception(error)).rstrip()}"
        ) from None
