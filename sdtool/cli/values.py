"""The kinds of value that options take."""

import math
import re
from collections.abc import Callable
from pathlib import Path
from typing import Any

import click

from sdtool.core.errors import UsageError
from sdtool.core.resources import parse_bytes


class Parsed(click.ParamType):
    def __init__(self, name: str, expected: str, parse: Callable[[str], Any]):
        """`parse` returns None for text that is not what was `expected`."""
        self.name, self.expected, self.parse = name, expected, parse

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> Any:
        try:
            parsed = self.parse(value) if isinstance(value, str) else value
        except (ValueError, UsageError, re.error):
            parsed = None
        if parsed is None:
            self.fail(f"{value!r} is not {self.expected}", param, ctx)
        return parsed


def _whole(expected: str, least: int) -> Parsed:
    return Parsed("n", expected, lambda text: int(text) if least <= int(text) < 2**31 else None)


def _number(expected: str, allowed: Callable[[float], bool]) -> Parsed:
    def parse(text: str) -> float | None:
        return float(text) if math.isfinite(float(text)) and allowed(float(text)) else None

    return Parsed("x", expected, parse)


def _counts(text: str, separator: str) -> tuple[int, ...] | None:
    counts = tuple(map(int, text.lower().split(separator)))
    return counts if min(counts) > 0 and max(counts) < 2**31 else None


def _size(text: str) -> tuple[int, int] | None:
    sides = _counts(text, "x")
    return (sides[0], sides[-1]) if sides and len(sides) <= 2 else None


def _weights(text: str) -> tuple[float, ...] | None:
    weights = tuple(map(float, text.split(",")))
    return weights if all(0 < weight < math.inf for weight in weights) else None


def _part(text: str) -> tuple[int, int] | None:
    number, total = map(int, text.split("/"))
    return (number, total) if 0 <= number < total else None


COUNT = _whole("a whole number above 0", 1)
WHOLE = _whole("a whole number", 0)
NUMBER = _number("a number", lambda _: True)
POSITIVE = _number("a number above 0", lambda value: value > 0)
SHARE = _number("a share between 0 and 1", lambda value: 0 < value < 1)
SHARE_OR_NONE = _number("a share from 0 to below 1", lambda value: 0 <= value < 1)
SIZE = Parsed("n|hxw", "a size such as 11 or 8x16", _size)
COUNTS = Parsed("n,n", "a list such as 500,1000", lambda text: _counts(text, ","))
WEIGHTS = Parsed("x,x", "a list such as 1,0.5", _weights)
PART = Parsed("i/n", "I/N with I from 0 to N-1", _part)
BYTES = Parsed("size", "a size such as 500M or 4G", parse_bytes)
DIMS = Parsed(
    "n|auto", "auto or a whole number above 0", lambda t: t if t == "auto" else COUNT.parse(t)
)
PATTERN = Parsed("regex", "a regular expression", lambda text: re.compile(text).pattern)
BORDER = click.Choice(["reflect", "zero", "wrap", "valid"])
PATH = click.Path(path_type=Path, readable=False, allow_dash=True)
