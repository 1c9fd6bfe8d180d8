from pathlib import Path

import click

from sdtool.cli.common import Session, takes_input, verb


@verb("info", "sdtool info result.h5")
@takes_input
@click.option("--json", "as_json", is_flag=True, help="Print it for programs.")
def command(session: Session, source: Path | None, as_json: bool) -> None:
    """Describe a store, and show the commands that made it."""
    import json

    from sdtool.analysis.describe import as_lines, facts
    from sdtool.core.text import printable
    from sdtool.pipeline.load import load

    found = facts(load(source), session.workers)
    click.echo(
        json.dumps(found, indent=2) if as_json else "\n".join(map(printable, as_lines(found)))
    )
