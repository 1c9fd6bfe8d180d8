"""A report's table as text, CSV, Markdown and HTML. In each, the user's text stays text."""

import base64
import csv
import html
import io
import re

import numpy as np

from sdtool.analysis.report import Table
from sdtool.core.text import printable
from sdtool.formats.export import as_text

STYLE = (
    "body{font:15px system-ui,sans-serif;margin:2rem;color:#222}table{border-collapse:collapse}"
    "th,td{padding:.3rem .7rem;border-bottom:1px solid #ddd;text-align:left}img{max-width:100%}"
)


def _number(value: float) -> str:
    return f"{value:,.0f}" if abs(value) >= 1000 else f"{value:.2f}"


def _cells(table: Table) -> list[list[str]]:
    """The header, and then each line with its mean ± standard deviation."""
    repeated = any(len(line.figures["accuracy %"]) > 1 for line in table.lines)
    rows = [[*table.options, *["runs"] * repeated, *table.figures]]
    for line in table.lines:
        rows.append(
            [*map(printable, line.options), *[str(len(line.figures["accuracy %"]))] * repeated]
        )
        for values in (line.figures.get(name, []) for name in table.figures):
            spread = f" ± {_number(float(np.std(values, ddof=1)))}" if len(values) > 1 else ""
            rows[-1].append(_number(float(np.mean(values))) + spread if values else "")
    return [list(map(printable, rows[0])), *rows[1:]]


def as_terminal(table: Table) -> str:
    rows = _cells(table)
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return "".join("  ".join(map(str.ljust, row, widths)).rstrip() + "\n" for row in rows)


def as_csv(table: Table) -> str:
    text = io.StringIO()
    write = csv.writer(text).writerow
    titles = [title for name in table.figures for title in (name, f"{name} sd")]
    write(map(as_text, [*table.options, "runs", *titles]))
    for line in table.lines:
        cells = [*map(as_text, line.options), str(len(line.figures["accuracy %"]))]
        for values in (line.figures.get(name, []) for name in table.figures):
            cells.append(f"{np.mean(values):.6g}" if values else "")
            cells.append(f"{np.std(values, ddof=1):.6g}" if len(values) > 1 else "")
        write(cells)
    return text.getvalue()


def as_markdown(table: Table) -> str:
    header, *rows = (
        [re.sub(r"([\\`*_\[\]<>|&~$!])", r"\\\1", c) for c in row] for row in _cells(table)
    )
    return "".join(f"| {' | '.join(row)} |\n" for row in [header, ["---"] * len(header), *rows])


def as_html(table: Table) -> str:
    rows = "".join(
        "<tr>" + "".join(f"<{tag}>{html.escape(cell)}</{tag}>" for cell in row) + "</tr>\n"
        for number, row in enumerate(_cells(table))
        for tag in ["td" if number else "th"]
    )
    picture = base64.b64encode(as_picture(table)).decode()
    return (
        f'<!doctype html>\n<html lang="en"><meta charset="utf-8"><title>sdtool report</title>\n'
        f"<style>{STYLE}</style>\n<h1>sdtool report</h1>\n<table>\n{rows}</table>\n"
        f'<p><img alt="The accuracy of each line" src="data:image/png;base64,{picture}">'
        "</p></html>\n"
    )


def as_picture(table: Table) -> bytes:
    """Each line's accuracy, and beside it the accuracy against each measured figure."""
    from sdtool.analysis.figures import label, log_scale, new_figure, save_figure

    measured = table.figures[2:]
    figure = new_figure(8 + 3 * len(measured), max(3.2, 1 + 0.22 * len(table.lines)))
    first, *others = figure.subplots(1, 1 + len(measured), squeeze=False)[0]
    accuracy = [line.figures["accuracy %"] for line in table.lines]
    means, places = [np.mean(values) for values in accuracy], range(len(accuracy))
    spreads = [np.std(values, ddof=1) if len(values) > 1 else 0 for values in accuracy]
    first.errorbar(means, places, xerr=spreads, fmt="o")
    names = [
        f"{i + 1}: " + label(", ".join(filter(None, line.options)), 60)
        for i, line in enumerate(table.lines)
    ]
    first.set_yticks(places, names)
    first.set(xlabel="accuracy %", ylim=(len(accuracy) - 0.5, -0.5))
    first.grid(alpha=0.3)
    for axes, name in zip(others, measured, strict=True):
        axes.set(xlabel=label(name), ylabel="accuracy %")
        log_scale(axes, "x")
        for place, line in enumerate(table.lines):
            if name in line.figures:
                point = float(np.mean(line.figures[name])), float(means[place])
                axes.plot(*point, "o", color="C0")
                axes.annotate(str(place + 1), point, (4, 2), textcoords="offset points")
    picture = io.BytesIO()
    save_figure(figure, picture, "png")
    return picture.getvalue()


def render(table: Table, form: str) -> bytes:
    if form == "png":
        return as_picture(table)
    texts = {"text": as_terminal, "csv": as_csv, "markdown": as_markdown, "html": as_html}
    return texts[form](table).encode(errors="backslashreplace")
