from pathlib import Path
from typing import Any

import click

from sdtool.cli.apply import new_images
from sdtool.cli.common import Session, check_output, files_of, output_option, verb, writing
from sdtool.cli.import_ import reads_files
from sdtool.cli.values import COUNT, PATH, WHOLE
from sdtool.core.errors import SdtoolError, UsageError


@verb(
    "neighbors", "sdtool neighbors descriptors.h5 query.jpg --images images.h5 --sheet similar.png"
)
@click.argument("store_path", metavar="STORE", type=PATH)
@click.argument("queries", metavar="[QUERY]...", type=PATH, nargs=-1)
@click.option(
    "--name", "names", metavar="NAME", multiple=True, help="Query with this row of STORE."
)
@click.option("--row", "numbers", type=WHOLE, multiple=True, help="The same, by its number.")
@click.option("-k", "--count", type=COUNT, default=10, help="Neighbours for each query (10).")
@click.option("--sheet", type=PATH, help="Draw a contact sheet: .png, .svg or .pdf.")
@click.option("--images", type=PATH, help="For the sheet: the store of STORE's images.")
@reads_files
@output_option("The CSV file to write, in place of standard output.")
def command(
    session: Session,
    store_path: Path,
    queries: tuple[Path, ...],
    names: tuple[str, ...],
    numbers: tuple[int, ...],
    count: int,
    sheet: Path | None,
    images: Path | None,
    output: Path | None,
    **options: Any,
) -> None:
    """List the rows most similar to each query, with their distances.

    A QUERY is anything that apply takes, and goes through the store's steps first.
    """
    import numpy as np

    from sdtool.analysis.neighbors import find_neighbors, rows_named
    from sdtool.pipeline.importing import replay
    from sdtool.pipeline.load import load_rows
    from sdtool.pipeline.stages import FEATURES

    if bool(queries) == bool(names or numbers):
        raise UsageError("give either QUERY files, or rows by --name or --row")
    store, workers = load_rows(store_path, "neighbors", FEATURES), session.workers
    shown = load_rows(images, "--images", ["images"]) if images else None
    for path in (output, sheet):
        check_output(path, [*files_of(store, shown), *queries], piped=False)
    if queries:
        asked = replay(store, new_images(session, store, queries, True, **options), "", workers)
        rows = np.arange(len(asked.table))
    else:
        asked, rows = store, np.array([*rows_named(store, names), *numbers])
        if rows.max() >= len(store.table):
            raise SdtoolError(f"{store.name} has only {len(store.table):,} rows")
    found = find_neighbors(store, asked, rows, count, workers)
    if sheet:
        from sdtool.analysis.figures import picture_format, save_figure
        from sdtool.analysis.plots import View, contact_sheet

        form, figure = picture_format(sheet), contact_sheet(found, View(workers, images=shown))
        with writing(sheet) as file:
            save_figure(figure, file, form)
    with writing(output) as file:
        found.write_csv(file)
