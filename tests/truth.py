"""Analyses made from the true pattern map, to test measurement apart from any network."""

from dataclasses import replace
from xml.etree import ElementTree

import cv2
import numpy as np

from acinus.analysis.analyse import assess
from acinus.analysis.pattern_map import PatternMap
from acinus.datasets.phantom.geometry import GROWTHS, PATTERN_OF
from acinus.models.folder import load_model
from acinus.models.patterns_part import MinimumFocus
from acinus.slides.slide import open_slide
from acinus.slides.tissue import find_tissue

CELL_UM = 8


def with_rule(**rule):
    """The phantom model under another minimum focus."""
    model = load_model("phantom")
    part = model.patterns.model_copy(update={"minimum_focus": MinimumFocus(**rule)})
    return replace(model, card=model.card.model_copy(update={"patterns": part}))


def assess_true_map(path, channels):
    """`channels` holds -1 outside the tissue, 0 for benign, and 1 to 3 for patterns 3 to 5."""
    probabilities = (channels[..., None] == np.arange(4)).astype(np.float32)
    with open_slide(path) as slide:
        return assess(slide, find_tissue(slide), PatternMap(probabilities, CELL_UM), with_rule())


def phantom_channels(phantom):
    channel_of = [-1, *(max(0, PATTERN_OF[growth] - 2) for growth in GROWTHS)]
    return np.array(channel_of)[phantom.truth(CELL_UM)]


def mosaic_channels(path):
    with open_slide(path) as slide:
        scale = slide.mpp / CELL_UM
        channels = np.zeros((int(slide.height * scale) + 1, int(slide.width * scale) + 1), np.uint8)
    for layer in ElementTree.parse(path.with_suffix(".xml")).iter("Annotation"):
        for region in layer.iter("Region"):
            ring = np.array([(float(v.get("X")), float(v.get("Y"))) for v in region.iter("Vertex")])
            points = np.rint((ring * scale - 0.5) * 16).astype(np.int32)
            cv2.fillPoly(channels, [points], int(layer.get("Id")) - 2, shift=4)
    return channels
