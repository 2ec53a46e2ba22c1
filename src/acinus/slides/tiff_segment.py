"""One stored tile or strip of a TIFF, decoded by tifffile, which pads those that are cut short."""

import math
from typing import Any

from numpy.typing import NDArray
from tifffile import COMPRESSION, FILLORDER, TIFF, TiffPage

_BYTE_STREAMS = {
    COMPRESSION[name]
    for name in ("NONE", "LZW", "ADOBE_DEFLATE", "DEFLATE", "PACKBITS", "LZMA", "ZSTD")
}


def decode_segment(page: TiffPage, data: bytes, index: int) -> NDArray[Any]:
    """Rows × columns × samples. Padding would pass for black in a slide, and unmarked in a mask."""
    pixels: NDArray[Any] = page.decode(data, index, jpegtables=page.jpegtables)[0][0]  # type: ignore[index]
    plain = page.compression in _BYTE_STREAMS and page.fillorder == FILLORDER.MSB2LSB
    if plain and (pixels[-1] == page.nodata).all():
        room = math.prod(page.chunks) * pixels.itemsize
        held = len(TIFF.DECOMPRESSORS[page.compression](data, out=room))
        if 8 * held < pixels.size * page.bitspersample:
            raise ValueError("a tile or strip is cut short")
    return pixels
