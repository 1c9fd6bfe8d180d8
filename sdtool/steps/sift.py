"""Dense SIFT through OpenCV: the baseline for learned descriptors."""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from sdtool.core.arrays import Array, Shape
from sdtool.core.errors import SdtoolError
from sdtool.steps.base import Step, require, require_maps
from sdtool.steps.chain import Pool
from sdtool.steps.window import Window, extended

LENGTH = 128
ANGLES = 36
NORM = 512  # of OpenCV's descriptors
SIZES_PER_PATCH = 6  # OpenCV's four bins are each 1.5 keypoint sizes wide


def opencv() -> Any:
    try:
        import cv2
    except ImportError:
        raise SdtoolError("SIFT needs OpenCV: pip install opencv-python-headless") from None
    cv2.setNumThreads(0)
    return cv2


@dataclass(frozen=True, eq=False)
class Sift(Step):
    """Unit-length descriptors of the channels' mean, where filters of `size` would lie."""

    operation = "sift"
    kind = "maps"

    size: int
    stride: int
    border: str
    rotated: bool

    @cached_property
    def window(self) -> Window:
        return Window(self.size, self.stride, self.border)

    def output_shape(self, shape: Shape) -> Shape:
        require_maps(shape, "SIFT")
        require(
            4 <= self.size <= min(shape[:2]),
            f"SIFT patches of {self.size} do not fit images of {shape[0]}x{shape[1]}",
        )
        return self.window.count(shape[0]), self.window.count(shape[1]), LENGTH

    def signed(self, input_signed: bool) -> bool:
        return False

    def __call__(self, batch: Array) -> Array:
        cv2, shape = opencv(), self.output_shape(batch.shape[1:])
        # A quarter of a bin of smoothing. OpenCV's default suits its detector, and blurs too much.
        sift = cv2.SIFT_create(nOctaveLayers=1, sigma=math.hypot(0.5, self.size / 32))
        grey = extended(batch.mean(3, keepdims=True), *map(self.window.covered, batch.shape[1:3]))
        centres = np.mgrid[: shape[0], : shape[1]].reshape(2, -1).T * self.stride + self.size // 2
        out = np.empty((len(batch), *shape), np.float32)
        for image, descriptors in zip(grey, out, strict=True):
            angles = self._dominant_angles(image) if self.rotated else np.zeros(len(centres))
            points = [
                cv2.KeyPoint(x, y, self.size / SIZES_PER_PATCH, angle)
                for (y, x), angle in zip(centres.tolist(), angles.tolist(), strict=True)
            ]
            pixels = cv2.normalize(image, None, 0, 255, cv2.NORM_MINMAX, cv2.CV_8U)
            descriptors[:] = sift.compute(pixels, points)[1].reshape(shape) / NORM
        return out

    @cached_property
    def _gather(self) -> Pool:
        return Pool((self.size,) * 2, (self.stride,) * 2, "valid", sigma=self.size / 4)

    def _dominant_angles(self, image: Array) -> Array:
        """In degrees: the peak of each patch's smoothed histogram of gradient directions."""
        down, across = np.gradient(image[..., 0])
        bins = np.rint(np.arctan2(down, across) * ANGLES / (2 * np.pi)).astype(int) % ANGLES
        votes = np.zeros((1, *bins.shape, ANGLES), np.float32)
        np.put_along_axis(votes[0], bins[..., None], np.hypot(down, across)[..., None], 2)
        histograms = self._gather(votes).reshape(-1, ANGLES)
        for _ in range(2):
            histograms = np.roll(histograms, 1, 1) + 2 * histograms + np.roll(histograms, -1, 1)
        return histograms.argmax(1) * (360 / ANGLES)
