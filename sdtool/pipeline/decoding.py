"""From refined codes back to the signal that they encode."""

from sdtool.core.errors import SdtoolError
from sdtool.pipeline.store import Provenance, Store
from sdtool.steps.codes import Coder, Decode
from sdtool.steps.patch_codes import PatchCoder
from sdtool.steps.structure import Dictionary


def decode(store: Store, made: Provenance) -> Store:
    graph, mark = store.graph, store.graph.signal()
    steps = [graph.nodes[index].step for index in graph.ancestry(graph.head) if index > (mark or 0)]
    if mark is None or not any(isinstance(step, Coder | PatchCoder) for step in steps):
        raise SdtoolError(f"{store.name} holds no refined codes, so it reconstructs nothing")
    found, shape = graph.nodes[mark].step, graph.nodes[mark].shape
    assert isinstance(found, Dictionary)
    if found.model.get("contrast_floor"):
        raise SdtoolError("codes of normalised patches have lost the brightness and the contrast")
    by_patch = any(isinstance(step, PatchCoder) for step in steps)
    return store.with_graph(
        graph.add(Decode(found.filters, found.stride, found.border, shape, by_patch), made)
    )
