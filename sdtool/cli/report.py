from pathlib import Path

import click

from sdtool.cli.common import Session, check_output, output_option, verb, writing
from sdtool.cli.values import PATH
from sdtool.core.errors import UsageError

SUFFIXES = {".txt": "text", ".csv": "csv", ".md": "markdown", ".html": "html", ".png": "png"}


@verb("report", "sdtool report sweep/*.h5 -o report.html", "sdtool report fold-*/result.h5 --pool")
@click.argument("sources", metavar="RESULT...", type=PATH, nargs=-1, required=True)
@click.option(
    "--format",
    "form",
    type=click.Choice(list(SUFFIXES.values())),
    help="By default, from the output's suffix.",
)
@click.option("--pool", is_flag=True, help="The results are folds: give their one pooled score.")
@output_option("The file to write, in place of standard output.")
def command(
    session: Session, sources: tuple[Path, ...], form: str | None, pool: bool, output: Path | None
) -> None:
    """Put results in one table, with a column for each option that differs.

    Results that differ only in their seeds or folds share a row, with their mean and spread.
    A .json file from `analyze sparsity` adds its figures to the results that were made from
    those codes.
    """
    from sdtool.analysis import report
    from sdtool.analysis.tables import render

    form = form or (SUFFIXES.get(output.suffix.lower()) if output else "text")
    if not form:
        raise UsageError(f"the suffix of {output} names no format; pass --format")
    check_output(output, sources, piped=False)
    results = report.read_results(sources, session.workers)
    content = report.pooled(results).encode() if pool else render(report.tabulate(results), form)
    with writing(output) as file:
        file.write(content)
