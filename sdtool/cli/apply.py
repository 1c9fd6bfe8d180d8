from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from sdtool.cli.common import Session, check_output, deliver, print_score, verb, writes_store
from sdtool.cli.import_ import parse_request, reads_files
from sdtool.cli.values import PATH
from sdtool.core.errors import UsageError

if TYPE_CHECKING:
    from sdtool.pipeline.store import Store


def new_images(
    session: Session, model: "Store", sources: tuple[Path, ...], thorough: bool, **options: Any
) -> "Store":
    """A store as it is, or files imported as the model's were."""
    from sdtool.pipeline.importing import import_like
    from sdtool.pipeline.load import load_rows
    from sdtool.pipeline.storefile import is_store

    piped = not sources or str(sources[0]) == "-"
    if not piped and not (len(sources) == 1 and is_store(sources[0])):
        return import_like(model, parse_request(sources, **options), session.workers, thorough)
    if any(options.values()):
        raise UsageError("the options for reading files do not apply to a store")
    return load_rows(None if piped else sources[0], "apply", ["images", "vectors"])


@verb("apply", "sdtool apply result.h5 new-photos/ -o new.h5 && sdtool export new.h5 -o labels.csv")
@click.argument("model_path", metavar="STORE", type=PATH)
@click.argument("sources", metavar="[SOURCE]...", type=PATH, nargs=-1)
@reads_files
@writes_store
def command(
    session: Session,
    model_path: Path,
    sources: tuple[Path, ...],
    output: Path | None,
    defer: bool,
    **options: Any,
) -> None:
    """Replay a store's steps on new images.

    A SOURCE is anything that import reads, or a store of freshly imported images.
    """
    from sdtool.pipeline.importing import replay
    from sdtool.pipeline.load import load_rows

    check_output(output, [model_path, *sources, options["labels"]])
    model, written = load_rows(model_path, "apply"), bool(output) and not defer
    images = new_images(session, model, sources, written, **options)
    store = replay(model, images, session.command, session.workers)
    deliver(session, store, output, defer)
    if store.kind == "predictions" and written and (store.table.labels >= 0).any():
        print_score(session, store, output, defer)
