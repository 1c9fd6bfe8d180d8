from typing import Any

import click

from sdtool.cli.common import Session, verb
from sdtool.cli.stage import run_stage, stage_options
from sdtool.cli.values import COUNT, POSITIVE


@verb("refine", "sdtool encode white.h5 -f filters.h5 | sdtool refine --lambda 0.5 -o codes.h5")
@stage_options(
    "refine",
    click.option("--lambda", "lambda_", type=POSITIVE, help="Weight of sparsity (the filters')."),
    click.option("--nonzeros", type=COUNT, help="Atoms for each image (mp) or patch (omp)."),
    click.option("--tol", type=POSITIVE, help="Relative distance from the optimum (0.001)."),
    click.option("--iterations", type=COUNT, help="Steps (gd), or the most rounds (l1, group)."),
)
def command(session: Session, **arguments: Any) -> None:
    """Replace encode's maps with codes that reconstruct the images.

    \b
    l1     the minimum of ½‖x - Dz‖² + λ‖z‖₁
    none   keep the maps as they are
    gd     gradient descent on the error alone, with no sparsity
    mp     convolutional matching pursuit
    omp    orthogonal matching pursuit, for patch dictionaries
    group  the exact code of IPSD's energy
    """
    run_stage(session, **arguments)
