from pathlib import Path

import click

from sdtool.cli.common import Session, output_option, verb


@verb("download", "sdtool download cifar-10 && make RECIPE=cifar10-conv DATA=cifar-10")
@click.argument("name", type=click.Choice(["mnist", "fashion-mnist", "cifar-10", "caltech-101"]))
@click.option("--mirror", metavar="URL", help="Another address that has the same files.")
@output_option("The folder to put the files in (NAME).")
def command(session: Session, name: str, mirror: str | None, output: Path | None) -> None:
    """Fetch a public data set, and check its checksums."""
    from sdtool.formats.download import DATA_SETS, download

    download(DATA_SETS[name], output or Path(name), mirror, session.workers)
