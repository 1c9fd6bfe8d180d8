from typing import Any

import click

from sdtool.cli.common import Session, verb
from sdtool.cli.stage import run_stage, stage_options
from sdtool.cli.values import BORDER, COUNT, NUMBER, POSITIVE


@verb("pool", "sdtool encode white.h5 -f filters.h5 | sdtool pool --sigma 3 -o pooled.h5")
@stage_options(
    "pool",
    click.option(
        "--rectify",
        type=click.Choice(["split", "abs", "relu", "sigmoid", "tanh", "none"]),
        help="By default, split where the maps are signed.",
    ),
    click.option("--threshold", type=NUMBER, help="Subtracted by the rectifier (0)."),
    click.option("--normalize", type=COUNT, help="Normalise contrast in windows of this size."),
    click.option("--sigma", type=POSITIVE, help="Of the Gaussian, in pixels."),
    click.option("--size", type=COUNT, help="Of the window."),
    click.option("--stride", type=COUNT, help="Between windows."),
    click.option("--grid", type=COUNT, help="Size the pools to give this many a side (8)."),
    click.option("--levels", type=COUNT, help="Of the pyramid (3)."),
    click.option("--border", type=BORDER, help="How the maps are extended (reflect)."),
    click.option("--power", type=POSITIVE, help="Raise the result to this; 0.5 often helps."),
)
def command(session: Session, **arguments: Any) -> None:
    """Rectify, normalise, and then pool feature maps.

    \b
    gaussian     a Gaussian-weighted mean
    boxcar       the mean of each window
    max          the maximum of each window
    topographic  IPSD's pools: √(Σ w z²) over neighbouring filters
    pyramid      Lazebnik's spatial pyramid, as one vector
    none         only rectify and normalise
    """
    run_stage(session, **arguments)
