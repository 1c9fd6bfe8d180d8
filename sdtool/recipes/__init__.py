"""The Make files, and their copying into a working folder."""

import os
import sysconfig
from importlib.resources import files
from pathlib import Path

from sdtool.core.atomic import replacing
from sdtool.core.errors import SdtoolError


def install(folder: Path) -> None:
    """No file that the user may have changed is overwritten."""
    contents = {"recipes/settings.mk": _settings()}
    for package, place in (("sdtool.recipes", "recipes/"), ("sdtool.data", "data/")):
        for item in files(package).iterdir():
            if item.is_file() and not item.name.endswith(".py"):
                name = item.name if item.name == "Makefile" else place + item.name
                contents[name] = item.read_bytes()
    for name, content in contents.items():
        if (folder / name).exists() and (folder / name).read_bytes() != content:
            raise SdtoolError(f"{folder / name} exists and differs; choose another folder")
    for name, content in contents.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        with replacing(folder / name) as sibling:
            sibling.write_bytes(content)


def _settings() -> bytes:
    scripts = sysconfig.get_path("scripts").replace("$", "$$").replace("#", r"\#")
    return os.fsencode(f"# Where sdtool is looked for first.\nBIN ?= {scripts}\n")
