"""Limits on what `import` accepts. They lie above real use, and stop a bomb before it is opened."""

from sdtool.core.resources import GIB

MOST_PIXELS = 16384 * 16384  # of one picture
MOST_ROW_BYTES = 2 * GIB  # of one picture or one row of an array, with all its bands
MOST_MEMBERS = 20_000_000  # of one archive
MOST_NESTING = 2  # archives within archives


def most_unpacked(packed: int) -> int:
    """The most bytes that a compressed file of `packed` bytes may unpack to."""
    return GIB + 200 * packed
