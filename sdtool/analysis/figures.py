"""The pieces that pictures are made of."""

import math
import warnings
from collections.abc import Sequence
from pathlib import Path
from typing import IO

import matplotlib as mpl
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import LogFormatter

from sdtool.core.arrays import Array
from sdtool.core.errors import UsageError
from sdtool.core.text import printable

FORMATS = ("png", "svg", "pdf", "jpg", "jpeg")
MOST_SIDE = 256  # pixels of one tile

# A name with dollar signs is text, and the same store gives the same file.
mpl.rcParams.update({"text.parse_math": False, "svg.hashsalt": "sdtool", "font.size": 9})


def picture_format(path: Path) -> str:
    if (suffix := path.suffix[1:].lower()) not in FORMATS:
        raise UsageError(f"{path} should end in .png, .svg, .pdf or .jpg")
    return suffix


def new_figure(width: float, height: float) -> Figure:
    return Figure((width, height), dpi=120, layout="constrained")


def save_figure(figure: Figure, file: IO[bytes], form: str) -> None:
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph|constrained_layout")
        figure.savefig(file, format=form)


def log_scale(axes: Axes, name: str) -> None:
    """With plain numbers, because matplotlib's own need the math text that is turned off here."""
    axes.set(**{f"{name}scale": "log"})
    axis = axes.xaxis if name == "x" else axes.yaxis
    axis.set_major_formatter("{x:,g}")
    axis.set_minor_formatter(LogFormatter())


def label(text: str, most: int = 28) -> str:
    text = printable(text)
    return text if len(text) <= most else "…" + text[1 - most :]


def displayable(image: Array, signed: bool = False, like: Array | None = None) -> Array:
    """`(H, W, 3)` in [0, 1], scaled as `like` would be. If `signed`, zero is mid-grey."""
    step = math.ceil(max(image.shape[:2]) / MOST_SIDE)
    like = image if like is None else like
    if signed:
        low, high = -np.abs(like).max(), np.abs(like).max()
    else:
        low, high = (0, 255) if like.dtype == np.uint8 else (like.min(), like.max())
    image = image[::step, ::step].astype(np.float32)
    if image.shape[2] != 3:  # Of many channels, show the strongest.
        image = np.repeat(image[..., [np.square(image).sum((0, 1)).argmax()]], 3, 2)
    return np.clip((image - low) / max(float(high) - float(low), 1e-30), 0, 1)


def mosaic(tiles: Sequence[Array], columns: int | None = None) -> Figure:
    """Displayable tiles of one size, side by side, enlarged by a whole factor."""
    columns = columns or math.ceil(math.sqrt(len(tiles)))
    lines, (height, width) = math.ceil(len(tiles) / columns), np.add(tiles[0].shape[:2], 1)
    canvas = np.ones((lines * height + 1, columns * width + 1, 3), np.float32)
    for place, tile in enumerate(tiles):
        top, left = np.multiply(divmod(place, columns), (height, width)) + 1
        canvas[top : top + height - 1, left : left + width - 1] = tile
    zoom = max(1, 800 // max(canvas.shape))
    figure = Figure(np.multiply(canvas.shape[1::-1], zoom / 128).tolist(), dpi=128)
    axes = figure.add_axes((0, 0, 1, 1))
    axes.imshow(canvas, interpolation="none", aspect="auto")
    axes.set_axis_off()
    return figure


def captioned(
    tiles: Sequence[Array], captions: Sequence[str], columns: int | None = None
) -> Figure:
    columns = columns or min(len(tiles), 8)
    lines = math.ceil(len(tiles) / columns)
    figure = Figure((1.4 * columns, 1.8 * lines), dpi=120)
    for place, (tile, caption) in enumerate(zip(tiles, captions, strict=True)):
        line, column = divmod(place, columns)
        box = ((column + 0.04) / columns, 1 - (line + 0.98) / lines, 0.92 / columns, 0.72 / lines)
        axes = figure.add_axes(box)
        axes.imshow(tile, interpolation="nearest")
        axes.set_title(caption, fontsize=6.5, pad=2)
        axes.set_axis_off()
    return figure
