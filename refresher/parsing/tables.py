"""Read tables as people and spreadsheets save them."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from refresher.errors import RefresherError, Refused
from refresher.parsing import spreadsheet_reader
from refresher.parsing.paths import photo_path

HEADER_WITHIN_LINES = 50


@dataclass(frozen=True)
class Row:
    place: str
    """The file and line, for messages."""
    cells: dict[str, str]
    surplus: int = 0
    """How many filled cells lie beyond the last column."""

    def __getitem__(self, column: str) -> str:
        return self.cells.get(column, "")

    def check_width(self) -> None:
        if self.surplus:
            raise Refused(
                "bad_row", "more cells than columns; quote values that hold the delimiter"
            )


class Table:
    """A CSV file or a workbook, with named columns."""

    def __init__(
        self,
        path: Path,
        required: Sequence[str],
        optional: Sequence[str] = (),
        encoding: str | None = None,
    ) -> None:
        self.path = path
        self._names = {_squash(name): name for name in (*required, *optional)}
        self._header_line, self._sheet, self._header = self._find_header(required, encoding)
        self.columns = [name for name in self._header if name in self._names.values()]
        if repeated := {name for name in self.columns if self.columns.count(name) > 1}:
            raise RefresherError(f"{path} has more than one {', '.join(sorted(repeated))} column")
        self.ignored_columns = [name for name in self._header if name and name not in self.columns]

    def __iter__(self) -> Iterator[Row]:
        for number, raw in self._sheet(self._header_line):
            cells = [cell.strip() for cell in raw]
            named = dict(zip(self._header, cells, strict=False))
            place = f"{self.path.name} line {number}"
            spans = any("\n" in named.get(column, "") for column in self.columns)
            if spans and not spreadsheet_reader.is_workbook(self.path):
                raise RefresherError(
                    f"{place}: a cell spans lines; perhaps a quotation mark was never closed"
                )
            if any(cells) and self._read_names(cells) != self._header:
                beyond = (
                    () if spreadsheet_reader.is_workbook(self.path) else cells[len(self._header) :]
                )
                yield Row(place, named, sum(map(bool, beyond)))

    def photo(self, row: Row) -> Path:
        if not row["photo"]:
            raise Refused("missing", "the photo cell is empty")
        return photo_path(self.path.parent, row["photo"])

    def _find_header(
        self, required: Sequence[str], encoding: str | None
    ) -> tuple[int, spreadsheet_reader.Sheet, list[str]]:
        closest: list[str] = []
        found = []
        for sheet in spreadsheet_reader.read(self.path, encoding):
            for skipped in range(HEADER_WITHIN_LINES):
                number, cells = next(sheet(skipped), (0, []))
                if set(required) <= set(header := self._read_names(cells)):
                    found.append((number, sheet, header))
                    break
                closest = max(closest, header, key=lambda row: len(set(required) & set(row)))
        if len(found) > 1 and spreadsheet_reader.is_workbook(self.path):
            raise RefresherError(f"{self.path} has a table on several sheets; hide all but one")
        if found:
            return min(found, key=lambda each: each[0])
        missing = ", ".join(name for name in required if name not in closest)
        raise RefresherError(
            f"{self.path} has no {missing} column; its header must name {', '.join(required)}"
        )

    def _read_names(self, cells: Sequence[str]) -> list[str]:
        return [self._names.get(_squash(cell), cell.strip()) for cell in cells]


def _squash(name: str) -> str:
    return re.sub(r"[\W_]+", "", name[:200]).casefold()
