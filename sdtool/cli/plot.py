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
from sdtool.cli.values import COUNT, PATH, WHOLE

PLOTS = (
    "filters",
    "curve",
    "samples",
    "images",
    "maps",
    "reconstructions",
    "confusion",
    "mistakes",
)


@verb(
    "plot",
    "sdtool plot filters.h5 -o filters.png",
    "sdtool plot result.h5 --what mistakes -o worst.png",
)
@takes_input
@click.option("--what", type=click.Choice(PLOTS), help="By default, what suits the store.")
@click.option("--count", type=COUNT, help="How many images or maps to show.")
@click.option("--row", type=WHOLE, default=0, help="The first row to show (0).")
@click.option("--images", type=PATH, help="For mistakes: the store of the images.")
@output_option("The picture to write: .png, .svg or .pdf.", required=True)
def command(
    session: Session,
    source: Path | None,
    what: str | None,
    count: int | None,
    row: int,
    images: Path | None,
    output: Path,
) -> None:
    """Draw a store.

    \b
    of filters      filters, curve (of learning), samples (of a Boltzmann machine)
    of images       images
    of maps         maps (of one row), reconstructions (from refined codes)
    of predictions  confusion, mistakes (the most confident ones)
    """
    from sdtool.analysis.figures import picture_format, save_figure
    from sdtool.analysis.plots import View, draw
    from sdtool.pipeline.load import load, load_rows

    form, store = picture_format(output), load(source)
    shown = load_rows(images, "--images", ["images"]) if images else None
    check_output(output, files_of(store, shown))
    figure = draw(store, what, View(session.workers, count, row, shown, session.seed))
    with writing(output) as file:
        save_figure(figure, file, form)
