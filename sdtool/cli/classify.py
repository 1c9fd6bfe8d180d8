from typing import Any

import click

from sdtool.cli.common import Session, print_score, verb
from sdtool.cli.stage import run_stage, stage_options
from sdtool.cli.values import COUNT, POSITIVE


@verb("classify", "sdtool classify descriptors.h5 --method rbf-svm -o result.h5")
@stage_options(
    "classify",
    click.option("-C", "C", type=POSITIVE, help="Weight of the errors (chosen on training rows)."),
    click.option("--gamma", type=POSITIVE, help="In exp(-γ‖x - y‖²) (chosen on training rows)."),
    click.option("--part-size", type=COUNT, help="rbf-ridge: the most rows in one fit (20000)."),
    click.option(
        "--solver",
        type=click.Choice(["auto", "liblinear", "dense"]),
        help="For svm and logistic. auto takes liblinear for sparse and small problems.",
    ),
)
def command(session: Session, **arguments: Any) -> None:
    """Fit a classifier, predict every row, and score the test rows.

    \b
    svm        linear, with the squared hinge loss
    logistic   linear, with the logistic loss
    ridge      linear least squares
    rbf-svm    an SVM with the Gaussian kernel
    rbf-ridge  least squares with the Gaussian kernel, often the most accurate
    spm-svm    an SVM with the histogram intersection kernel, for pyramids
    nn         the nearest neighbour
    """
    store = run_stage(session, **arguments)
    print_score(session, store, arguments["output"], arguments["defer"])
