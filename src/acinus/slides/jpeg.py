"""Decoding a TIFF's JPEG tiles directly, at full or reduced scale."""

import simplejpeg

from acinus.units import Rgb

REDUCTIONS = (1, 2, 4, 8)
_START = b"\xff\xd8"
_ADOBE = b"\xff\xee\x00\x0eAdobe\x00\x64\x00\x00\x00\x00"
_COLOUR_MARKERS = (b"\xff\xe0", b"\xff\xee")


def stream_header(tables: bytes | None, *, ycbcr: bool) -> bytes:
    """What turns a stored tile into a whole JPEG: the shared tables, and the TIFF's colour space.

    Aperio stores RGB without saying so in the stream, which a decoder would take for YCbCr.
    """
    return _START + _ADOBE + bytes([ycbcr]) + _body(tables or b"")[:-2]


def decode_tile(header: bytes, data: bytes, largest: tuple[int, int], reduction: int) -> Rgb:
    """Raises ValueError on any damage, where a lenient decoder would fill in grey."""
    if not data.startswith(_START):
        raise ValueError("not JPEG data")
    stream = header + _body(data)
    height, width, *_ = simplejpeg.decode_jpeg_header(stream)
    if width > largest[0] or height > largest[1]:
        raise ValueError("larger than its tile")
    return simplejpeg.decode_jpeg(
        stream, min_height=-(-height // reduction), min_width=-(-width // reduction), strict=True
    )


def _body(stream: bytes) -> bytes:
    start = len(_START)
    while stream.startswith(_COLOUR_MARKERS, start):
        start += 2 + int.from_bytes(stream[start + 2 : start + 4])
    return stream[start:]
