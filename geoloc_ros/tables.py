"""CSV files as spreadsheets save them, and cells that stay text when a spreadsheet opens them."""

import csv
import io
import math
import re
from collections.abc import Sequence
from pathlib import Path

from geoloc_ros.errors import InputError

_MAX_BYTES = 100_000_000
_MAX_ROWS = 500_000  # they take about 300 MB to read
_MAX_TITLE_LINES = 50
_UNKNOWN = {"", "nan", "na", "n/a", "#n/a", "null", "none", "-"}
_UNITS = {"m": "m", "s": "s", "deg": "(?:°|deg)", "lat": "°", "lon": "°"}  # a cell may repeat its column's own
_NUMERIC = re.compile(r"[-+−\d.,\s'’]+(?:[eE][-+]?\d+)?(?:m|s|°|deg)?")
_COULD_BE_THOUSANDS = re.compile(r"[-+]?[1-9]\d{0,2}[.,]\d{3}")
_GROUPED = re.compile(r"[-+]?[1-9]\d{0,2}([., '’\xa0\u202f])\d{3}(?:\1\d{3})*(?:(?!\1)[.,]\d+)?")


class Table:
    """The named columns of a CSV file. Other columns, title rows and empty rows are passed over."""

    def __init__(self, path: Path, required: Sequence[str], optional: Sequence[str] = ()) -> None:
        if path.stat().st_size > _MAX_BYTES:
            raise InputError(f"{path} is past the limit of {_MAX_BYTES // 10**6} MB. Split it into parts.")
        self.path = path
        self.notes: list[str] = []
        self.lines: list[int] = []
        text = path.read_text(encoding="utf-8-sig", errors="replace")
        if text.count("\n") > _MAX_ROWS + _MAX_TITLE_LINES:
            raise InputError(f"{path} is past the limit of {_MAX_ROWS:,} rows. Split it into parts.")
        try:
            self._cells = self._read(text, required, optional)
        except csv.Error:
            raise InputError(f"{path} is not a table. Save it as CSV in UTF-8.") from None
        numbers = (cell for cells in self._cells.values() for cell in cells if _NUMERIC.fullmatch(cell))
        self._decimal_marks = {_decimal_mark(cell) for cell in numbers} - {""}

    def _read(self, text: str, required: Sequence[str], optional: Sequence[str]) -> dict[str, list[str]]:
        stream = io.StringIO(text)
        above, header = self._find_header(stream, required, optional)
        columns = {name: header.index(name) for name in (*required, *optional) if name in header}
        if twice := [name for name in columns if header.count(name) > 1]:
            raise InputError(f"{self.path} has two columns named {twice[0]}. Remove one.")
        cells: dict[str, list[str]] = {name: [] for name in (*required, *optional)}
        rows, last_length = csv.reader(stream, delimiter=self._delimiter, skipinitialspace=True), 0
        for row in rows:
            row, line = [cell.strip() for cell in row], above + rows.line_num
            if not any(row) or (row[0].startswith("#") and not any(row[1:])):
                continue
            if any(row[len(header) :]):
                raise InputError(f"{self.path}, line {line}: more cells than columns. Write decimals with a point.")
            if len(row) < last_length and stream.tell() == len(text) and not text.endswith("\n"):
                self.notes.append(f"{self.path.name} is cut short in line {line}, which was left out.")
                break
            last_length = len(row)
            self.lines.append(line)
            for name, column in cells.items():
                column.append(row[columns[name]] if columns.get(name, len(row)) < len(row) else "")
        self.missing = [name for name in optional if name not in columns]
        self.others = [name for name in header if name and name not in columns]
        return cells

    def _find_header(
        self, stream: io.StringIO, required: Sequence[str], optional: Sequence[str]
    ) -> tuple[int, list[str]]:
        """The header's line number and names. It also shows which delimiter the file uses."""
        lacking = list(required)
        for line in range(1, _MAX_TITLE_LINES):
            text = stream.readline().lstrip("# ")
            for self._delimiter in ",;\t|":
                cells = next(csv.reader([text], delimiter=self._delimiter, skipinitialspace=True), [])
                header = ["_".join(re.findall(r"[^\W_]+", cell.lower())) for cell in cells]
                lacking = min(lacking, [name for name in required if name not in header], key=len)
                if not lacking:
                    return line, header
        names = ",".join(required) + (f" and any of {','.join(optional)}" if optional else "")
        raise InputError(f"{self.path} has no column {lacking[0]}. Save it as CSV in UTF-8, headed {names}.")

    def fault(self, row: int, what: str) -> InputError:
        return InputError(f"{self.path}, line {self.lines[row]}: {what}")

    def texts(self, name: str) -> list[str]:
        return self._cells[name]

    def numbers(self, name: str) -> list[float | None]:
        """None where a cell is empty."""
        unit = re.compile(r"(?<=\d)\s?" + _UNITS.get(name.rpartition("_")[2], "") + "$")
        return [
            self._number(row, name, unit.sub("", cell).replace("−", "-")) for row, cell in enumerate(self._cells[name])
        ]

    def _number(self, row: int, name: str, cell: str) -> float | None:
        if cell.lower() in _UNKNOWN:
            return None
        plain = cell
        if _COULD_BE_THOUSANDS.fullmatch(cell):
            mark = cell[-4]
            usual = not self._decimal_marks and mark != self._delimiter
            if not usual and self._decimal_marks != {mark}:
                both = f"{cell.replace(',', '.')} or {cell.replace(mark, '')}"
                raise self.fault(row, f"{name} {cell!r} could be {both}. Use one decimal mark, and no separators.")
        elif grouped := _GROUPED.fullmatch(cell):
            plain = cell.replace(grouped[1], "")
        try:
            number = float(plain.replace(",", "."))
        except ValueError:
            raise self.fault(row, f"{name} {cell[:40]!r} is not a number. Correct it, or leave it empty.") from None
        return number if math.isfinite(number) else None


def _decimal_mark(cell: str) -> str:
    """The mark that a number shows beyond doubt, if any."""
    mark = cell[max(cell.rfind("."), cell.rfind(",")) :][:1]
    return mark if mark in ".," and cell.count(mark) == 1 and not _COULD_BE_THOUSANDS.fullmatch(cell) else ""


def text_cell(text: str) -> str:
    """A leading apostrophe keeps a spreadsheet from running a name as a formula."""
    return f"'{text}" if text.lstrip().startswith(("=", "+", "-", "@")) or text.startswith(("\t", "\r")) else text


def number_cell(number: float | None, decimals: int) -> str:
    return "" if number is None or not math.isfinite(number) else f"{round(number, decimals) + 0.0:.{decimals}f}"
