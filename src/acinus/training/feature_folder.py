"""A folder of feature files: which file is whose, what can be reused, and its table."""

import hashlib
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from acinus.datasets.bag_tables import place_of
from acinus.datasets.feature_files import FeatureFile, describe
from acinus.datasets.layouts.table import check_own_manifest, read_user_table, write_manifest
from acinus.datasets.manifest import BAG_TABLE, Sample
from acinus.datasets.whole_slides import WholeSlide
from acinus.errors import SlideError, UsageError
from acinus.files import printable
from acinus.models.features import Embedding, mismatch
from acinus.slides.discover import slides_named
from acinus.slides.failures import named_failures

MAX_NAME_BYTES = 150


class FeatureFolder:
    def __init__(self, folder: Path) -> None:
        for file in filter(Path.is_file, (folder, *folder.parents)):
            raise UsageError(f"{file} is a file, and --out must be a folder.")
        check_own_manifest(folder / BAG_TABLE)
        self._folder, self._taken = folder, {path.name.casefold() for path in folder.glob("*.h5")}
        self._files: list[FeatureFile] = []
        for path in sorted(folder.glob("*.h5")):
            with suppress(SlideError):  # not known to be ours, so it is left alone
                self._files.append(describe(path))
        self._by_place = {own.origin.place: own for own in self._files if own.origin}
        self._by_content = {(o.name, o.digest): own for own in self._files if (o := own.origin)}

    @property
    def embedding(self) -> Embedding | None:
        return next((own.kind for own in self._files if isinstance(own.kind, Embedding)), None)

    def check_holds_only(self, embedding: Embedding) -> None:
        for file in self._files:
            if file.kind and (cause := mismatch(file.kind, embedding)):
                raise UsageError(
                    f"{self._folder} holds other features ({cause}): restore the settings to "
                    "resume, or choose another --out."
                )

    def earlier(self, slide: Sample, digest: str | None) -> FeatureFile | None:
        """The file of this slide, though it may have changed or moved since."""
        return self._by_place.get(place_of(slide.file)) or self._by_content.get(
            (name_of(slide), digest or "")
        )

    def new_path(self, slide: Sample) -> Path:
        """Named after the slide. A namesake's also gets a hash of its place."""
        stem = name_of(slide).encode()[:MAX_NAME_BYTES].decode(errors="ignore").lstrip(".")
        name = f"{stem}.h5"
        if not stem or name.casefold() in self._taken:
            name = f"{stem}-{place_of(slide.file)}.h5"
        self._taken.add(name.casefold())
        return self._folder / name

    def write_table(self, samples: Iterable[Sample]) -> None:
        """Rows of earlier batches stay, unless this one has their slides or their files."""
        table, samples = self._folder / BAG_TABLE, list(samples)
        places = {path.resolve() for s in samples for path in (s.file, s.features) if path}
        earlier = read_user_table(table).samples if table.exists() else ()
        kept = [
            s for s in earlier if places.isdisjoint(p.resolve() for p in (s.file, s.features) if p)
        ]
        write_manifest(table, (replace(s, annotations=None, mask=None) for s in (*kept, *samples)))


def name_of(slide: Sample) -> str:
    """A stitched slide has no extension to lose."""
    file = slide.file
    return printable(file.name if slide.path == slide.slide and not file.exists() else file.stem)


def stamp_of(slide: WholeSlide, digest: str) -> str:
    """All that decides a slide's features, beside the embedding."""
    files = slide.tiles or next(slides_named([slide.sample.file])).files
    with named_failures("file"):
        stats = sorted((f.name, f.stat().st_size, f.stat().st_mtime_ns // 10**9) for f in files)
    return hashlib.sha256(ascii((digest, slide.sample.mpp, stats)).encode()).hexdigest()[:24]
