"""Label tables, as spreadsheets save them."""

import csv
import io
import re
import unicodedata
from collections import defaultdict
from pathlib import Path
from typing import NamedTuple

from sdtool.core.errors import SdtoolError
from sdtool.formats.files import clean_name
from sdtool.formats.items import SPLIT_WORDS, Item

HEADINGS = {
    "file": (
        *("file", "filename", "filepath", "path", "imagepath", "imagefile", "imagename", "image"),
        *("img", "imageid", "name", "id"),
    ),
    "label": ("label", "class", "classname", "category", "target", "labels", "y"),
    "group": ("group",),
    "split": ("split",),
}
NO_LABEL = ("", "NA", "N/A", "#N/A", "NaN", "nan", "NULL")
TITLE_ROWS = 50

Row = tuple[int, list[str]]  # the line number, and the cells


class Listed(NamedTuple):
    line: int
    file: str
    label: str | None
    group: str | None
    part: str


def apply_table(path: Path, items: list[Item], columns: dict[str, str | None]) -> None:
    """Give `items` the table's labels, groups and split. Those it doesn't list are unlabelled."""
    index = _Index(items)
    given: dict[int, Listed] = {}
    missing = []
    for row in _read(path, columns, index):
        found = index.find(row.file)
        if len(found) > 1:
            first, second = (items[i].name for i in sorted(found)[:2])
            raise SdtoolError(f"{path} line {row.line}: {row.file} could be {first} or {second}")
        if not found:
            missing.append(row)
        elif (earlier := given.setdefault(min(found), row))[2:] != row[2:]:
            raise SdtoolError(f"{path} lines {earlier.line} and {row.line} disagree on {row.file}")
    if missing:
        shown = ", ".join(f"{row.file} (line {row.line})" for row in missing[:5])
        more = f" and {len(missing) - 5} more" if len(missing) > 5 else ""
        raise SdtoolError(f"{path} lists files that are not there: {shown}{more}")
    for item in items:
        item.label = None
    for position, row in given.items():
        item = items[position]
        item.label, item.group, item.part = row.label, row.group, row.part or item.part


class _Index:
    """Finds rows by their name, by the end of it, or by a longer path that ends with it."""

    def __init__(self, items: list[Item]):
        self.whole: dict[str, set[int]] = defaultdict(set)
        self.ends: dict[str, set[int]] = defaultdict(set)
        for position, item in enumerate(items):
            files = [entry.name for entry in item.entries] if len(item.entries) > 1 else []
            for name in (item.name, *files):
                self.whole[name].add(position)
                for end in _ends(name.casefold()):
                    self.ends[end].add(position)
                    self.ends[re.sub(r"\.\w+$|^.*:", "", end)].add(position)

    def find(self, file: str) -> set[int]:
        name = clean_name(file)
        if found := self.whole.get(name) or self.ends.get(name.casefold()):
            return found
        return next((self.whole[end] for end in _ends(name) if end in self.whole), set())


def _ends(name: str) -> list[str]:
    parts = name.split("/")
    return ["/".join(parts[start:]) for start in range(len(parts))]


def _simple(heading: str) -> str:
    return re.sub(r"[\W_]", "", heading.casefold())


def _rows(path: Path, text: str, delimiter: str) -> list[Row]:
    reader = csv.reader(io.StringIO(text, newline=""), delimiter=delimiter, skipinitialspace=True)
    try:
        rows = [(reader.line_num, [cell.strip() for cell in cells]) for cells in reader]
    except csv.Error as error:
        raise SdtoolError(f"{path} line {reader.line_num}: {error}") from None
    return [row for row in rows if any(row[1])]


def _find_columns(cells: list[str], asked: dict[str, str | None]) -> dict[str, int]:
    simple, found = [_simple(cell) for cell in cells], {}
    for role, usual in HEADINGS.items():
        wanted = asked.get(role)
        matches = [name for name in ([_simple(wanted)] if wanted else usual) if name in simple]
        if matches:
            found[role] = simple.index(matches[0])
    others = [i for i, cell in enumerate(cells) if cell and i not in found.values()]
    if "file" in found and "label" not in found and len(others) == 1 and not asked.get("label"):
        found["label"] = others[0]
    return found


def _read(path: Path, asked: dict[str, str | None], index: _Index) -> list[Listed]:
    try:
        text = unicodedata.normalize("NFC", path.read_bytes().decode("utf-8-sig"))
    except UnicodeDecodeError:
        raise SdtoolError(f"{path} is not UTF-8 text; save it as CSV UTF-8") from None
    # Fixed-width exports pad their text with NULs.
    readings = [_rows(path, text.replace("\0", ""), delimiter) for delimiter in "\t;,"]
    headed = any(asked.values())
    for place in range(TITLE_ROWS):
        for rows in readings:
            cells = rows[place][1] if place < len(rows) else []
            columns = _find_columns(cells, asked)
            if {"file", "label"} <= columns.keys() and not index.find(cells[columns["file"]]):
                for role, name in asked.items():
                    if name and role not in columns:
                        raise SdtoolError(f"{path} has no column {name!r}")
                body = [row for row in rows[place + 1 :] if row[1] != cells]
                if not body:
                    raise SdtoolError(f"{path} lists no file below its header")
                return [_listed(path, row, columns, len(cells)) for row in body]
            headed |= {"file", "group"} <= columns.keys() or {"file", "split"} <= columns.keys()
            if len(cells) == 2 and index.find(cells[0]) and not headed:
                return [_listed(path, row, {"file": 0, "label": 1}, 2) for row in rows[place:]]
    raise SdtoolError(
        f"{path} has no header with the columns {asked.get('file') or 'file'!r} and "
        f"{asked.get('label') or 'label'!r}; name yours with --file-column and --label-column"
    )


def _listed(path: Path, row: Row, columns: dict[str, int], width: int) -> Listed:
    line, cells = row
    if any(cells[width:]):
        raise SdtoolError(f"{path} line {line} has more cells than the header; quote its text")
    value = defaultdict(str, {role: "".join(cells[i : i + 1]) for role, i in columns.items()})
    if "\n" in value["file"] + value["label"]:
        raise SdtoolError(f"{path} line {line}: a cell runs over several lines; close its quote")
    if not value["file"]:
        raise SdtoolError(f"{path} line {line} names no file")
    part = value["split"].lower()
    if part and part not in SPLIT_WORDS:
        raise SdtoolError(f"{path} line {line}: the split {part!r} is not train, val or test")
    label = None if value["label"] in NO_LABEL else value["label"]
    return Listed(line, value["file"], label, value["group"] or None, part)
