"""How much a local descriptor changes as its patch moves (Kavukcuoglu et al., 2009)."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from matplotlib.figure import Figure
from scipy import ndimage

from sdtool.analysis.figures import label, new_figure
from sdtool.core.arrays import Array, floats
from sdtool.core.errors import SdtoolError
from sdtool.core.workers import Workers
from sdtool.pipeline.runner import Runner
from sdtool.pipeline.store import Store
from sdtool.steps.chain import Correlate
from sdtool.steps.sift import Sift


@dataclass(frozen=True)
class Motion:
    rotations: Sequence[float] = (0, 25)  # degrees
    direction: float = 0  # of the shift, in degrees from the right, turning down
    contrast: float = 1
    patches: int = 100


def _descriptor(store: Store) -> tuple[int, int, Callable[[Array], Array]]:
    """The latest encode's signal node, its patch size, and the steps from there on a patch."""
    graph = store.graph
    live = graph.ancestry(graph.head)
    encoders = [
        i
        for i in live
        if isinstance(graph.nodes[i].step, Correlate | Sift)
        and graph.nodes[i].made.stage != "whiten"
    ]
    if not encoders:
        raise SdtoolError(f"{store.name} holds no local descriptors; encode it first")
    first, *rest = (graph.nodes[index].step for index in live if index >= encoders[-1])
    assert isinstance(first, Correlate | Sift)
    steps, signal = (
        [replace(first, border="valid", stride=1), *rest],
        graph.nodes[encoders[-1]].inputs[0],
    )
    size = first.size if isinstance(first, Sift) else max(first.filters.shape[1:3])

    def describe(patches: Array) -> Array:
        for step in steps:
            step.output_shape(patches.shape[1:])
            patches = step(floats(patches))
        return patches.reshape(len(patches), -1)

    return signal, size, describe


def _moved(scenes: Array, size: int, shift: float, rotation: float, motion: Motion) -> Array:
    """The patch at each scene's centre, shifted and turned."""
    offsets = np.mgrid[:size, :size] - (size - 1) / 2
    place = (offsets[1] + 1j * offsets[0]) * np.exp(1j * math.radians(rotation))
    place += shift * np.exp(1j * math.radians(motion.direction)) + (scenes.shape[1] - 1) / 2 * (
        1 + 1j
    )
    planes = np.moveaxis(scenes, 3, 1).reshape(-1, *scenes.shape[1:3])
    patches = [
        ndimage.map_coordinates(plane, [place.imag, place.real], mode="mirror") for plane in planes
    ]
    return np.moveaxis(np.reshape(patches, (len(scenes), -1, size, size)), 1, 3)


def curves(store: Store, motion: Motion, seed: int, workers: Workers) -> list[Array]:
    """For each rotation, the mean squared change at each shift, scaled to 1 at a whole patch."""
    signal, size, describe = _descriptor(store)
    runner, rng = Runner(store.graph, workers, signal), np.random.default_rng(seed)
    if runner.graph.nodes[runner.graph.ancestry(signal, to_rows=True)[0]].rows is None:
        raise SdtoolError(f"{store.name} no longer has its images; write it with --defer")
    side = 3 * size + 2 * math.ceil(size / 4)
    if side > min(runner.shape[:2]):
        raise SdtoolError(f"moving patches of {size} needs images of at least {side}x{side}")
    rows = store.table.test if len(store.table.test) else store.table.training
    scenes = runner.rows(rows).patches(4 * motion.patches, (side, side), rng)
    still = _moved(scenes, size, 0, 0, motion)
    # A blank patch has no descriptor to keep.
    shown = np.flatnonzero(still.std((1, 2, 3)) > 0.1 * still.std())[: motion.patches]
    if not len(shown):
        raise SdtoolError(f"the patches of {store.name} are all blank")
    scenes, reference = scenes[shown], describe(still[shown])

    def change(shift: int, rotation: float) -> float:
        patches = _moved(scenes, size, shift, rotation, motion)
        mean = patches.mean((1, 2, 3), keepdims=True)
        return float(
            np.square(describe(mean + motion.contrast * (patches - mean)) - reference).mean()
        )

    found = [
        np.array([change(shift, turn) for shift in range(size + 1)]) for turn in motion.rotations
    ]
    return [curve / max(curve[-1], 1e-30) for curve in found]


def analyze_invariance(
    stores: Sequence[Store], motion: Motion, seed: int, workers: Workers
) -> tuple[dict[str, Any], Figure]:
    figure = new_figure(4.5 * len(motion.rotations), 3.5)
    panels = figure.subplots(1, len(motion.rotations), squeeze=False, sharey=True)[0]
    areas, values = {}, {}
    for store in stores:
        for axes, turn, curve in zip(
            panels, motion.rotations, curves(store, motion, seed, workers), strict=True
        ):
            name = f"{store.name} at {turn:g}°"
            areas[f"area, {name}"], values[name] = (
                float(np.trapezoid(curve) / (len(curve) - 1)),
                curve.tolist(),
            )
            axes.plot(curve, label=label(store.name.removesuffix(".h5").lstrip("_")))
            axes.set(title=f"turned by {turn:g}°", xlabel="shift in pixels")
    panels[0].set_ylabel("mean squared change")
    panels[0].legend()
    return {"figures": areas, "curves": values}, figure
