from pathlib import Path
from typing import Any

import click

from sdtool.cli.common import Session, deliver, takes_input, verb, writes_store
from sdtool.cli.values import COUNT, PART, SHARE


@verb("split", "sdtool split images.h5 --train-per-class 30 --test-per-class 30 -o split.h5")
@takes_input
@click.option("--test-share", type=SHARE, help="Of each class's training rows, to hold out.")
@click.option("--fold", type=PART, help="Hold out fold I of N, counting from 0.")
@click.option("--train-per-class", type=COUNT, help="Keep at most this many training rows.")
@click.option("--test-per-class", type=COUNT, help="Keep at most this many test rows.")
@click.option("--keep-unused", is_flag=True, help="Keep other training rows, as unlabelled ones.")
@click.option("--classes", metavar="A,B", help="Keep only these classes.")
@click.option("--drop-test", is_flag=True, help="Leave out the present test rows, for tuning.")
@writes_store
def command(
    session: Session,
    source: Path | None,
    classes: str | None,
    output: Path | None,
    defer: bool,
    **options: Any,
) -> None:
    """Choose the training and the test rows.

    Splits are stratified, and keep each group on one side. Test rows never become training rows.
    If there are none and no option says otherwise, a fifth is held out.
    """
    from sdtool.pipeline.load import load_rows
    from sdtool.pipeline.selection import Split, split

    store = load_rows(source, "split")
    names = [classes] if classes in store.table.classes else classes.split(",") if classes else None
    made = session.made("split", classes=names, seed=session.seed, **options)
    how = Split(classes=names, **options)
    deliver(session, split(store, how, made, session.seed, session.workers), output, defer)
