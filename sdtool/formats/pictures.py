"""Decoding picture files to `(H, W, C)` arrays, with every level and band that they have."""

import io
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple

import numpy as np
from PIL import Image, ImageOps

from sdtool.core.arrays import Array
from sdtool.core.errors import SdtoolError
from sdtool.formats import limits

SUFFIXES = (
    *(".jpg", ".jpeg", ".jpe", ".jfif", ".png", ".tif", ".tiff", ".bmp", ".gif", ".webp"),
    *(".ppm", ".pgm", ".pbm", ".pnm", ".jp2", ".avif", ".tga"),
)
UNREADABLE_SUFFIXES = (".heic", ".heif", ".dcm", ".czi", ".nd2", ".jxl", ".exr")
# Naming the decoders keeps a file from reaching one that starts another program, as EPS's does.
DECODERS = ("JPEG", "PNG", "BMP", "GIF", "WEBP", "PPM", "TIFF", "JPEG2000", "AVIF", "TGA")
TIFF_MAGIC = (b"II*\0", b"MM\0*", b"II+\0", b"MM\0+")
JPEG_MAGIC = b"\xff\xd8\xff"
ORIENTATION = 0x0112
GREY_MODES = ("1", "L", "LA", "La")
DEEP_MODES = {"I;16": "uint16", "I;16B": "uint16", "I;16L": "uint16", "I": "uint16", "F": "float32"}

Image.MAX_IMAGE_PIXELS = None  # `limits` has ours.
warnings.filterwarnings("ignore", module=r"PIL\.")


Shrink = Callable[[int, int], float]  # from a height and a width, by how much they will shrink


class Header(NamedTuple):
    height: int
    width: int
    channels: int
    dtype: str


@contextmanager
def _naming(name: str) -> Iterator[None]:
    try:
        yield
    except SdtoolError as error:
        raise SdtoolError(f"{name} is refused: {error}") from None
    except Image.UnidentifiedImageError:
        raise SdtoolError(f"cannot read {name}: it is not a picture") from None
    except Exception as error:  # The decoders raise every kind of error on damaged files.
        raise SdtoolError(f"cannot read {name}: {error}") from None


def read_header(data: bytes, name: str) -> Header:
    """What `decode` would return, found without decoding where that is possible."""
    with _naming(name):
        if data[:4] in TIFF_MAGIC or _is_deep_png(data):
            return _decode(data, None, False)[1]
        return _header(_open(data), data)


def decode(
    data: bytes, name: str, shrink: Shrink | None = None, grey: bool = False
) -> tuple[Array, Header]:
    """The pixels, upright and with alpha laid over white, and what the file holds.

    A JPEG that will be shrunk, or made grey, is decoded only as finely as that needs.
    """
    with _naming(name):
        return _decode(data, shrink, grey)


def _decode(data: bytes, shrink: Shrink | None, grey: bool) -> tuple[Array, Header]:
    if data[:4] in TIFF_MAGIC or _is_deep_png(data):
        pixels = _decode_tiff(data) if data[:4] in TIFF_MAGIC else _decode_deep_png(data)
        height, width, channels = pixels.shape
        return pixels, Header(height, width, channels, pixels.dtype.name)
    image = _open(data)
    header = _header(image, data)
    if shrink and (factor := shrink(header.height, header.width)) >= 2:
        wanted = max(1, int(image.width / factor)), max(1, int(image.height / factor))
        image.draft("L" if grey and image.mode == "RGB" else None, wanted)
    return _from_pillow(image), header


def _header(image: Image.Image, data: bytes) -> Header:
    # Asking a PNG for its EXIF would decode it.
    exif: Any = image.getexif() if image.format != "PNG" or b"eXIf" in data else {}
    height, width = image.size if exif.get(ORIENTATION, 1) in range(5, 9) else image.size[::-1]
    grey = image.mode in DEEP_MODES or _is_grey(image)
    return Header(height, width, 1 if grey else 3, DEEP_MODES.get(image.mode, "uint8"))


def _decode_deep_png(data: bytes) -> Array:
    """Pillow would keep 8 of the 16 bits."""
    import imagecodecs

    image = _open(data)
    pixels = np.atleast_3d(imagecodecs.png_decode(data))
    pixels = _over_white(pixels) if pixels.shape[2] in (2, 4) else pixels
    return _upright(pixels, image.getexif().get(ORIENTATION, 1))


