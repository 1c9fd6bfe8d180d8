from pathlib import Path

import click

from sdtool.cli.common import Session, verb
from sdtool.cli.values import PATH


@verb("fingerprint", "sdtool fingerprint photos/ labels.csv")
@click.argument("paths", metavar="PATH...", type=PATH, nargs=-1, required=True)
def command(session: Session, paths: tuple[Path, ...]) -> None:
    """Print a digest of files' names, sizes and times, for Make to watch."""
    from sdtool.formats.files import fingerprint

    click.echo(fingerprint(paths))
