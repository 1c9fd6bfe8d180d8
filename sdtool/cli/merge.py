from pathlib import Path

import click

from sdtool.cli.common import Session, deliver, output_option, verb
from sdtool.cli.values import PATH


@verb("merge", "sdtool merge part-*.h5 -o pooled.h5")
@click.argument("sources", metavar="PART...", type=PATH, nargs=-1, required=True)
@output_option("The store to write.", required=True)
def command(session: Session, sources: tuple[Path, ...], output: Path) -> None:
    """Join all the parts from compute --shard, given in any order."""
    import resource

    from sdtool.pipeline.load import load_rows
    from sdtool.pipeline.shards import merge

    # Every part stays open, and a large job array has more parts than the usual soft limit.
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    if soft < (wanted := len(sources) + 64) <= hard:
        resource.setrlimit(resource.RLIMIT_NOFILE, (wanted, hard))
    parts = [load_rows(path, "merge") for path in sources]
    deliver(session, merge(parts, session.workers), output, False)
