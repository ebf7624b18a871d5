"""CSV files as spreadsheets save them, and cells that stay text when a spreadsheet opens them."""

import csv
import math
import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import partial
from itertools import islice
from pathlib import Path
from typing import TextIO

import numpy as np

from geoloc_ros.arrays import Array
from geoloc_ros.errors import InputError

_MAX_LINE = 2**20  # characters; a file of another kind may have no line ends at all
_MAX_TITLE_LINES = 50
_UNKNOWN = {"", "nan", "na", "n/a", "#n/a", "null", "none", "-"}
_UNITS = {"m": "m", "s": "s", "deg": "(?:°|deg)", "lat": "°", "lon": "°"}  # a cell may repeat its column's own
_NUMERIC = re.compile(r"[-+−\d.,\s'’]+(?:[eE][-+]?\d+)?(?:m|s|°|deg)?")
_COULD_BE_THOUSANDS = re.compile(r"[-+]?[1-9]\d{0,2}[.,]\d{3}")
_GROUPED = re.compile(r"[-+]?[1-9]\d{0,2}([., '’\xa0\u202f])\d{3}(?:\1\d{3})*(?:(?!\1)[.,]\d+)?")


class Table:
    """The named columns of a CSV file. Other columns, title rows and empty rows are passed over."""

    max_bytes = 100_000_000
    max_rows = 500_000  # they take about 300 MB to read

    def __init__(self, path: Path, required: Sequence[str], optional: Sequence[str] = ()) -> None:
        if path.stat().st_size > self.max_bytes:
            raise InputError(f"{path} is past the limit of {self.max_bytes // 10**6:,} MB. Split it into parts.")
        self.path = path
        self.notes: list[str] = []
        self.lines: list[int] = []
        self._names = (*required, *optional)
        self._decimal_marks: set[str] = set()
        with path.open(encoding="utf-8-sig", errors="replace") as stream:
            count = 1 + sum(text.count("\n") for text in iter(partial(stream.read, _MAX_LINE), ""))
            if count > self.max_rows + _MAX_TITLE_LINES:
                raise InputError(f"{path} is past the limit of {self.max_rows:,} rows. Split it into parts.")
            stream.seek(0)
            try:
                self._load(self._rows(stream, self._find_header(stream, required, optional)), count)
            except csv.Error:
                raise InputError(f"{path} is not a table. Save it as CSV in UTF-8.") from None

    def _find_header(self, stream: TextIO, required: Sequence[str], optional: Sequence[str]) -> int:
        """The header's line number. It also shows which delimiter the file uses."""
        lacking = list(required)
        for line in range(1, _MAX_TITLE_LINES):
            text = stream.readline(_MAX_LINE).lstrip("# ")
            for self._delimiter in ",;\t|":
                cells = next(csv.reader([text], delimiter=self._delimiter, skipinitialspace=True), [])
                self._header = ["_".join(re.findall(r"[^\W_]+", cell.lower())) for cell in cells]
                lacking = min(lacking, [name for name in required if name not in self._header], key=len)
                if not lacking:
                    if twice := [name for name in self._names if self._header.count(name) > 1]:
                        raise InputError(f"{self.path} has two columns named {twice[0]}. Remove one.")
                    self.missing = [name for name in optional if name not in self._header]
                    self.others = [name for name in self._header if name and name not in self._names]
                    return line
        names = ",".join(required) + (f" and any of {','.join(optional)}" if optional else "")
        raise InputError(f"{self.path} has no column {lacking[0]}. Save it as CSV in UTF-8, headed {names}.")

    def _rows(self, stream: TextIO, above: int) -> Iterator[list[str]]:
        """Rows as wide as the header. Each adds its number to `lines`."""
        text, width, last = "", len(self._header), list[str]()
        texts = ((text := line) for line in iter(partial(stream.readline, _MAX_LINE), ""))
        rows = csv.reader(texts, delimiter=self._delimiter, skipinitialspace=True)
        for row in rows:
            first, line = row[0].strip() if row else "", above + rows.line_num
            if (not first or first[0] == "#") and not "".join(row[1:]).strip():
                continue
            if len(row) > width and "".join(row[width:]).strip():
                raise InputError(f"{self.path}, line {line}: more cells than columns. Write decimals with a point.")
            if text[-1] != "\n" and self._is_cut(row, last):
                self.notes.append(f"{self.path.name} is cut short in line {line}, which was left out.")
                return
            last = row
            self.lines.append(line)
            yield row if len(row) == width else (row + [""] * width)[:width]

    def _is_cut(self, row: list[str], before: list[str]) -> bool:
        """Of a last row with no line end."""
        return len(row) < len(before)

    def _load(self, rows: Iterator[list[str]], most: int) -> None:
        self._hold(rows)

    def _hold(self, rows: Iterator[list[str]]) -> None:
        columns = dict(zip(self._header, zip(*rows, strict=True), strict=False))
        self._cells = {name: list(map(str.strip, columns.get(name) or [""] * len(self.lines))) for name in self._names}
        for mark in {".", ","} - self._decimal_marks:
            marked = (cell for cells in self._cells.values() if mark in "".join(cells) for cell in cells)
            if any(_NUMERIC.fullmatch(cell) and _decimal_mark(cell) == mark for cell in marked):
                self._decimal_marks.add(mark)

    def fault(self, row: int, what: str) -> InputError:
        return InputError(f"{self.path}, line {self.lines[row]}: {what}")

    def texts(self, name: str) -> list[str]:
        return self._cells[name]

    def numbers(self, name: str) -> list[float | None]:
        """None where a cell is empty."""
        return [None if math.isnan(number) else number for number in self._column(name).tolist()]

    def _column(self, name: str) -> Array:
        cells = self._cells[name]
        text = "".join(cells)
        if all(self._is_decimal(mark) for mark in ".," if mark in text):
            with suppress(ValueError):  # plain numbers are ten times as quick to read
                numbers = np.array([cell.replace(",", ".") or "nan" for cell in cells], float)
                return np.where(np.isfinite(numbers), numbers, np.nan)
        unit = re.compile(r"(?<=\d)\s?" + _UNITS.get(name.rpartition("_")[2], "") + "$")
        bare = (unit.sub("", cell).replace("−", "-") for cell in cells)
        return np.array([self._number(row, name, cell) for row, cell in enumerate(bare)], float)

    def _is_decimal(self, mark: str) -> bool:
        return self._decimal_marks == {mark} or (not self._decimal_marks and mark != self._delimiter)

    def _number(self, row: int, name: str, cell: str) -> float | None:
        if cell.lower() in _UNKNOWN:
            return None
        plain = cell
        if _COULD_BE_THOUSANDS.fullmatch(cell):
            mark = cell[-4]
            if not self._is_decimal(mark):
                both = f"{cell.replace(',', '.')} or {cell.replace(mark, '')}"
                raise self.fault(row, f"{name} {cell!r} could be {both}. Use one decimal mark, and no separators.")
        elif grouped := _GROUPED.fullmatch(cell):
            plain = cell.replace(grouped[1], "")
        try:
            number = float(plain.replace(",", "."))
        except ValueError:
            raise self.fault(row, f"{name} {cell[:40]!r} is not a number. Correct it, or leave it empty.") from None
        return number if math.isfinite(number) else None


