from pathlib import Path

import click

from sdtool.cli.common import (
    Session,
    check_output,
    files_of,
    output_option,
    takes_input,
    verb,
    writing,
)
from sdtool.core.errors import SdtoolError, UsageError

SUFFIXES = {
    ".csv": "csv",
    ".npy": "npy",
    ".npz": "npz",
    ".libsvm": "libsvm",
    ".svm": "libsvm",
    ".txt": "libsvm",
}


@verb(
    "export",
    "sdtool export result.h5 -o labels.csv",
    "sdtool export descriptors.h5 -o features.npz",
)
@takes_input
@click.option(
    "--format",
    "form",
    type=click.Choice(["csv", "npy", "npz", "libsvm"]),
    help="By default, from the output's suffix; csv on standard output.",
)
@click.option("--rows", type=click.Choice(["all", "train", "test"]), default="all", help="Which.")
@output_option("The file to write.")
def command(
    session: Session, source: Path | None, form: str | None, rows: str, output: Path | None
) -> None:
    """Write a store's rows for other programs."""
    import numpy as np

    from sdtool.formats.export import WRITERS, Export
    from sdtool.pipeline.load import load
    from sdtool.pipeline.runner import Runner
    from sdtool.pipeline.store import FilterStore

    form = form or (SUFFIXES.get(output.suffix.lower()) if output else "csv")
    if not form:
        raise UsageError(f"the suffix of {output} names no format; pass --format")
    store = load(source)
    check_output(output, files_of(store), piped=form in ("npy", "npz"))
    if isinstance(store, FilterStore):
        if form not in ("npy", "npz"):
            raise SdtoolError("filters export as .npy or .npz")
        filters = store.bank.filters
        export = Export([filters], filters.shape, filters.dtype, None)
    else:
        table, runner = store.table, Runner(store.graph, session.workers)
        index = {"all": np.arange(len(table)), "train": table.training, "test": table.test}[rows]
        shape, predictions = (len(index), *store.shape), store.kind == "predictions"
        export = Export(runner.batches(index), shape, runner.dtype, table[index], predictions)
    with writing(output) as file:
        WRITERS[form](file, export)
