"""The worst errors, as pictures."""

import base64
from collections import Counter
from contextlib import suppress
from dataclasses import dataclass
from pathlib import PurePosixPath

import numpy as np
import simplejpeg

from acinus.datasets.images import picture_of
from acinus.errors import SlideError
from acinus.evaluation.scored import Scored
from acinus.evaluation.titles import class_title
from acinus.slides.pixels import resize
from acinus.threads import in_order

MOST_SHOWN = 24
MOST_A_GROUP = 3
PICTURE_PX = 256


@dataclass(frozen=True)
class Mistake:
    name: str
    label: str
    prediction: str
    confidence: float | None
    centre: str | None
    picture: str | None
    """A data URL, where the file can be read."""


def worst_errors(scored: Scored) -> list[Mistake]:
    scale, found = scored.scale, scored.probabilities

    def mistake(row: int) -> Mistake:
        sample = scored.samples[row]
        name = PurePosixPath(sample.path.replace("\\", "/")).name
        picture = None
        with suppress(SlideError):
            own = scored.pictures.get(row)
            pixels = picture_of(sample, PICTURE_PX) if own is None else own
            shrink = max(1, max(pixels.shape[:2]) / PICTURE_PX) if own is None else 1
            pixels = resize(pixels, *(max(1, round(side / shrink)) for side in pixels.shape[1::-1]))
            jpeg = simplejpeg.encode_jpeg(np.ascontiguousarray(pixels), 82, colorsubsampling="420")
            picture = f"data:image/jpeg;base64,{base64.b64encode(jpeg).decode()}"
        return Mistake(
            name=name + (f" at {sample.square.x}, {sample.square.y}" if sample.square else ""),
            label=class_title(scale.classes[scored.truth[row]], scale),
            prediction=class_title(scale.classes[scored.called[row]], scale),
            confidence=None if found is None else float(found[row, scored.called[row]]),
            centre=sample.centre,
            picture=picture,
        )

    rows = worst_rows(scored) if scored.pixels is None else list(scored.pictures)[:MOST_SHOWN]
    return list(in_order(mistake, rows))


def worst_rows(scored: Scored) -> list[int]:
    """The surest errors of each kind in turn, the kinds furthest from the label first.

    One bad slide, or one kind of error, cannot fill the page.
    """
    truth, called = scored.truth, scored.called
    rows = np.flatnonzero(truth != called)
    if scored.probabilities is not None:
        rows = rows[np.argsort(scored.probabilities[rows, truth[rows]], kind="stable")]
    most = max(MOST_A_GROUP, -(-MOST_SHOWN // scored.group_count))
    groups: Counter[int] = Counter()
    kinds: Counter[tuple[int, int]] = Counter()
    ranked = []
    for row in rows.tolist():
        kind = int(truth[row]), int(called[row])
        if groups[scored.groups[row]] < most:
            distance = abs(kind[0] - kind[1]) * scored.scale.ordered
            ranked.append((kinds[kind], -distance, kind, row))
            groups[scored.groups[row]] += 1
            kinds[kind] += 1
    chosen = sorted(ranked)[:MOST_SHOWN]
    return [row for *_, row in sorted(chosen, key=lambda entry: (*entry[1:3], entry[0]))]
