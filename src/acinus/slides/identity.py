"""Label and macro images. They can show a patient's name, so nothing that exports may use them."""

from pathlib import Path

import numpy as np
import openslide

from acinus.errors import SlideError
from acinus.slides.pixels import to_rgb
from acinus.slides.plain_image import refuse_if_too_large_to_decode
from acinus.units import Rgb


def identity_images(file: Path) -> dict[str, Rgb]:
    """The slide's `label` and `macro`, where it has them, for a reader to check whose it is."""
    try:
        with openslide.OpenSlide(file) as slide:
            stored = slide.associated_images
            names = sorted({"label", "macro"} & set(stored))
            for name in names:
                sides = (f"openslide.associated.{name}.{side}" for side in ("width", "height"))
                refuse_if_too_large_to_decode(*(int(slide.properties[side]) for side in sides))
            return {name: to_rgb(np.asarray(stored[name]), alpha=True) for name in names}
    except openslide.OpenSlideUnsupportedFormatError:
        return {}
    except openslide.OpenSlideError as error:
        raise SlideError(f"The slide's label cannot be read ({error}).") from error
