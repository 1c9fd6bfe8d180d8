from pathlib import Path

import click

from sdtool.cli.common import Session, deliver, verb, writes_store
from sdtool.cli.values import PATH, WEIGHTS


@verb("concat", "sdtool concat layer1.h5 layer2.h5 | sdtool classify -o result.h5")
@click.argument("sources", metavar="STORE...", type=PATH, nargs=-1, required=True)
@click.option("--weights", type=WEIGHTS, help="Scale the stores to these shares of the variance.")
@writes_store
def command(
    session: Session,
    sources: tuple[Path, ...],
    weights: tuple[float, ...] | None,
    output: Path | None,
    defer: bool,
) -> None:
    """Join the features of stores that have the same rows."""
    from sdtool.pipeline.joining import concat
    from sdtool.pipeline.load import load_rows
    from sdtool.pipeline.stages import FEATURES

    stores = [load_rows(None if str(path) == "-" else path, "concat", FEATURES) for path in sources]
    made = session.made("concat", weights=weights)
    deliver(session, concat(stores, weights, made, session.seed, session.workers), output, defer)
