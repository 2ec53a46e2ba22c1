"""An annotation file as one area for each class."""

import json
from collections import Counter, defaultdict
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

import shapely
from shapely import Geometry

from acinus.clinical.class_map import IGNORE, SKIP, ClassMap
from acinus.clinical.patterns import CANCERS, CRIBRIFORM, names_cribriform
from acinus.errors import AnnotationError
from acinus.files import read_text
from acinus.slides.annotations.asap import read_asap
from acinus.slides.annotations.imagescope import read_imagescope
from acinus.slides.annotations.qupath import read_qupath
from acinus.slides.annotations.shapes import Drawing, Shape
from acinus.slides.failures import cause_of
from acinus.slides.xml_text import parse_xml
from acinus.wording import some

SUFFIXES = (".xml", ".geojson", ".json")
MAX_BYTES = 128 * 2**20
UNNAMED = "unnamed"
_XML_READERS = {"Annotations": read_imagescope, "ASAP_Annotations": read_asap}


@dataclass(frozen=True)
class Annotations:
    areas: dict[str, Geometry]
    """By class, in pixels of the finest level. No two overlap."""
    skipped: Counter[str]
    """Shapes that enclose no area, by kind."""
    mpp: float | None
    """The pixel size of the slide that was drawn on, where the file records it."""


def read_annotations(
    path: str | Path,
    class_map: Mapping[str, str] | None = None,
    origin: tuple[int, int] = (0, 0),
    *,
    cribriform: bool = False,
) -> Annotations:
    """Read ImageScope XML, ASAP XML or QuPath GeoJSON. `origin` is the slide's.

    What is named cribriform is pattern 4, unless `cribriform` asks for it as a class.
    """
    drawing, names = read_drawing(Path(path)), ClassMap(class_map)
    by_class, unknown = defaultdict(list), {}
    for shape in drawing.shapes:
        found = _class_of(shape, names)
        if found in (None, "gleason4") and any(map(names_cribriform, shape.names)):
            found = CRIBRIFORM if cribriform else "gleason4"
        if found:
            by_class[found].append(shape.area)
        else:
            first, *others = shape.names or [UNNAMED]
            unknown[first] = f"{first!r}" + f" (or {', '.join(map(repr, others))})" * bool(others)
    if unknown:
        listed = some(unknown.values())
        raise AnnotationError(
            f"{path} names no known class in {listed}: give each one with --map NAME=CLASS."
        )
    by_class.pop(SKIP, None)
    shift = (0, 0) if drawing.from_bounds else origin
    areas, taken = {}, shapely.Polygon()
    for name in sorted(by_class, key=_precedence):
        area = shapely.transform(shapely.union_all(by_class[name]), lambda xy: xy - shift)
        areas[name], taken = area.difference(taken), taken.union(area)
    return Annotations(areas, drawing.skipped, drawing.mpp)


def read_drawing(path: Path) -> Drawing:
    """The file's shapes as they were drawn. The format is told by the content."""
    try:
        if path.stat().st_size > MAX_BYTES:
            raise AnnotationError(f"{path} is over the limit of {MAX_BYTES // 2**20} MB.")
        text = read_text(path).strip()
        if text.startswith(("{", "[")):
            return read_qupath(json.loads(text))
        root = parse_xml(text)
        if root.tag not in _XML_READERS:
            raise AnnotationError(f"{path} is XML, but from neither ImageScope nor ASAP.")
        return _XML_READERS[root.tag](root)
    except AnnotationError:
        raise
    except OSError as error:
        raise AnnotationError(f"{path} cannot be read: {error.strerror}.") from error
    except RecursionError as error:
        raise AnnotationError(f"{path} is nested too deeply to be annotations.") from error
    except Exception as error:  # a file of another structure can make a reader raise anything
        raise AnnotationError(
            f"{path} is damaged, or is not from ImageScope, ASAP or QuPath ({cause_of(error)})."
        ) from error


def annotations_beside(slide: Path) -> list[Path]:
    """Files named as the slide is, with or without its extension."""
    suffixes = [*SUFFIXES, *map(str.upper, SUFFIXES)]
    named = (slide.with_name(stem + end) for stem in (slide.stem, slide.name) for end in suffixes)
    found: list[Path] = []
    for path in filter(Path.is_file, named):
        found += [] if any(map(path.samefile, found)) else [path]
    return found


def _class_of(shape: Shape, names: ClassMap) -> str | None:
    """Only the user's own map may overrule a more telling name, such as "PIN" in a benign layer."""
    first, *others = shape.names or [UNNAMED]
    return names.known(first) or next(filter(None, map(names.stated, others)), None)


def _precedence(name: str) -> tuple[int, str]:
    """Where areas overlap, what is to be ignored wins, then the higher pattern. Benign is last."""
    ranked = [IGNORE, CANCERS[0], CRIBRIFORM, *CANCERS[1:]]
    return (ranked.index(name) if name in ranked else len(ranked) + (name == "benign")), name
