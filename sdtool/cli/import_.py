from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from sdtool.cli.common import Session, check_output, deliver, stacked, verb, writes_store
from sdtool.cli.values import COUNT, PATH, PATTERN, SIZE
from sdtool.core.errors import UsageError

if TYPE_CHECKING:
    from sdtool.formats.sources import Request

# `apply` takes these too.
reads_files = stacked(
    click.option(
        "--labels", type=PATH, help="A CSV or TSV table of files and labels, or an array."
    ),
    click.option("--file-column", metavar="NAME", help="The table's column of file names."),
    click.option("--label-column", metavar="NAME", help="The table's column of labels."),
    click.option("--group-column", metavar="NAME", help="The table's column of groups."),
    click.option("--group-pattern", type=PATTERN, help="The part of a path that names its group."),
    click.option(
        "--channel-pattern", type=PATTERN, help="The part of a name that says its channel."
    ),
    click.option("--dataset", metavar="KEY", help="The array of images in an HDF5 or .npz file."),
    click.option(
        "--axes", type=click.Choice(["nhwc", "nchw"]), help="Of a four-dimensional array."
    ),
    click.option("--gray", is_flag=True, help="Make the images grey."),
    click.option(
        "--fit", type=click.Choice(["pad", "crop", "stretch"]), help="How to resize (pad)."
    ),
    click.option("--skip-bad", is_flag=True, help="Leave out unreadable files, and record which."),
)


def parse_request(sources: tuple[Path, ...], **options: Any) -> "Request":
    from sdtool.formats.sources import Request

    columns = {role: options.pop(f"{role}_column") for role in ("file", "label", "group")}
    if any(columns.values()) and not (options["labels"] or options.get("test_labels")):
        raise UsageError("the options that name columns need --labels TABLE")
    return Request(sources, columns=columns, **options)


@verb(
    "import",
    "sdtool import photos/ --size 96 -o images.h5",
    "sdtool import slides.zip --labels table.csv --group-column patient -o images.h5",
)
@click.argument("sources", metavar="SOURCE...", type=PATH, nargs=-1, required=True)
@click.option("--test", type=PATH, multiple=True, help="A source of test rows.")
@click.option("--test-labels", type=PATH, help="Their labels, if --labels does not list them.")
@click.option("--unlabelled", type=PATH, multiple=True, help="A source of unlabelled rows.")
@click.option("--size", type=SIZE, help="Bring every image to this size.")
@click.option("--max-size", type=COUNT, help="Bring them to their median size, at most this long.")
@reads_files
@click.option(
    "--kind",
    type=click.Choice(["images", "filters"]),
    default="images",
    help="filters: read a (K,h,w[,C]) array.",
)
@writes_store
def command(
    session: Session,
    sources: tuple[Path, ...],
    kind: str,
    output: Path | None,
    defer: bool,
    **options: Any,
) -> None:
    """Make a store from image files or arrays.

    A SOURCE is a folder, a zip or tar archive, a picture, or a .npy, .npz, HDF5, IDX, CIFAR-10 or
    small NORB file. Folders within it name the classes, below train/ and test/ if it has those.
    """
    from sdtool.pipeline.importing import import_filters, import_rows

    request = parse_request(sources, **options)
    check_output(output, request.paths)
    if kind == "filters":
        if len(sources) > 1 or any(value for name, value in options.items() if name != "dataset"):
            raise UsageError("--kind filters takes one SOURCE, and no option but --dataset")
        deliver(
            session, import_filters(sources[0], request.dataset, session.command), output, defer
        )
        return
    store = import_rows(request, session.command, session.workers, bool(output) and not defer)
    deliver(session, store, output, defer)
