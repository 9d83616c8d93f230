"""A table's file as rows of text: a workbook's sheets, or a text file split at each delimiter."""

import csv
import io
import json
import re
import warnings
from collections.abc import Callable, Iterator
from functools import partial
from itertools import islice
from pathlib import Path
from typing import Any

from refresher.errors import RefresherError

Line = tuple[int, list[str]]
Sheet = Callable[[int], Iterator[Line]]
"""Gives each row's number and cells, after skipping this many lines."""

DELIMITERS = ",;\t|"
MAX_BYTES = 200_000_000
WORKBOOKS = (".xlsx", ".xlsm")
csv.field_size_limit(max(csv.field_size_limit(), MAX_BYTES))  # A huge cell fails only its row.


def is_workbook(path: Path) -> bool:
    return path.suffix.lower() in WORKBOOKS


def read(path: Path, encoding: str | None) -> list[Sheet]:
    """`encoding` is the code page of a text file that is not Unicode."""
    if path.suffix.lower() in (".xls", ".xlsb", ".ods", ".numbers"):
        raise RefresherError(f'{path} cannot be read; save it as .xlsx or as "CSV UTF-8"')
    try:
        if path.stat().st_size > MAX_BYTES:
            raise RefresherError(f"{path} is over the limit of {MAX_BYTES // 10**6} MB for a table")
        content = path.read_bytes()
    except OSError as error:
        raise RefresherError(f"cannot read {path}: {error.strerror}") from None
    if is_workbook(path):
        return _sheets(path, content)
    lines = list(io.StringIO(_text(path, content, encoding), newline=None))
    return [partial(_split, lines, delimiter) for delimiter in DELIMITERS]


def _text(path: Path, content: bytes, code_page: str | None) -> str:
    for encoding in filter(None, (json.detect_encoding(content), code_page)):
        try:
            return content.decode(encoding)
        except UnicodeDecodeError:
            continue
    raise RefresherError(
        f"{path} is not {code_page or 'Unicode'} text, and its code page cannot be told for sure; "
        'pass --encoding (cp1252 in Western Europe and the Americas), or save it as "CSV UTF-8"'
    )


def _split(lines: list[str], delimiter: str, skipped: int) -> Iterator[Line]:
    reader = csv.reader(islice(lines, skipped, None), delimiter=delimiter, skipinitialspace=True)
    return ((skipped + reader.line_num, cells) for cells in reader)


def _after(rows: list[Line], skipped: int) -> Iterator[Line]:
    return (row for row in rows if row[0] > skipped)


def _sheets(path: Path, content: bytes) -> list[Sheet]:
    import openpyxl

    try:
        with warnings.catch_warnings(action="ignore"):  # Of styles and extensions that it skips.
            book = openpyxl.load_workbook(io.BytesIO(content), read_only=True, data_only=True)
            sheets = []
            for sheet in (each for each in book.worksheets if each.sheet_state == "visible"):
                sheet.reset_dimensions()  # Many programs state too small a size.
                cells = enumerate(sheet.iter_rows(), 1)
                sheets.append([(number, list(map(_shown, row))) for number, row in cells if row])
    except Exception as error:  # Damage surfaces as any error of zip's, XML's or its own.
        raise RefresherError(f"{path} is not a whole, unencrypted workbook: {error}") from None
    return [partial(_after, rows) for rows in sheets]


def _shown(cell: Any) -> str:
    """As Excel shows it, where that matters to an id."""
    value = cell.value
    if type(value) in (int, float) and value % 1 == 0:
        if value >= 1e15:  # Excel has kept only the first 15 digits.
            return f"{value:.2E}"
        padded = re.fullmatch("0+", cell.number_format or "")
        return str(int(value)).zfill(len(padded[0]) if padded else 0)
    return "" if value is None else str(value)
