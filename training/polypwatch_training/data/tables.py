"""Read CSV tables as spreadsheets save them."""

import csv
import io
import re
from collections.abc import Collection, Iterator
from pathlib import Path

from polypwatch.errors import BadInputError
from polypwatch_serving.records import read_text

Row = dict[str, str]
_DELIMITERS = ",;\t|"


def read_table(path: Path, required: Collection[str]) -> Iterator[tuple[str, Row]]:
    """Yield each row's place (`file:line`) and its trimmed cells, by lower_case column name.

    The header is the first row that has the required columns, which also settles the delimiter.
    """
    text = read_text(path)
    for delimiter in _DELIMITERS:
        rows = _rows(path, text, delimiter)
        names = ([re.sub(r"[\s-]+", "_", cell.lower()) for cell in cells] for _, cells in rows)
        if header := next((row for row in names if set(required) <= set(row)), None):
            break
    else:
        raise BadInputError(f"{path}: no header row has the columns {', '.join(required)}")
    if twice := {name for name in header if name and header.count(name) > 1}:
        raise BadInputError(f"{path}: the column {min(twice)} stands twice")
    for where, cells in rows:
        if any(cells[len(header) :]):
            raise BadInputError(f"{where}: {len(cells)} cells under {len(header)} columns")
        row = dict(zip(header, cells + [""] * len(header), strict=False))
        if empty := [name for name in required if not row[name]]:
            raise BadInputError(f"{where}: {empty[0]} is empty")
        if not all(row[name].lower() == name for name in required):  # a repeated header
            yield where, row


def _rows(path: Path, text: str, delimiter: str) -> Iterator[tuple[str, list[str]]]:
    reader = csv.reader(io.StringIO(text), delimiter=delimiter, skipinitialspace=True)
    try:
        for cells in reader:
            if any(cell.strip() for cell in cells):
                yield f"{path}:{reader.line_num}", [cell.strip() for cell in cells]
    except csv.Error as error:
        raise BadInputError(f"{path}:{reader.line_num}: {error}") from None
