"""The one size, channel layout and type of a store's images, and how others are brought to it."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from PIL import Image

from sdtool.core.arrays import Array, describe_shape, floats, join
from sdtool.core.errors import SdtoolError
from sdtool.formats import limits
from sdtool.formats.pictures import Header

LUMA = floats([0.299, 0.587, 0.114])


@dataclass(frozen=True)
class Layout:
    height: int
    width: int
    channels: int
    dtype: str
    gray: bool = False  # colour may be dropped
    fit: str | None = None  # pad, crop or stretch; None if other sizes are an error

    @property
    def shape(self) -> tuple[int, int, int]:
        return self.height, self.width, self.channels

    def mismatch(self, header: Header) -> tuple[str, str, str] | None:
        """What such a picture is, what the layout is, and the cure; or None if it can conform."""
        if header.dtype != self.dtype and not _same_scale(header.dtype, self.dtype):
            return header.dtype, self.dtype, "save them all at one bit depth"
        convertible = self.gray or (header.channels, self.channels) == (1, 3)
        if header.channels != self.channels and not convertible:
            return f"{header.channels}-channel", f"{self.channels}-channel", "pass --gray"
        if header[:2] != self.shape[:2] and not self.fit:
            return describe_shape(header[:2]), describe_shape(self.shape[:2]), "pass --size"
        return None

    def shrink(self, height: int, width: int) -> float:
        """By how much such a picture is scaled down, at the least."""
        ratios = height / self.height, width / self.width
        return max(ratios) if self.fit == "pad" else min(ratios)

    def conform(self, batch: Array, original: tuple[int, int] | None = None) -> Array:
        """`(N, H, W, C)` in this layout. `original` is their size before a coarse decoding."""
        if self.channels == 1 and batch.shape[3] > 1:
            weights = LUMA if batch.shape[3] == 3 else np.full(batch.shape[3], 1 / batch.shape[3])
            batch = self._cast(np.einsum("...c,c->...", batch, weights))[..., None]
        if (original or batch.shape[1:3]) != self.shape[:2]:
            batch = join(
                [self._resize(image, original or image.shape[:2])[None] for image in batch]
            )
        return self._cast(batch if batch.shape[3] == self.channels else batch.repeat(3, 3))

    def _cast(self, values: Array) -> Array:
        rounds = np.dtype(self.dtype).kind != "f" and values.dtype.kind == "f"
        return (np.rint(values) if rounds else values).astype(self.dtype, copy=False)

    def _resize(self, image: Array, original: tuple[int, int]) -> Array:
        height, width, shrink = self.height, self.width, self.shrink(*original)
        tall, wide = map(float, original)  # the part that is shown
        if self.fit == "pad":
            height, width = max(1, round(tall / shrink)), max(1, round(wide / shrink))
        elif self.fit == "crop":
            tall, wide = min(tall, height * shrink), min(wide, width * shrink)
        # A coarsely decoded picture ends in part of a pixel.
        coarse = round(max(original) / max(image.shape[:2]))
        top, left = (original[0] - tall) / 2 / coarse, (original[1] - wide) / 2 / coarse
        bottom = min(top + tall / coarse, image.shape[0])
        right = min(left + wide / coarse, image.shape[1])

        def resized(plane: Array) -> Array:
            box = (left, top, right, bottom)
            picture = Image.fromarray(plane).resize((width, height), Image.Resampling.BILINEAR, box)
            return np.atleast_3d(np.asarray(picture))

        if image.dtype == np.uint8 and image.shape[2] in (1, 3):
            small = resized(image if image.shape[2] == 3 else image[..., 0])
        else:
            planes = np.moveaxis(image, 2, 0)
            small = self._cast(np.concatenate([resized(floats(p)) for p in planes], 2))
        if small.shape[:2] == self.shape[:2]:
            return small
        # The mean colour makes a fainter false edge than black would.
        canvas = np.empty((self.height, self.width, small.shape[2]), small.dtype)
        canvas[0] = self._cast(small.mean(0).mean(0))
        canvas[1:] = canvas[0]
        top, left = (self.height - height) // 2, (self.width - width) // 2
        canvas[top : top + height, left : left + width] = small
        return canvas


def _same_scale(first: str, second: str) -> bool:
    """Floats of any width are on one scale, and so are numpy's default integers."""
    return {first, second} <= {"float16", "float32", "float64"} or {first, second} <= {
        "int32",
        "int64",
    }


def choose_layout(
    headers: Sequence[Header],
    gray: bool,
    size: tuple[int, int] | None,
    max_size: int | None,
    fit: str | None,
) -> Layout:
    """The layout that the options ask for, and that otherwise keeps the first picture whole."""
    first, channels = headers[0], {header.channels for header in headers}
    if max_size and not size:
        sides = np.array([header[:2] for header in headers])
        typical = np.median(sides, 0)
        typical *= min(1, max_size / typical.max())
        size = max(1, round(typical[0])), max(1, round(typical[1]))
    kept = 3 if first.channels == 1 and 3 in channels else first.channels
    fit = fit or ("pad" if size else None)
    layout = Layout(*(size or first[:2]), 1 if gray else kept, first.dtype, gray, fit)
    if layout.height * layout.width > limits.MOST_PIXELS:
        raise SdtoolError(
            f"{describe_shape(layout.shape[:2])} is over the limit of 16384x16384 pixels"
        )
    return layout
