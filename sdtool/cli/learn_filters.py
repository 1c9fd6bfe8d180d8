from dataclasses import replace
from pathlib import Path
from typing import Any

import click

from sdtool.cli.common import Session, check_output, deliver, files_of, verb
from sdtool.cli.stage import parse_call, stage_options
from sdtool.cli.values import COUNT, COUNTS, POSITIVE, SIZE


@verb(
    "learn-filters",
    "sdtool learn-filters white.h5 --method conv --count 49 --size 11 -o filters.h5",
)
@stage_options(
    "learn-filters",
    click.option("--count", type=COUNT, help="Of filters."),
    click.option("--size", type=SIZE, help="Of each filter."),
    click.option("--lambda", "lambda_", type=POSITIVE, help="Weight of sparsity (from the data)."),
    click.option("--prior", type=click.Choice(["laplace", "cauchy"]), help="For patch (laplace)."),
    click.option("--grid", type=SIZE, help="ipsd: the torus of filters; 1xN is a ring (16x16)."),
    click.option("--window", type=COUNT, help="ipsd: the side of a pool on the grid (6)."),
    click.option("--overlap", type=click.IntRange(0), metavar="N", help="ipsd: of adjacent pools."),
    click.option("--floor", type=POSITIVE, help="kmeans, sample: whitening's floor (0.1)."),
    click.option(
        "--contrast-floor",
        type=POSITIVE,
        help="kmeans, sample: share of the mean variance added to each patch's (0.01).",
    ),
    click.option(
        "--normalize",
        type=click.Choice(["contrast", "whiten", "both", "none"]),
        help="kmeans, sample: what is done to each patch (both).",
    ),
    click.option("--hidden", type=COUNTS, help="Boltzmann machines: units in each layer."),
    click.option(
        "--visible",
        type=click.Choice(["binary", "gaussian"]),
        help="Boltzmann machines: the kind of input (binary).",
    ),
    click.option("--cd", type=COUNT, help="rbm, dbn: use CD-k, not persistent chains."),
    click.option("--sweeps", type=COUNT, help="Gibbs steps of the persistent chains in a batch."),
    click.option("--patches", type=COUNT, help="How many to draw, for the patch methods."),
    click.option("--epochs", type=POSITIVE, help="Passes over the images or the patches."),
    click.option("--batch-size", type=COUNT, help="Images or patches in each step."),
    click.option("--rate", type=POSITIVE, help="Of learning."),
)
def command(
    session: Session, source: Path | None, output: Path | None, defer: bool, **options: Any
) -> None:
    """Learn filters from the training images, without their labels.

    Long learning keeps a checkpoint beside the output, and the same command resumes from it.

    \b
    conv         convolutional sparse coding (Rigamonti, 2010)
    patch        sparse coding of patches (Olshausen and Field, 1996)
    psd, ipsd    with a fast predictor; ipsd is topographic (Kavukcuoglu et al., 2009)
    kmeans       centres of whitened patches (Coates et al., 2011)
    sample       whitened patches themselves
    rbm, bm      a restricted or a general Boltzmann machine
    dbn, dbm     a deep belief network, or a deep Boltzmann machine
    gabor, leung-malik, random   fixed banks
    """
    from sdtool.pipeline.fit import learn_filters
    from sdtool.pipeline.load import load_rows
    from sdtool.pipeline.stages import PICTURES

    checkpoint = output and output.with_name(f".{output.name}.checkpoint")
    call = replace(parse_call(session, **options), checkpoint=checkpoint)
    check_output(output, [source])
    store = load_rows(source, "learn-filters", PICTURES)
    check_output(output, files_of(store))
    deliver(session, learn_filters(store, call, session.workers), output, defer)
    if checkpoint:
        checkpoint.unlink(missing_ok=True)
