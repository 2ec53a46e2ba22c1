"""Named errors. Each message is written for the user and names its cause."""


class AcinusError(Exception):
    """Something the user can put right; shown without a traceback."""


class UsageError(AcinusError):
    """The request itself is wrong, so nothing was attempted."""


class TableError(UsageError):
    """A table cannot be read, or one of its rows is wrong."""


class DataError(TableError):
    """A data set has faults. Each line of the message names one kind."""

    def __init__(self, *lines: str) -> None:
        super().__init__(*lines)
        self.lines = lines

    def __str__(self) -> str:
        return "\n".join(self.lines)


class ModelError(UsageError):
    """A model folder is missing, damaged, too new or unfit for the job."""


class LeakError(UsageError):
    """A split puts one patient or slide on two sides."""


class TrainingError(AcinusError):
    """Training cannot go on."""


class SlideError(AcinusError):
    """One slide or image cannot be used."""


class ScaleError(SlideError):
    """The pixel size is unknown, absurd or too coarse."""


class StainError(SlideError):
    """The slide is not brightfield H&E."""


class AnnotationError(SlideError):
    """A slide's annotations or mask cannot be read, or do not belong to it."""


class UnreadableError(SlideError):
    """Part of a slide cannot be decoded."""
