"""Imports run one way."""

import re

from conftest import ROOT

LAYERS = [
    "core",
    "kernels",
    "solvers",
    "steps",
    "methods",
    "formats",
    "pipeline",
    "analysis",
    "recipes",
    "cli",
]


def test_no_layer_imports_a_higher_one():
    for place, layer in enumerate(LAYERS):
        for path in (ROOT / "sdtool" / layer).rglob("*.py"):
            imported = set(re.findall(r"from sdtool\.(\w+)", path.read_text()))
            assert imported <= set(LAYERS[: place + 1]), path
