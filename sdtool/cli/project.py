from typing import Any

import click

from sdtool.cli.common import Session, verb
from sdtool.cli.stage import run_stage, stage_options
from sdtool.cli.values import COUNT, DIMS, POSITIVE, SHARE, SHARE_OR_NONE


@verb("project", "sdtool project pooled.h5 --method lde --unit-length -o descriptors.h5")
@stage_options(
    "project",
    click.option("--dims", type=DIMS, help="auto: the best of 8 to 256 for the nearest neighbour."),
    click.option(
        "--along",
        type=click.Choice(["features", "channels"]),
        help="The whole row, or the channels at each position.",
    ),
    click.option("--unit-length", is_flag=True, help="Scale each result to length 1."),
    click.option("--whiten", type=POSITIVE, help="pca: 1 evens out the variances; less, partly."),
    click.option("--components", type=COUNT, help="lde: principal components to work in (1500)."),
    click.option("--tail", type=SHARE, help="lde: share of the scatter that is raised (0.2)."),
    click.option(
        "--reserve",
        type=SHARE_OR_NONE,
        help="Share of labels left unseen, for classify to choose on (0.2; at most 2,000 rows).",
    ),
)
def command(session: Session, **arguments: Any) -> None:
    """Reduce rows to short descriptors.

    \b
    pca     principal components
    lde     local discriminant embedding, which uses the labels
    random  a Gaussian random projection
    none    only flatten
    """
    run_stage(session, **arguments)
