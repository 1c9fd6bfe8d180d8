from pathlib import Path

import click

from sdtool.cli.common import (
    Session,
    check_output,
    deliver,
    files_of,
    takes_input,
    verb,
    writes_store,
)
from sdtool.cli.values import PATH


@verb(
    "label",
    "sdtool import photos/ --size 96 --labels new.csv | sdtool label pooled.h5 --from - -o new.h5",
)
@takes_input
@click.option("--from", "origin", type=PATH, required=True, help="A store of the same images.")
@writes_store
def command(
    session: Session, source: Path | None, origin: Path, output: Path | None, defer: bool
) -> None:
    """Take corrected labels from another store, and keep the features.

    Images are matched by their content, so they may have been renamed or moved.
    """
    from sdtool.pipeline.load import load_rows
    from sdtool.pipeline.selection import relabel

    store, corrected = (
        load_rows(source, "label"),
        load_rows(None if str(origin) == "-" else origin, "--from"),
    )
    check_output(output, files_of(corrected))
    deliver(session, relabel(store, corrected, session.made("label")), output, defer)
