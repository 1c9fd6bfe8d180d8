"""Winograd's minimal filtering, applied down the image: about half of a direct sum's multiplies.

F(m, r) gives m output lines of a filter r lines tall from n = m + r - 1 products:
`out = Aᵀ[(G f) ⊙ (Bᵀ x)]` (Lavin and Gray, 2016). A taller filter is cut into chunks of r lines,
whose products add. F(1, 1) is the direct sum, which strided filtering uses.
"""

from functools import cache

import numpy as np

from sdtool.core.arrays import Array, ceil_div

# With the point at infinity, up to 8 products. More would cost float32 its fifth digit.
POINTS = (0, 1, -1, 2, -2, 0.5, -0.5)
TILE_OVERHEAD = 6  # starting and storing a tile, in multiplies


def _evaluation(products: int, terms: int) -> Array:
    """Evaluates a polynomial of `terms` coefficients at the points and at infinity."""
    finite = np.vander(np.array(POINTS[: products - 1], float), terms, increasing=True)
    return np.vstack([finite, np.eye(terms)[-1]])


@cache
def transforms(lines: int, chunk: int) -> tuple[Array, Array, Array]:
    """Aᵀ, G and Bᵀ of F(lines, chunk)."""
    products = lines + chunk - 1
    interpolation = np.linalg.inv(_evaluation(products, products)).T
    # Scaled to small dyadic numbers, which float32 holds exactly. G absorbs the rest in float64.
    pivots = np.abs(np.where(np.abs(interpolation) > 1e-9, interpolation, np.inf)).min(1)[:, None]
    mix_in = np.round(interpolation / pivots * 64) / 64
    return _evaluation(products, lines).T, _evaluation(products, chunk) * pivots, mix_in


def cheapest(height: int, run: int, output_lines: int) -> tuple[int, int]:
    """The (m, r) with the least work, for filters of `height` lines of `run` values."""

    def cost(choice: tuple[int, int]) -> int:
        lines, chunk = choice
        per_product = ceil_div(height, chunk) * run + lines + TILE_OVERHEAD
        return ceil_div(output_lines, lines) * (lines + chunk - 1) * per_product

    most = len(POINTS) + 1
    choices = [(m, r) for m in range(2, most) for r in range(2, most + 2 - m)]
    return min([(1, 1), *choices], key=cost)
