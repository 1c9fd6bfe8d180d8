from typing import Any

import click

from sdtool.cli.common import Session, verb
from sdtool.cli.stage import run_stage, stage_options
from sdtool.cli.values import BORDER, COUNT, PATH


@verb("encode", "sdtool encode white.h5 -f filters.h5 | sdtool pool -o pooled.h5")
@stage_options(
    "encode",
    click.option("-f", "--filters", type=PATH, help="A store from learn-filters."),
    click.option("--stride", type=COUNT, help="Between positions (1)."),
    click.option("--border", type=BORDER, help="How the images are extended (reflect)."),
    click.option("--size", type=COUNT, help="Of SIFT's patch (16)."),
)
def command(session: Session, **arguments: Any) -> None:
    """Turn images into feature maps.

    \b
    filters       the filters' own encoder: correlation, or what was learned with them
    assign        1 for the nearest filter at each position, 0 for the others
    sift          dense upright SIFT, without filters (needs the extra `sift`)
    sift-rotated  the same, turned to each patch's dominant orientation
    """
    run_stage(session, **arguments)
