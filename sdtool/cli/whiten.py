from typing import Any

import click

from sdtool.cli.common import Session, verb
from sdtool.cli.stage import run_stage, stage_options
from sdtool.cli.values import BORDER, COUNT, POSITIVE


@verb("whiten", "sdtool whiten images.h5 --method zca -o white.h5")
@stage_options(
    "whiten",
    click.option("--size", type=COUNT, help="Of the kernel (zca) or the window (lcn)."),
    click.option(
        "--floor", type=POSITIVE, help="zca: added to eigenvalues, times their mean (0.01)."
    ),
    click.option("--per", type=click.Choice(["image", "channel"]), help="For lcn and standardize."),
    click.option("--border", type=BORDER, help="For lcn (reflect)."),
)
def command(session: Session, **arguments: Any) -> None:
    """Even out the images' spectrum or contrast.

    \b
    zca          one convolution kernel, fitted on training patches
    fourier      Olshausen and Field's frequency filter
    lcn          local contrast normalisation
    standardize  zero mean and unit variance for each image
    rescale      zero mean and unit variance for each channel, over all the training images
    binarize     draw each pixel once as 0 or 1, for Boltzmann machines
    """
    run_stage(session, **arguments)
