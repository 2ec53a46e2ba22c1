"""Writing one analysis to a folder."""

from pathlib import Path

from acinus.analysis.result import Analysis, Picture, SlideFacts
from acinus.errors import SlideError
from acinus.export.formats import write_export
from acinus.export.overlay import draw_overlay
from acinus.files import replacing
from acinus.result_files import ALL_FILES, ANALYSIS_FILE, OVERLAY_FILE, REGIONS_FILE
from acinus.slides.slide import open_slide
from acinus.slides.tissue import read_overview


def write_outputs(analysis: Analysis, folder: str | Path) -> None:
    """Write `regions.geojson`, `overlay.jpg` and, last, `analysis.json`.

    A failed slide has only the last. An analysis loaded from a file reads its slide again.
    The exports of an earlier analysis in the folder are removed.
    """
    folder, facts = Path(folder), analysis.slide
    overlay = facts and draw_overlay(analysis, facts, _picture(analysis, facts))
    for name in ALL_FILES:  # so that a kill never leaves a mixture of two analyses
        (folder / name).unlink(missing_ok=True)
    if overlay:
        write_export(analysis, "qupath", folder / REGIONS_FILE)
        with replacing(folder / OVERLAY_FILE) as partial:
            overlay.save(partial, "JPEG", quality=90, subsampling=0)
    analysis.save(folder / ANALYSIS_FILE)


def _picture(analysis: Analysis, facts: SlideFacts) -> Picture:
    if analysis.picture:
        return analysis.picture
    with open_slide(analysis.path, facts.mpp) as slide:
        if (slide.width, slide.height) != (facts.width, facts.height):
            raise SlideError(f"{analysis.path} is no longer the slide that was analysed.")
        overview = read_overview(slide)
    return Picture(overview.pixels, overview.mpp)
