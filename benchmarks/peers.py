"""The same work, done with other libraries as a careful user of them would do it."""

import numpy as np
import torch
from sporco.dictlrn import onlinecdl
from torch.nn import functional

from sdtool.steps.chain import Correlate, Pool

PADDING = {"reflect": "reflect", "zero": "constant", "wrap": "circular"}
FORMATS = {"nchw": torch.contiguous_format, "nhwc": torch.channels_last}


def _padded(maps, size, border, stride=1):
    """Extended so that a valid window lands where sdtool's centred one does."""
    margins = []
    for length in maps.shape[:1:-1]:
        count = (length - size) // stride + 1 if border == "valid" else -(-length // stride)
        spare = (count - 1) * stride + size - length
        margins += [-(-spare // 2), spare // 2]
    return functional.pad(maps, margins, PADDING.get(border, "constant")) if any(margins) else maps


def torch_correlate(correlate: Correlate, memory_format: str):
    layout = FORMATS[memory_format]
    weights = (
        torch.from_numpy(correlate.filters).permute(0, 3, 1, 2).contiguous(memory_format=layout)
    )
    bias = None if correlate.bias is None else torch.from_numpy(correlate.bias)

    def run(batch: np.ndarray) -> torch.Tensor:
        images = torch.from_numpy(batch).permute(0, 3, 1, 2)
        images = _padded(images, weights.shape[2], correlate.border, correlate.stride)
        return torch.conv2d(
            images.contiguous(memory_format=layout), weights, bias, correlate.stride
        )

    return run


def torch_encode_and_pool(correlate: Correlate, pool: Pool, shape, memory_format: str, way: str):
    """Correlate, split the signs and pool: by two matrix products, or by depthwise windows."""
    maps_of = torch_correlate(correlate, memory_format)
    height, width, count = correlate.output_shape(shape)
    matrices = []
    for axis, length in enumerate((height, width)):
        places = range(pool.windows[axis].count(length))
        place, source, weight = pool.entries(axis, length, places)
        matrices.append(torch.zeros(len(places), length))
        matrices[-1][place, source] = torch.from_numpy(weight).float()
    down, across = matrices
    size, stride = pool.size[0], pool.stride[0]
    offsets = torch.arange(size) - (size - 1) / 2
    taps = torch.softmax(-(offsets**2) / (2 * (pool.sigma or np.inf) ** 2), 0).expand(
        count, 1, 1, -1
    )

    def pooled(maps):
        if way == "products" and memory_format == "nchw":
            return down @ (maps @ across.T)
        if way == "products":
            lines = down @ maps.permute(0, 2, 3, 1).flatten(2)
            return (across @ lines.unflatten(2, (width, count))).permute(0, 3, 1, 2)
        maps = _padded(maps, size, pool.border, stride)
        if pool.maximum:
            return functional.max_pool2d(maps, size, stride)
        maps = torch.conv2d(maps, taps, stride=(1, stride), groups=count)
        return torch.conv2d(maps, taps.transpose(2, 3), stride=(stride, 1), groups=count)

    def run(batch: np.ndarray) -> np.ndarray:
        with torch.inference_mode():
            maps = maps_of(batch)
            if pool.maximum:
                parts = [pooled(maps).relu_(), pooled(maps.neg_()).relu_()]
            else:  # Linear pooling of the negative parts follows from that of the whole.
                whole, positive = pooled(maps), pooled(maps.relu_())
                parts = [positive, (positive - whole).relu_()]
            return torch.cat(parts, 1).permute(0, 2, 3, 1).numpy()

    return run


def sporco_learner(start: np.ndarray, penalty: float, eta=(2.0, 20.0), inner: int = 20, rho=3.0):
    """SPORCO's online dictionary learning, from `(K, h, w, 1)` filters."""
    coding = {"MaxMainIter": inner, "rho": rho, "RelaxParam": 1.8, "AutoRho": {"Enabled": False}}
    options = onlinecdl.OnlineConvBPDNDictLearn.Options(
        {
            "eta_a": eta[0],
            "eta_b": eta[1],
            "DataType": np.float32,
            "CBPDN": coding | {"FastSolve": True},
        }
    )
    return onlinecdl.OnlineConvBPDNDictLearn(to_sporco(start), penalty, options, dimK=1)


def to_sporco(filters: np.ndarray) -> np.ndarray:
    return np.ascontiguousarray(filters[..., 0].transpose(1, 2, 0))


def from_sporco(dictionary: np.ndarray) -> np.ndarray:
    filters = dictionary.squeeze().transpose(2, 0, 1)[..., None]
    return np.ascontiguousarray(filters, np.float32)
