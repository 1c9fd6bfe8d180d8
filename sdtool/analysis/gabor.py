"""Gabor functions fitted to filters, and how smoothly a topographic map orders them."""

from typing import Any

import numpy as np
from matplotlib.figure import Figure
from scipy.optimize import least_squares

from sdtool.analysis.figures import new_figure
from sdtool.core.arrays import Array
from sdtool.core.errors import SdtoolError
from sdtool.core.workers import Workers
from sdtool.pipeline.store import FilterStore
from sdtool.steps.topography import Topography

GOOD_FIT = 0.5  # of a filter's variance


def fit_gabor(plane: Array) -> dict[str, float]:
    """The centre in pixels, the wave's direction in degrees, and its cycles per pixel."""
    plane = plane.astype(float) / max(float(np.linalg.norm(plane)), 1e-30)
    y, x = np.mgrid[: plane.shape[0], : plane.shape[1]].reshape(2, -1)
    target, side = plane.ravel(), max(plane.shape)

    def error(parameters: Array) -> Array:
        top, left, angle, frequency, length, width = parameters
        along = (x - left) * np.cos(angle) + (y - top) * np.sin(angle)
        across = (y - top) * np.cos(angle) - (x - left) * np.sin(angle)
        wave = np.exp(
            2j * np.pi * frequency * along - (along / length) ** 2 / 2 - (across / width) ** 2 / 2
        )
        # The amplitude and the phase are linear, and are solved for directly.
        basis = np.column_stack([wave.real, wave.imag])
        return (
            basis @ np.linalg.solve(basis.T @ basis + 1e-9 * np.eye(2), basis.T @ target) - target
        )

    spectrum = np.abs(np.fft.fft2(plane, (4 * side, 4 * side)))
    down, right = np.fft.fftfreq(4 * side)[
        list(np.unravel_index(spectrum.argmax(), spectrum.shape))
    ]
    start = [
        y @ target**2,
        x @ target**2,
        np.arctan2(down, right),
        np.hypot(down, right),
        side / 5,
        side / 5,
    ]
    bounds = [-1, -1, -7, 0, 0.3, 0.3], [*plane.shape, 7, 0.75, 2 * side, 2 * side]
    found = least_squares(error, np.clip(start, *bounds), bounds=bounds, ftol=1e-3, max_nfev=40)
    top, left, angle, frequency = found.x[:4].tolist()
    explained = 1 - 2 * float(found.cost)
    return {
        "y": top,
        "x": left,
        "orientation": float(np.degrees(angle) % 180),
        "frequency": frequency,
        "explained": explained,
    }


def _turn(first: Array, second: Array) -> Array:
    """The signed difference of two orientations, within ±90°."""
    return (first - second + 90) % 180 - 90


def analyze_gabor(store: FilterStore, workers: Workers) -> tuple[dict[str, Any], Figure]:
    filters = store.bank.filters
    if min(filters.shape[1:3]) < 3:
        raise SdtoolError("a Gabor function cannot be fitted to filters smaller than 3x3")
    planes = [tile[..., np.square(tile).sum((0, 1)).argmax()] for tile in filters]
    fits = [fit_gabor(plane) for plane in workers.progress(planes, "fitting", len(planes))]
    column = {name: np.array([fit[name] for fit in fits]) for name in fits[0]}
    angles, good = column["orientation"], column["explained"] >= GOOD_FIT
    figures = {
        "median explained": float(np.median(column["explained"])),
        "well fitted": float(good.mean()),
    }

    pools = Topography.of(store.bank.model)
    figure = new_figure(11 if pools else 7.4, 3.6)
    axes = figure.add_subplot(1, 2 + bool(pools), 1, title="centres", aspect="equal")
    axes.scatter(column["x"][good], column["y"][good], 10)
    axes.set(xlim=(-1, filters.shape[2]), ylim=(filters.shape[1], -1))
    axes = figure.add_subplot(
        1, 2 + bool(pools), 2, projection="polar", title="orientation and frequency"
    )
    axes.scatter(np.radians(angles[good]), column["frequency"][good], 10)
    axes.set(thetamax=180, yticks=[0.2, 0.4], xlabel="cycles per pixel")
    if pools:
        grid = angles.reshape(pools.grid)
        turns = [_turn(np.roll(grid, -1, axis), grid) for axis in (0, 1) if pools.grid[axis] > 1]
        near = float(np.abs(turns).mean())
        far = float(
            np.abs(_turn(angles[:, None], angles)).sum() / (len(angles) * (len(angles) - 1))
        )
        figures |= {"neighbours' turn": near, "random pairs' turn": far, "ratio": near / far}
        if (
            len(turns) == 2
        ):  # A pinwheel is a square of filters round which the orientation turns by 180°.
            winding = turns[1] + np.roll(turns[0], -1, 1) - np.roll(turns[1], -1, 0) - turns[0]
            figures["pinwheels"] = int((np.abs(winding) > 90).sum())
        axes = figure.add_subplot(1, 3, 3, title="orientation on the map")
        figure.colorbar(axes.imshow(grid, cmap="hsv", vmin=0, vmax=180), label="degrees")
    return {"figures": figures, "filters": fits}, figure
