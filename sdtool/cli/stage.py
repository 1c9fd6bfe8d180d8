"""What the seven stages share."""

from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from sdtool.cli.common import (
    Decorator,
    Session,
    check_output,
    deliver,
    files_of,
    stacked,
    takes_input,
    writes_store,
)
from sdtool.cli.values import COUNT
from sdtool.core.errors import UsageError
from sdtool.pipeline.stages import STAGES

if TYPE_CHECKING:
    from sdtool.pipeline.fit import Call
    from sdtool.pipeline.store import Store


def stage_options(name: str, *own: Decorator) -> Decorator:
    methods = list(STAGES[name].methods)
    return stacked(
        takes_input,
        click.option("--method", type=click.Choice(methods), default=methods[0], show_default=True),
        *own,
        click.option("--samples", type=COUNT, help="Fit on at most this many training rows."),
        writes_store,
    )


def parse_call(session: Session, method: str, samples: int | None, **options: Any) -> "Call":
    from sdtool.pipeline.fit import Call

    command = click.get_current_context().command
    assert command.name
    given = {
        name: value for name, value in options.items() if value is not None and value is not False
    }
    accepted = STAGES[command.name].defaults(method)
    for parameter in command.params:
        if parameter.name in given and parameter.name not in accepted:
            raise UsageError(f"{command.name} --method {method} takes no {parameter.opts[0]}")
    return Call(command.name, method, given, session.seed, samples, session.command)


def run_stage(
    session: Session,
    source: Path | None,
    output: Path | None,
    defer: bool,
    filters: Path | None = None,
    **options: Any,
) -> "Store":
    from sdtool.pipeline import fit
    from sdtool.pipeline.load import load_filters, load_rows

    call = parse_call(session, **options)
    check_output(output, [source, filters])
    store = load_rows(source, call.stage, STAGES[call.stage].accepts)
    bank = load_filters(filters, "-f") if filters else None
    check_output(output, files_of(store))
    store = fit.run_stage(store, call, session.workers, bank)
    deliver(session, store, output, defer)
    return store
