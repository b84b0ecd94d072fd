"""Write tables, a row at a time, in which text stays text when a spreadsheet opens them."""

import csv
import itertools
import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Self

import xlsxwriter

Cell = str | int | float | None
AddRow = Callable[[Sequence[Cell]], object]

# What a spreadsheet would take for a formula, or for a number, a date or a time.
_NOT_KEPT_AS_TEXT = re.compile(r"\s*[=+\-@].*|[\t\r].*|[.,]?\d[\d\s.,:/%eE+-]*", re.DOTALL)
_WIDE_COLUMNS = {"video", "result", "problem", "remark", "report", "source"}


@contextmanager
def csv_table(path: Path, columns: Sequence[str]) -> Iterator[AddRow]:
    """CSV has no types, so such text gets an apostrophe before it, as if it had been typed."""

    def guarded(cell: Cell) -> Cell:
        return f"'{cell}" if isinstance(cell, str) and _NOT_KEPT_AS_TEXT.fullmatch(cell) else cell

    # By its byte-order mark, Excel knows that the file is UTF-8.
    with path.open("w", encoding="utf-8-sig", errors="replace", newline="") as file:
        writer = csv.writer(file)
        writer.writerow(columns)
        yield lambda row: writer.writerow(map(guarded, row))


class Workbook:
    """An .xlsx file, in which each cell has its type, whatever the reader's language."""

    def __init__(self, path: Path) -> None:
        self._book = xlsxwriter.Workbook(path, {"constant_memory": True})
        self._bold = self._book.add_format({"bold": True})
        self._text = self._book.add_format({"num_format": "@"})  # also after it is edited

    def sheet(self, name: str, columns: Sequence[str]) -> AddRow:
        sheet = self._book.add_worksheet(name)
        sheet.freeze_panes(1, 1)
        sheet.write_row(0, 0, columns, self._bold)
        for number, column in enumerate(columns):
            sheet.set_column(number, number, 40 if column in _WIDE_COLUMNS else len(column) + 6)
        row_numbers = itertools.count(1)

        def add_row(cells: Sequence[Cell]) -> None:
            row = next(row_numbers)
            for column, cell in enumerate(cells):
                if isinstance(cell, str):
                    text = cell.encode(errors="replace").decode()  # a file's name may not be UTF-8
                    sheet.write_string(row, column, text, self._text)
                elif cell is not None:
                    sheet.write_number(row, column, cell)

        return add_row

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        try:
            self._book.close()
        except xlsxwriter.exceptions.FileCreateError as error:
            raise error.args[0] from None  # the OSError, such as a full disk
