"""The files that are written for each slide."""

ANALYSIS_FILE = "analysis.json"
OVERLAY_FILE = "overlay.jpg"
REGIONS_FILE = "regions.geojson"
OUTPUT_FILES = (ANALYSIS_FILE, OVERLAY_FILE, REGIONS_FILE)
