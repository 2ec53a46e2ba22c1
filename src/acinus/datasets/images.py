"""A manifest's images, at the scale that a network wants."""

from collections import defaultdict
from collections.abc import Sequence
from contextlib import suppress

from acinus.datasets.manifest import Sample
from acinus.errors import ScaleError, SlideError
from acinus.slides.macenko import fit_macenko
from acinus.slides.pixels import resize
from acinus.slides.plain_image import read_image
from acinus.slides.scale import HOW_TO_STATE, upsampling
from acinus.units import Floats, Mpp, Rgb

STAIN_SAMPLE_TILES = 32


def load_sample(sample: Sample, wanted: Mpp) -> Rgb:
    if sample.mpp is None:
        raise ScaleError(f"The image has no pixel size: {HOW_TO_STATE}.")
    upsampling(sample.mpp, wanted)
    image = read_image(sample.file)
    height, width = (max(1, round(side * sample.mpp / wanted)) for side in image.shape[:2])
    return resize(image, width, height)


def fit_stains(samples: Sequence[Sample], wanted: Mpp) -> list[Floats]:
    """Each sample's Macenko matrix, fitted once a slide, or once an image without a slide id."""
    slides = defaultdict(list)
    for sample in samples:
        slides[sample.slide or sample.file].append(sample)
    matrices = {}
    for slide, members in slides.items():
        images = []
        for sample in members[:: -(-len(members) // STAIN_SAMPLE_TILES)]:
            with suppress(SlideError):  # reported when the image itself is used
                images.append(load_sample(sample, wanted)[::2, ::2])
        matrices[slide] = fit_macenko(images)
    return [matrices[sample.slide or sample.file] for sample in samples]
