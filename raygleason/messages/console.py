"""What the user sees while work goes on. It all goes to standard error, as plain lines where there is no terminal."""

import contextlib
import time
from collections.abc import Callable, Iterable, Iterator

from rich.console import Console
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn, TimeElapsedColumn, TimeRemainingColumn

LOG_SECONDS = 20
LISTED = 10

# Slide names are the user's text, never markup.
console = Console(stderr=True, markup=False, emoji=False, highlight=False, soft_wrap=True)


def say(message: str) -> None:
    console.print(printable(message))


def printable(text: str) -> str:
    """A file's name could otherwise send commands to the terminal."""
    return "".join(letter if letter.isprintable() or letter == "\n" else repr(letter)[1:-1] for letter in text)


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def some(names: Iterable[str]) -> str:
    names = list(names)
    return ", ".join(names[:LISTED]) + (f" and {len(names) - LISTED:,} more" if len(names) > LISTED else "")


@contextlib.contextmanager
def progress(stage: str, total: int) -> Iterator[Callable[[int], None]]:
    """Gives a function to call with the number done so far."""
    if console.is_terminal or console.is_jupyter:
        columns = TextColumn(f"{stage:<18}"), BarColumn(), MofNCompleteColumn()
        with Progress(*columns, TimeElapsedColumn(), TimeRemainingColumn(), console=console) as bar:
            task = bar.add_task(stage, total=total)
            yield lambda done: bar.update(task, completed=done)
        return

    started = logged = time.monotonic()
    last = 0

    def log(done: int) -> None:
        nonlocal logged, last
        if done != last and (done == total or time.monotonic() - logged > LOG_SECONDS):
            logged, last = time.monotonic(), done
            say(f"{stage}: {done}/{total} after {logged - started:.0f} s")

    say(f"{stage}: 0/{total}")
    yield log
