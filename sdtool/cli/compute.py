from pathlib import Path

import click

from sdtool.cli.common import Session, deliver, output_option, takes_input, verb
from sdtool.cli.values import PART


@verb("compute", "sdtool compute pooled.deferred.h5 --shard 3/16 -o part-3.h5")
@takes_input
@click.option("--shard", type=PART, help="Only part I of N, counting from 0.")
@output_option("The store to write.", required=True)
def command(
    session: Session, source: Path | None, shard: tuple[int, int] | None, output: Path
) -> None:
    """Turn a deferred store, or one part of it, into rows."""
    from sdtool.pipeline import shards
    from sdtool.pipeline.load import load_rows

    store = load_rows(source, "compute")
    deliver(
        session, shards.shard(store, *shard, session.workers) if shard else store, output, False
    )
