"""The `sdtool` command: its verbs, and how failures become one line and an exit status."""

import os
import shlex
import signal
import sys
from collections.abc import Sequence
from importlib import import_module
from typing import NoReturn

import click

from sdtool import __version__
from sdtool.core.atomic import abandon_writes
from sdtool.core.errors import SdtoolError, UsageError
from sdtool.core.text import printable

SECTIONS = {
    "Stages": ("whiten", "learn-filters", "encode", "refine", "pool", "project", "classify"),
    "Rows": ("import", "split", "augment", "label", "concat", "apply", "compute", "merge"),
    "Results": ("info", "export", "plot", "report", "analyze", "neighbors", "decode"),
    "Working folders": ("init", "download", "suggest", "fingerprint"),
}
VERBS = [verb for verbs in SECTIONS.values() for verb in verbs]


class Verbs(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return VERBS

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        module = "import_" if cmd_name == "import" else cmd_name.replace("-", "_")
        return import_module(f"sdtool.cli.{module}").command if cmd_name in VERBS else None

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        for title, verbs in SECTIONS.items():
            commands = filter(None, (self.get_command(ctx, verb) for verb in verbs))
            with formatter.section(title):
                formatter.write_dl([(f"{c.name:13}", c.get_short_help_str(80)) for c in commands])


@click.group("sdtool", cls=Verbs, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(__version__, prog_name="sdtool")
def sdtool() -> None:
    """Learn image descriptors without labels, and classify with them.

    Each stage reads a store and writes one. Without -o it sends a small deferred store down the
    pipe, and the last stage runs all the steps together.

    \b
    Example:
      sdtool import photos/ --size 64 | sdtool split -o images.h5
      sdtool whiten images.h5 -o white.h5
      sdtool learn-filters white.h5 -o filters.h5
      sdtool encode white.h5 -f filters.h5 | sdtool pool | sdtool classify -o result.h5
    """


def run(arguments: Sequence[str]) -> int:
    """Run one command, and return its exit status."""
    command = shlex.join(["sdtool", *arguments]).encode(errors="backslashreplace").decode()
    try:
        return sdtool.main(arguments, "sdtool", standalone_mode=False, obj=command) or 0
    except click.exceptions.NoArgsIsHelpError as error:
        error.show()
        return 2
    except click.ClickException as error:
        return _fail(error.format_message(), error.exit_code)
    except SdtoolError as error:
        return _fail(str(error), 2 if isinstance(error, UsageError) else 1)
    except click.Abort:
        return _fail("interrupted", 128 + signal.SIGINT)
    except MemoryError:
        return _fail("out of memory; set --memory below this job's limit", 1)
    except BrokenPipeError:
        return 1
    except OSError as error:
        return _fail(f"{error.filename}: {error.strerror}" if error.filename else str(error), 1)


def _fail(message: str, status: int) -> int:
    click.echo(f"sdtool: error: {printable(' '.join(message.split()))}", err=True)
    return status


def _stop(number: int, _: object) -> None:
    """At once: an exception would wait for running kernels, and could land inside HDF5."""
    abandon_writes()
    signal.signal(number, signal.SIG_DFL)
    signal.raise_signal(number)


def main() -> NoReturn:
    # Set before any BLAS loads, so that it starts no threads of its own.
    os.environ.update(OPENBLAS_NUM_THREADS="1", MKL_NUM_THREADS="1", VECLIB_MAXIMUM_THREADS="1")
    for number in (signal.SIGTERM, signal.SIGINT):
        signal.signal(number, _stop)
    status = run(sys.argv[1:])
    try:
        sys.stdout.flush()
    except OSError as error:
        status = status or _fail(f"cannot write to standard output: {error.strerror}", 1)
    # Our files are closed, and tearing the libraries down is slow.
    os._exit(status)
