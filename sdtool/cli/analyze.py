from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from sdtool.cli.common import (
    Session,
    check_output,
    files_of,
    output_option,
    stacked,
    takes_input,
    verb,
    writing,
)
from sdtool.cli.values import COUNT, NUMBER, PATH, POSITIVE

if TYPE_CHECKING:
    from matplotlib.figure import Figure


@click.group("analyze", epilog="\b\nExample:\n  sdtool analyze gabor filters.h5 -o gabor.png")
def command() -> None:
    """Measure filters, descriptors or codes."""


reports = stacked(
    click.option("--json", "as_json", is_flag=True, help="Print all the numbers, for programs."),
    output_option("Also write a picture (.png, .svg, .pdf) or all the numbers (.json)."),
)


def _check(output: Path | None, *stores: Any) -> None:
    from sdtool.analysis.figures import picture_format

    if output and output.suffix != ".json":
        picture_format(output)
    check_output(output, files_of(*stores), piped=False)


def _present(numbers: dict[str, Any], figure: "Figure", as_json: bool, output: Path | None) -> None:
    import json

    from sdtool.analysis.figures import picture_format, save_figure
    from sdtool.core.text import printable

    if output:
        with writing(output) as file:
            if output.suffix == ".json":
                file.write(json.dumps(numbers, indent=2).encode())
            else:
                save_figure(figure, file, picture_format(output))
    lines = (printable(f"{name}: {value:.5g}") for name, value in numbers["figures"].items())
    click.echo(json.dumps(numbers, indent=2) if as_json else "\n".join(lines))


@command.add_command
@verb("gabor", "sdtool analyze gabor filters.h5 -o gabor.png")
@takes_input
@reports
def _gabor(session: Session, source: Path | None, as_json: bool, output: Path | None) -> None:
    """Fit a Gabor function to each filter.

    For a topographic map, also compare neighbours' orientations with random pairs'.
    """
    from sdtool.analysis.gabor import analyze_gabor
    from sdtool.pipeline.load import load_filters

    store = load_filters(source, "analyze gabor")
    _check(output, store)
    _present(*analyze_gabor(store, session.workers), as_json, output)


@command.add_command
@verb("invariance", "sdtool analyze invariance ipsd.h5 sift.h5 -o invariance.png")
@click.argument("sources", metavar="DESCRIPTORS...", type=PATH, nargs=-1, required=True)
@click.option(
    "--rotation",
    "rotations",
    type=NUMBER,
    multiple=True,
    default=(0, 25),
    help="Degrees (0 and 25).",
)
@click.option("--direction", type=NUMBER, default=0, help="Of the shift; 0 is right, 90 down.")
@click.option("--contrast", type=POSITIVE, default=1, help="Multiplies the moved patch's (1).")
@click.option("--patches", type=COUNT, default=100, help="To average over (100).")
@reports
def _invariance(
    session: Session, sources: tuple[Path, ...], as_json: bool, output: Path | None, **motion: Any
) -> None:
    """Measure how descriptors change as their patch moves.

    Each store holds deferred local descriptors, as from encode | pool --method topographic.
    A smaller area under the curve means more invariance.
    """
    from sdtool.analysis.invariance import Motion, analyze_invariance
    from sdtool.pipeline.load import load_rows

    stores = [load_rows(path, "analyze invariance", ["maps"]) for path in sources]
    _check(output, *stores)
    _present(
        *analyze_invariance(stores, Motion(**motion), session.seed, session.workers),
        as_json,
        output,
    )


@command.add_command
@verb("sparsity", "sdtool encode white.h5 -f filters.h5 | sdtool refine | sdtool analyze sparsity")
@takes_input
@reports
def _sparsity(session: Session, source: Path | None, as_json: bool, output: Path | None) -> None:
    """Measure the share of codes that are not zero, and their speed."""
    from sdtool.analysis.sparsity import analyze_sparsity
    from sdtool.pipeline.load import load_rows

    store = load_rows(source, "analyze sparsity", ["maps", "vectors"])
    _check(output, store)
    _present(*analyze_sparsity(store, session.seed, session.workers), as_json, output)


@command.add_command
@verb("likelihood", "sdtool analyze likelihood rbm.h5 binary.h5")
@click.argument("source", metavar="MACHINE", type=PATH)
@click.argument("images", type=PATH)
@click.option("--chains", type=COUNT, default=100, help="Of annealed importance sampling (100).")
@click.option("--steps", type=COUNT, default=10_000, help="In each chain (10,000).")
@reports
def _likelihood(
    session: Session,
    source: Path,
    images: Path,
    chains: int,
    steps: int,
    as_json: bool,
    output: Path | None,
) -> None:
    """Estimate a Boltzmann machine's log-probability of the test rows, in nats.

    Annealing tends to flatter. For an RBM it is also run in reverse, which tends to be harsh.
    """
    from sdtool.analysis.likelihood import analyze_likelihood
    from sdtool.pipeline.load import load_filters, load_rows
    from sdtool.pipeline.stages import PICTURES

    store, rows = load_filters(source, "MACHINE"), load_rows(images, "IMAGES", PICTURES)
    _check(output, store, rows)
    _present(
        *analyze_likelihood(store, rows, chains, steps, session.seed, session.workers),
        as_json,
        output,
    )
