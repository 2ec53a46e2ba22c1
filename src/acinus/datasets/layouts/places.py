"""Finding a data set's files, whatever letter case an archive gave their names."""

from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from acinus.slides.discover import SLIDE_SUFFIXES


def child(folder: Path, *names: str) -> Path:
    """The path as it is on disk, or as it is given here if there is none."""
    for name in names:
        if not (folder / name).exists():
            matches = (p.name for p in entries(folder) if p.name.casefold() == name.casefold())
            name = next(matches, name)
        folder /= name
    return folder


def entries(folder: Path) -> list[Path]:
    """In name order, without what archivers and file managers leave behind."""
    with suppress(FileNotFoundError, NotADirectoryError):
        return sorted(path for path in folder.iterdir() if not is_litter(path))
    return []


def is_litter(path: Path) -> bool:
    return path.name.startswith(".") or path.name in ("__MACOSX", "@eaDir")


def files_under(folder: Path, above: tuple[Path, ...] = ()) -> Iterator[Path]:
    above += (folder.resolve(),)
    for path in entries(folder):
        if not path.is_dir():
            yield path
        # Links may lead in a circle.
        elif not any(own.is_relative_to(path.resolve()) for own in above):
            yield from files_under(path, above)


def images_under(folder: Path) -> list[Path]:
    return [path for path in files_under(folder) if path.suffix.lower() in SLIDE_SUFFIXES]


def images_by_stem(folder: Path) -> dict[str, list[Path]]:
    found = defaultdict(list)
    for path in images_under(folder):
        found[path.stem].append(path)
    return dict(found)


def relative(file: Path, folder: Path) -> str:
    return file.relative_to(folder).as_posix()
