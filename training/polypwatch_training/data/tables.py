"""Read CSV tables as spreadsheets save them."""

import csv
import io
import re
from collections.abc import Collection, Iterator
from pathlib import Path

from polypwatch.errors import BadInputError
from polypwatch_serving.files.records import read_text

Row = dict[str, str]
_Rows = Iterator[tuple[str, list[str]]]
_DELIMITERS = ",;\t|"


def read_table(path: Path, required: Collection[str]) -> Iterator[tuple[str, Row]]:
    """Yield each row's place (`file:line`) and its trimmed cells, by lower_case column name.

    The header is the first row that has the required columns, which also settles the delimiter.
    """
    header, rows = _find_header(path, required)
    repeated = {name for name in header if name and header.count(name) > 1}
    if repeated:
        raise BadInputError(f"{path}: the column {min(repeated)} stands twice")
    for where, cells in rows:
        if any(cells[len(header) :]):
            raise BadInputError(f"{where}: {len(cells)} cells under {len(header)} columns")
        row = dict(zip(header, cells + [""] * len(header), strict=False))
        for name in required:
            if not row[name]:
                raise BadInputError(f"{where}: {name} is empty")
        is_header_again = all(row[name].lower() == name for name in required)
        if not is_header_again:
            yield where, row


def _find_header(path: Path, required: Collection[str]) -> tuple[list[str], _Rows]:
    """The column names, and the rows that follow them."""
    text = read_text(path)
    for delimiter in _DELIMITERS:
        rows = _rows(path, text, delimiter)
        for _, cells in rows:
            names = [re.sub(r"[\s-]+", "_", cell.lower()) for cell in cells]
            if set(required) <= set(names):
                return names, rows
    raise BadInputError(f"{path}: no header row has the columns {', '.join(required)}")


def _rows(path: Path, text: str, delimiter: str) -> _Rows:
    reader = csv.reader(io.StringIO(text), delimiter=delimiter, skipinitialspace=True)
    try:
        for cells in reader:
            if any(cell.strip() for cell in cells):
                yield f"{path}:{reader.line_num}", [cell.strip() for cell in cells]
    except csv.Error as error:
        raise BadInputError(f"{path}:{reader.line_num}: {error}") from None
