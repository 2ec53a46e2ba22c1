"""The names of the files that are written for a batch, and for each of its slides."""

from pathlib import Path

RESULTS_FILE, CASES_FILE = "results.csv", "cases.csv"
ANALYSIS_FILE, OVERLAY_FILE, REGIONS_FILE = "analysis.json", "overlay.jpg", "regions.geojson"
OUTPUT_FILES = (ANALYSIS_FILE, OVERLAY_FILE, REGIONS_FILE)
"""These are always written."""
EXPORT_FILES = {
    "qupath": REGIONS_FILE,
    "imagescope": "imagescope.xml",
    "asap": "asap.xml",
    "ome-tiff": "patterns.ome.tif",
    "dicom": "patterns.dcm",
}
ALL_FILES = tuple(dict.fromkeys([*OUTPUT_FILES, *EXPORT_FILES.values()]))


def is_result(path: Path) -> bool:
    """Results may lie among the slides, and some of them are images."""
    return path.name in ALL_FILES and path.with_name(REGIONS_FILE).exists()
