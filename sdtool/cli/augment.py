from pathlib import Path

import click

from sdtool.cli.common import Session, deliver, takes_input, verb, writes_store
from sdtool.cli.values import COUNT, WHOLE
from sdtool.core.errors import UsageError


@verb("augment", "sdtool augment images.h5 --flip -o augmented.h5")
@takes_input
@click.option("--flip", is_flag=True, help="Mirror every other copy, from the first.")
@click.option("--shift", type=WHOLE, default=0, help="Move each copy at random, up to this far.")
@click.option("--copies", type=COUNT, default=1, help="Of each image (1).")
@writes_store
def command(
    session: Session,
    source: Path | None,
    flip: bool,
    shift: int,
    copies: int,
    output: Path | None,
    defer: bool,
) -> None:
    """Add mirrored or shifted copies of the labelled training images.

    A copy stays on the side of its original in every later split.
    """
    from sdtool.pipeline.load import load_rows
    from sdtool.pipeline.selection import augment

    if not shift and (not flip or copies > 1):
        raise UsageError("without --shift, the only new image is one --flip")
    made = session.made("augment", flip=flip, shift=shift, copies=copies, seed=session.seed)
    store = augment(load_rows(source, "augment"), flip, shift, copies, made, session.seed)
    deliver(session, store, output, defer)
