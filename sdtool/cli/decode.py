from pathlib import Path

import click

from sdtool.cli.common import Session, check_output, deliver, takes_input, verb, writes_store
from sdtool.cli.values import PATH


@verb(
    "decode", "sdtool encode noisy.h5 -f filters.h5 | sdtool refine | sdtool decode -o denoised.h5"
)
@takes_input
@click.option("--compare", type=PATH, help="Print the PSNR against this store of images.")
@writes_store
def command(
    session: Session, source: Path | None, compare: Path | None, output: Path | None, defer: bool
) -> None:
    """Rebuild images from refined codes.

    The result is the signal that encode was given, so whitened images stay whitened.
    """
    from sdtool.analysis.fidelity import psnr, require_comparable
    from sdtool.pipeline.decoding import decode
    from sdtool.pipeline.load import load_rows

    store = decode(load_rows(source, "decode", ["maps"]), session.made("decode"))
    reference = load_rows(compare, "--compare", ["images"]) if compare else None
    check_output(output, [compare])
    if reference:
        require_comparable(store, reference)
    deliver(session, store, output, defer)
    if reference:
        written = load_rows(output, "decode") if output and not defer else store
        click.echo(psnr(written, reference, session.workers), err=output is None)
