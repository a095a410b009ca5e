"""The failures that a user is told about in words, without a traceback."""


class RaygleasonError(Exception):
    """The work could not be finished. The message names the cause and the remedy."""


class InputError(RaygleasonError):
    """A wrong call, or input that cannot be used."""


class SlideError(InputError):
    """One slide cannot be used. The others go on."""

    status = "failed"


class SlideSkipped(SlideError):
    """A file that was never meant for grading, such as an annotation mask."""

    status = "skipped"
