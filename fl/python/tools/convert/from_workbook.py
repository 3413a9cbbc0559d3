"""Excel workbooks, read by openpyxl a row at a time. A line of the CSV is a row of the sheet."""

import functools
import itertools
import re
import zipfile
from collections.abc import Iterator, Sequence
from typing import Any, BinaryIO

import openpyxl
from conversion import (
    DATA,
    NO_TABLE,
    OVER_LIMIT,
    Description,
    Refusal,
    Request,
    cell_text,
    folded,
    listing,
    rounded_ids,
    write_rows,
)
from openpyxl.cell.read_only import EMPTY_CELL
from openpyxl.utils.escape import unescape

SEARCH_ROWS = 100  # as in a text file
MOST_ROWS = 1 << 20  # Excel's own limit
ROUNDED_FROM = 1e15  # Excel keeps 15 digits of a number


def open_workbook(results: bool) -> Any:
    """With `results`, a formula's cell has the value that was saved with it."""
    file = open(DATA, "rb")  # noqa: SIM115 (rows are read from it until the process ends)
    return openpyxl.load_workbook(file, read_only=True, data_only=results, keep_links=False)


def rows_of(sheet: Any) -> Iterator[Sequence[Any]]:
    sheet.reset_dimensions()  # some programs declare too small a size, which would lose rows
    for number, row in enumerate(sheet.iter_rows(), 1):
        if number > MOST_ROWS:
            raise Refusal(f"a sheet has more than {MOST_ROWS} rows, which is Excel's limit")
        yield row


@functools.cache
def zero_filled(number_format: str | None) -> int:
    """The width of a format such as 000000, which shows 123 as 000123; or else 0."""
    filled = re.fullmatch(r"(0{2,40})(;.*)?", number_format or "")
    return len(filled[1]) if filled else 0


def text_of(cell: Any, mark: str) -> str:
    if isinstance(cell.value, str):
        return str(unescape(cell.value)).strip()  # a carriage return is stored as _x000D_
    text = cell_text(cell.value, mark)
    return text.zfill(zero_filled(cell.number_format)) if text.isdigit() else text


def texts_of(row: Sequence[Any], mark: str) -> list[str]:
    """The cells of a row, up to the last that is not empty."""
    texts = [text_of(cell, mark) for cell in row]
    while texts and not texts[-1]:
        texts.pop()
    return texts


def find_header(sheet: Any, request: Request) -> tuple[int, int]:
    """How well the sheet's best row fits as a header, and its number.

    The fit is 0 without the id, and 2 with any marker column too.
    """
    best = (0, 0)
    last = request.header_line or SEARCH_ROWS
    for number, row in enumerate(itertools.islice(rows_of(sheet), last), 1):
        names = set(map(folded, texts_of(row, ".")))
        if number < request.header_line or folded(request.id[0]) not in names:
            continue
        if request.marker is None or folded(request.marker) in names:
            return 2, number
        if best == (0, 0):
            best = (1, number)
    return best


def choose_sheet(workbook: Any, request: Request, description: Description) -> Any:
    """The one sheet whose header has the job's columns."""
    sheets = workbook.worksheets
    titles = listing([sheet.title for sheet in sheets])
    if request.sheet is not None:
        sheets = [sheet for sheet in sheets if folded(sheet.title) == folded(request.sheet)]
        if not sheets:
            raise Refusal(f'"sheet" is "{request.sheet}", but its sheets are {titles}', NO_TABLE)

    headers = {sheet: find_header(sheet, request) for sheet in sheets}
    fitting = [sheet for sheet in sheets if headers[sheet][0] > 0]
    fitting = [sheet for sheet in fitting if sheet.sheet_state == "visible"] or fitting
    fitting = [sheet for sheet in fitting if headers[sheet][0] == 2] or fitting
    if not fitting:
        raise Refusal(
            f'no header names the id column "{request.id[0]}" in the sheets '
            f'{listing([sheet.title for sheet in sheets])}. Set "id" to its name, or check '
            '"header_line"',
            NO_TABLE,
        )
    if len(fitting) > 1:
        raise Refusal(
            f"several sheets have the job's columns: {listing([s.title for s in fitting])}. "
            'Set "sheet" to the one that is meant'
        )

    (chosen,) = fitting
    description.header_line = headers[chosen][1]
    if others := [sheet.title for sheet in sheets if sheet is not chosen]:
        description.notes.append(f'the sheet "{chosen.title}" is read, and not {listing(others)}')
    if description.header_line > 1 and not request.header_line:
        description.notes.append(
            f"the header is in row {description.header_line}, and what is above it is skipped"
        )
    return chosen


class Formulas:
    """A program that writes a formula may save no value for it, and its cell then looks empty.

    Only a second reading of the sheet shows the formulas, so that goes just as far as is needed.
    """

    def __init__(self, title: str) -> None:
        self.title = title
        self.rows: Iterator[Sequence[Any]] | None = None
        self.number = 0

    def check(self, number: int, row: Sequence[Any]) -> None:
        blanks = [c for c in row if c.value is None and c is not EMPTY_CELL and c.data_type == "n"]
        if not blanks:
            return
        if self.rows is None:
            self.rows = rows_of(open_workbook(results=False)[self.title])
        written = next(itertools.islice(self.rows, number - self.number - 1, None))
        self.number = number
        for cell in blanks:
            if written[cell.column - 1].data_type == "f":
                raise Refusal(
                    f"the formula in {cell.coordinate} has no saved value. Open the workbook in a "
                    "spreadsheet program, and save it"
                )


def check_size(request: Request) -> None:
    """zipfile unpacks no more of a part than the size that is declared for it."""
    with zipfile.ZipFile(DATA) as parts:
        if sum(part.file_size for part in parts.infolist()) > request.limit:
            raise Refusal("", OVER_LIMIT)
        if not any(re.fullmatch(r"xl/.*\.xml", name) for name in parts.namelist()):
            raise Refusal("it is an Office file, but no workbook", NO_TABLE)
        if "xl/workbook.bin" in parts.namelist():
            raise Refusal("it is a binary workbook (xlsb): save it as xlsx", NO_TABLE)


def convert(request: Request, out: BinaryIO) -> None:
    check_size(request)
    description = Description()
    sheet = choose_sheet(open_workbook(results=True), request, description)
    rows = itertools.islice(enumerate(rows_of(sheet), 1), description.header_line - 1, None)
    names = texts_of(next(rows)[1], request.mark)
    margin = next(k for k, name in enumerate(names) if name)  # empty columns left of the table
    ids = [k for k, name in enumerate(names) if request.identifies(name)]
    description.write(out, names[margin:])

    formulas = Formulas(sheet.title)
    after_gap = False
    for number, row in rows:
        formulas.check(number, row[margin : len(names)])
        texts = texts_of(row, request.mark)
        if len(texts) > len(names):
            raise Refusal(
                f"{row[len(texts) - 1].coordinate} has a value, but the header has no name for its "
                "column. Name the column, or clear it"
            )
        for name, cell in ((names[k], row[k].value) for k in ids if k < len(row)):
            if isinstance(cell, int | float) and abs(cell) >= ROUNDED_FROM:
                raise rounded_ids(name, cell, "numbers")
        texts = texts[margin:]
        # Under a gap, words in the first cell alone are a remark. The program knows one by its
        # single cell, and allows it only after the last row.
        after_gap = not texts or (after_gap and len(texts) == 1 and " " in texts[0])
        if not after_gap:
            texts += [""] * (len(names) - margin - len(texts))
        write_rows(out, [texts])