class NumberTable(Table):
    """A long table of numbers alone, as `values`, which is NaN where a cell is empty. Its text is not kept."""

    max_bytes = 2_000_000_000
    max_rows = 15_000_000  # ten hours at 400 Hz, in 840 MB
    _BLOCK_ROWS = 2_000

    def _load(self, rows: Iterator[list[str]], most: int) -> None:
        values, count = np.empty((most, len(self._names))), 0
        while block := list(islice(rows, self._BLOCK_ROWS)):
            if block[-1][0].lower().startswith(("total", "sum")):  # a spreadsheet's last row
                del block[-1], self.lines[-1]
            self._hold(iter(block))
            values[count : count + len(block)] = np.column_stack([self._column(name) for name in self._names])
            count += len(block)
            self.lines.clear()
        self.values = values[:count]

    def _is_cut(self, row: list[str], before: list[str]) -> bool:
        """A logger writes the same decimals in each row, so a number that has lost two or more was cut."""
        digits = [len(re.split("[.,]", cells[-1].strip() + ".")[1]) for cells in (row, before or row)]
        return len(row) < len(before) or digits[0] < digits[1] - 1


def _decimal_mark(cell: str) -> str:
    """The mark that a number shows beyond doubt, if any."""
    mark = cell[max(cell.rfind("."), cell.rfind(",")) :][:1]
    return mark if mark in ".," and cell.count(mark) == 1 and not _COULD_BE_THOUSANDS.fullmatch(cell) else ""


def text_cell(text: str) -> str:
    """A leading apostrophe keeps a spreadsheet from running a name as a formula."""
    return f"'{text}" if text.lstrip().startswith(("=", "+", "-", "@")) or text.startswith(("\t", "\r")) else text


def number_cell(number: float | None, decimals: int) -> str:
    return "" if number is None or not math.isfinite(number) else f"{round(number, decimals) + 0.0:.{decimals}f}"
