from pathlib import Path

import click

from sdtool.cli.common import Session, verb
from sdtool.cli.values import PATH


@verb("init", "sdtool init demo && make -C demo")
@click.argument("folder", metavar="DIR", type=PATH)
def command(session: Session, folder: Path) -> None:
    """Make a working folder with a Makefile, the recipes and the sample."""
    from sdtool.recipes import install

    install(folder)
    session.workers.note(f"run `make -C {folder}` for the sample, and add DATA=... for your own")