def _check_size(height: int, width: int, size: int) -> None:
    if height * width > limits.MOST_PIXELS or size > limits.MOST_ROW_BYTES:
        raise SdtoolError(f"{height}x{width} is over the limit of 16384x16384 pixels or 2G")


def _open(data: bytes) -> Image.Image:
    Image.preinit()
    try:
        image = Image.open(io.BytesIO(data), formats=DECODERS[:2])
    except Image.UnidentifiedImageError:
        Image.init()
        image = Image.open(io.BytesIO(data), formats=[f for f in DECODERS if f in Image.OPEN])
    _check_size(image.height, image.width, 0)
    return image


def _is_deep_png(data: bytes) -> bool:
    return data.startswith(b"\x89PNG") and data[24:25] == b"\x10"


def _is_grey(image: Image.Image) -> bool:
    if image.mode in ("P", "PA"):
        colours = np.array(image.getpalette() or [0] * 3).reshape(-1, 3)
        return bool((colours == colours[:, :1]).all())
    return image.mode in GREY_MODES


def _from_pillow(image: Image.Image) -> Array:
    ImageOps.exif_transpose(image, in_place=True)
    if image.mode in DEEP_MODES:
        return np.asarray(image).astype(DEEP_MODES[image.mode])[..., None]
    mode = ("L" if _is_grey(image) else "RGB") + ("A" if image.has_transparency_data else "")
    pixels = np.atleast_3d(np.asarray(image if image.mode == mode else image.convert(mode)))
    return _over_white(pixels) if mode.endswith("A") else pixels


def _over_white(pixels: Array, premultiplied: bool = False) -> Array:
    white = np.iinfo(pixels.dtype).max
    alpha = pixels[..., -1:] / np.float32(white)
    blended = pixels[..., :-1] * (1 if premultiplied else alpha) + white * (1 - alpha)
    return np.rint(np.minimum(blended, white)).astype(pixels.dtype)


def _upright(pixels: Array, orientation: int) -> Array:
    if orientation in (5, 6, 7, 8):
        pixels = pixels.swapaxes(0, 1)
    return pixels[
        :: -1 if orientation in (3, 4, 7, 8) else 1, :: -1 if orientation in (2, 3, 6, 7) else 1
    ]


def _decode_tiff(data: bytes) -> Array:
    """Samples and pages all become channels."""
    import logging

    import tifffile

    logging.getLogger("tifffile").setLevel(logging.CRITICAL)
    colours = tifffile.PHOTOMETRIC
    with tifffile.TiffFile(io.BytesIO(data)) as file:
        series = file.series[0]
        page: Any = series.keyframe
        _check_size(page.imagelength, page.imagewidth, series.nbytes)
        if page.photometric in (colours.PALETTE, colours.SEPARATED) or page.bitspersample == 1:
            return _from_pillow(_open(data))
        # Writers that add pages one by one leave each in a series of its own.
        alike = [s for s in file.series if (s.shape, s.dtype) == (series.shape, series.dtype)]
        _check_size(page.imagelength, page.imagewidth, series.nbytes * len(alike))
        place = series.axes.index("Y"), series.axes.index("X")
        stacks = [np.moveaxis(s.asarray(maxworkers=1), place, (0, 1)) for s in alike]
        pixels = np.concatenate([stack.reshape(*stack.shape[:2], -1) for stack in stacks], 2)
        orientation = page.tags.valueof(ORIENTATION, 1)
    if pixels.dtype.kind not in "uif":
        raise SdtoolError(f"its values are {pixels.dtype}, not real numbers")
    if page.photometric == colours.MINISWHITE and pixels.dtype.kind == "u":
        pixels = (2**page.bitspersample - 1 - pixels).astype(pixels.dtype)
    if _has_alpha(page, pixels):
        pixels = _over_white(pixels, page.extrasamples[0] == tifffile.EXTRASAMPLE.ASSOCALPHA)
    return _upright(pixels, orientation)


def _has_alpha(page: Any, pixels: Array) -> bool:
    """Writers call any fourth band alpha. A real one is mostly opaque or clear, not all clear."""
    marked = len(page.extrasamples) == 1 and page.extrasamples[0] and pixels.shape[2] in (2, 4)
    if not marked or pixels.dtype.kind != "u":
        return False
    opaque = pixels[..., -1] == np.iinfo(pixels.dtype).max
    return bool(opaque.any() and (opaque | (pixels[..., -1] == 0)).mean() > 0.5)
