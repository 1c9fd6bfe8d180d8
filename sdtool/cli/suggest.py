from pathlib import Path

from sdtool.cli.common import (
    Session,
    check_output,
    files_of,
    output_option,
    takes_input,
    verb,
    writing,
)


@verb("suggest", "sdtool suggest images.h5 -o sizes.mk")
@takes_input
@output_option("The Make file to write, in place of standard output.")
def command(session: Session, source: Path | None, output: Path | None) -> None:
    """Size the default recipe for these images, as Make variables."""
    from sdtool.pipeline.load import load_rows
    from sdtool.recipes.sizing import variables

    store = load_rows(source, "suggest", ["images"])
    check_output(output, files_of(store), piped=False)
    lines = (f"{name} ?= {value}\n" for name, value in variables(store, session.workers).items())
    with writing(output) as file:
        file.write("".join(lines).encode())
