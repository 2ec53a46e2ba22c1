"""What surrounds an overlay: its headline, legend, scale bar and reasons for review.

The slide's name is left off, since file names often identify the patient.
"""

import textwrap
from functools import cache

import numpy as np
from PIL import Image, ImageDraw, ImageFont

from acinus.analysis.result import Analysis, Status
from acinus.clinical.findings import Finding
from acinus.clinical.gleason import groups_in_words
from acinus.export.style import STYLES
from acinus.units import Mask, Rgb

INK = (25, 25, 30)
MIN_WIDTH_PX = 1200
_PAD, _LINE = 24, 30
_BARS_MM = (0.01, 0.02, 0.05, 0.1, 0.2, 0.5, 1, 2, 5, 10, 20)


@cache
def font(size: int) -> ImageFont.FreeTypeFont | ImageFont.ImageFont:
    return ImageFont.load_default(size)


def hatch(pixels: Rgb, where: Mask) -> None:
    rows, columns = np.nonzero(where)
    pixels[rows, columns] = pixels[rows, columns] // 2 + 100
    striped = (rows + columns) % 12 < 3
    pixels[rows[striped], columns[striped]] = STYLES["blur"].colour


def ring(draw: ImageDraw.ImageDraw, x: float, y: float, radius: float) -> None:
    draw.circle((x, y), radius + 2, outline="white", width=6)
    draw.circle((x, y), radius, outline=STYLES["spot"].colour, width=2)


def headline(analysis: Analysis) -> str:
    tumour = analysis.tumour
    if tumour:
        return (
            f"Gleason {tumour.gleason_score}, grade group {tumour.grade_group}; "
            f"{tumour.summed_mm:.1f} mm of tumour in {analysis.tissue_mm:.1f} mm"
        )
    if group := analysis.grade_group:
        return f"grade group {group}; tumour not outlined in {analysis.tissue_mm:.1f} mm of tissue"
    if analysis.status == Status.GRADED:
        return f"benign; {analysis.tissue_mm:.1f} mm of tissue"
    return analysis.status.replace("_", " ")


def with_captions(picture: Image.Image, analysis: Analysis, mpp: float) -> Image.Image:
    width = max(MIN_WIDTH_PX, picture.width)
    review = textwrap.wrap(f"Review: {analysis.message}", width // 11) if analysis.message else []
    review[:0] = _other_parts(analysis)
    top = _PAD + 78
    below = top + picture.height + _PAD
    page = Image.new("RGB", (width, below + 2 * _PAD + _LINE * (1 + len(review))), "white")
    page.paste(picture, ((width - picture.width) // 2, top))
    draw = ImageDraw.Draw(page)
    draw.text((_PAD, _PAD - 6), f"Suggestion: {headline(analysis)}", INK, font(32))
    model = analysis.model.name + " (SYNTHETIC)" * analysis.model.synthetic
    notice = f"Model: {model}. Research software, not a diagnosis: a pathologist decides."
    draw.text((_PAD, _PAD + 38), notice, (90, 90, 95), font(20))
    for y in (top - 1, top + picture.height):
        draw.line((0, y, width, y), (200, 200, 200))
    _legend(page, draw, below, analysis)
    bar_mm = max((mm for mm in _BARS_MM if 1000 * mm / mpp <= 220), default=_BARS_MM[0])
    left = width - _PAD - round(1000 * bar_mm / mpp)
    draw.rectangle((left, below + 9, width - _PAD - 1, below + 15), INK)
    draw.text((left - 10, below + 12), f"{bar_mm:g} mm", INK, font(20), "rm")
    for index, line in enumerate(review, 1):
        # The built-in font has neither of these signs.
        plain = line.replace("mm²", "sq mm").replace("µm", "um")
        draw.text((_PAD, below + 14 + index * _LINE), plain, INK, font(20))
    return page


def _other_parts(analysis: Analysis) -> list[str]:
    said = []
    if (group := analysis.grader_group) is not None:
        said.append(f"Slide-level grader: {groups_in_words(group, group)}.")
    if analysis.cribriform != Finding.NOT_ASSESSED:
        area = f", {analysis.cribriform_mm2:.2f} mm²" if analysis.cribriform_mm2 else ""
        said.append(f"Cribriform: {analysis.cribriform}{area}.")
    return [" ".join(said)] if said else []


def _legend(page: Image.Image, draw: ImageDraw.ImageDraw, top: int, analysis: Analysis) -> None:
    left = _PAD
    mapped = ["gleason3", "gleason4", "gleason5", "spot"] * analysis.patterns_assessed
    for kind in (*mapped, *["cribriform"] * bool(analysis.cribriform_foci), "blur"):
        name = STYLES[kind].short_name
        if kind == "spot":
            ring(draw, left + 12, top + 12, 11)
        elif kind == "blur":
            swatch = np.full((25, 25, 3), 255, np.uint8)
            hatch(swatch, np.ones((25, 25), bool))
            page.paste(Image.fromarray(swatch), (left, top))
        elif kind == "cribriform":
            draw.rectangle((left, top, left + 24, top + 24), None, STYLES[kind].colour, 4)
        else:
            draw.rectangle((left, top, left + 24, top + 24), STYLES[kind].colour)
        draw.text((left + 33, top + 12), name, INK, font(20), "lm")
        left += 33 + round(font(20).getlength(name)) + 26
