"""A slide's files: telling that they are the same, and that they lie where they may."""

import hashlib
import os
from collections.abc import Sequence
from pathlib import Path

from acinus.datasets.contents import file_digest
from acinus.errors import SlideError
from acinus.slides.discover import SlideFiles, slides_named


def files_of(file: Path) -> SlideFiles:
    return next(slides_named([file]))


def by_size(slide: SlideFiles) -> list[Path]:
    return sorted(slide.files, key=lambda file: (file.stat().st_size, file.name))


def digest_of(slide: SlideFiles) -> str:
    """Quick for any size: it samples each file."""
    for file in slide.files:
        if file.exists() and not file.is_file():
            raise SlideError("It is not a file that can be read.")
    return hashlib.sha256(" ".join(sorted(map(file_digest, slide.files))).encode()).hexdigest()[:32]


def check_unchanged(file: Path, digest: str) -> None:
    """Another scan under the same name must not be shown as this patient's."""
    try:
        same = digest_of(files_of(file)) == digest
    except OSError as error:
        raise SlideError(
            f"The slide's file cannot be read ({error.strerror}). If it was moved, import it "
            "again from its new place under the same name, and it returns to this case."
        ) from error
    if not same:
        raise SlideError(
            "The file has changed since it was imported. If it was mended, import it again. If the "
            "original lies elsewhere now, import it from there, and it returns to this case."
        )


def is_within(path: Path, roots: Sequence[Path]) -> bool:
    """Links are followed."""
    try:
        return any(map(Path(os.path.realpath(path)).is_relative_to, roots))
    except ValueError:
        return False


def check_within(slide: SlideFiles, roots: Sequence[Path]) -> None:
    if not all(is_within(file, roots) for file in slide.files):
        raise SlideError("It leads to a file outside the permitted folders.")
