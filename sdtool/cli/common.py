"""What the verbs share: their common options, and where input comes from and output goes."""

import functools
import sys
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import IO, TYPE_CHECKING, Any

import click

from sdtool.cli.values import BYTES, COUNT, PATH, WHOLE
from sdtool.core.errors import UsageError

if TYPE_CHECKING:
    from sdtool.core.workers import Workers
    from sdtool.pipeline.store import FilterStore, Provenance, Store

Decorator = Callable[[Any], Any]


@dataclass(frozen=True)
class Session:
    workers: "Workers"
    seed: int
    command: str

    def made(self, stage: str, **settings: Any) -> "Provenance":
        from sdtool.pipeline.store import Provenance

        return Provenance(stage, {k: v for k, v in settings.items() if v}, self.command)


def stacked(*decorators: Decorator) -> Decorator:
    return lambda function: functools.reduce(lambda f, add: add(f), decorators[::-1], function)


def verb(name: str, *examples: str) -> Callable[[Callable[..., None]], click.Command]:
    """A command with the options that every verb takes. Its function gets them as a `Session`."""

    def decorate(function: Callable[..., None]) -> click.Command:
        @functools.wraps(function)
        def call(
            threads: int | None, memory: int | None, seed: int, quiet: bool, **rest: Any
        ) -> None:
            from sdtool.core.workers import Workers

            command = click.get_current_context().obj
            function(Session(Workers(threads, memory, quiet), seed, command), **rest)

        epilog = "\b\nExample:\n" + "\n".join(f"  {example}" for example in examples)
        command = click.command(name, epilog=epilog)(call)
        command.params += [
            click.Option(["--threads"], type=COUNT, envvar="SDTOOL_THREADS", help="Cores to use."),
            click.Option(
                ["--memory"], type=BYTES, envvar="SDTOOL_MEMORY", help="Budget, such as 4G."
            ),
            click.Option(["--seed"], type=WHOLE, default=0, help="For all random choices (0)."),
            click.Option(["-q", "--quiet"], is_flag=True, help="No progress and no notes."),
        ]
        return command

    return decorate


def _dash_is_none(_: click.Context, __: click.Parameter, path: Path | None) -> Path | None:
    return None if str(path) == "-" else path


def output_option(text: str, required: bool = False) -> Decorator:
    callback = None if required else _dash_is_none
    return click.option(
        "-o", "--output", type=PATH, required=required, callback=callback, help=text
    )


takes_input = click.argument(
    "source", metavar="[INPUT]", type=PATH, required=False, callback=_dash_is_none
)
writes_store = stacked(
    output_option("The store to write. Without it, a deferred store goes down the pipe."),
    click.option("--defer", is_flag=True, help="Write the pending steps, not the rows."),
)


def check_output(output: Path | None, inputs: Iterable[Path | None], piped: bool = True) -> None:
    """Before the work: that the output can be written, and would destroy no input."""
    from sdtool.core.atomic import check_writable

    if output is None:
        if piped and sys.stdout.isatty():
            raise UsageError("a store is not for a terminal: give -o FILE, or pipe it onward")
        return
    # None is standard input, which the shell may have taken from a file.
    for path in (path or Path("/dev/stdin") for path in inputs):
        if path.exists() and output.exists() and output.samefile(path):
            raise UsageError(f"-o {output} is also an input; choose another name")
    check_writable(output)


def files_of(*stores: "Store | FilterStore | None") -> list[Path | None]:
    return [file.path for store in stores if store for file in store.files]


def deliver(
    session: Session, store: "Store | FilterStore", output: Path | None, defer: bool
) -> None:
    from sdtool.pipeline.save import save, send

    check_output(output, files_of(store))
    imports = [node.rows for node in store.graph.nodes if node.rows and hasattr(node.rows, "lists")]
    if output and output.exists() and any(files.lists(output) for files in imports):
        raise UsageError(f"-o {output} is also an input; choose another name")
    if output:
        save(store, output, session.workers, defer)
    else:
        send(store, sys.stdout.buffer, session.workers)


def print_score(session: Session, store: "Store", output: Path | None, defer: bool) -> None:
    """To standard output, unless the store has gone there."""
    from sdtool.analysis.score import Score
    from sdtool.pipeline.load import load_rows

    written = load_rows(output, "scoring") if output and not defer else store
    if score := Score.of(written, session.workers):
        click.echo(score.summary(), err=output is None)
    else:
        session.workers.note("there are no labelled test rows, so there is no score")


@contextmanager
def writing(output: Path | None) -> Iterator[IO[bytes]]:
    """The file, replaced only when it is whole, or else standard output."""
    from sdtool.core.atomic import replacing

    if output is None:
        yield sys.stdout.buffer
        return
    with replacing(output) as sibling, sibling.open("wb") as file:
        yield file
