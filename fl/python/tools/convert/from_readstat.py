"""SAS, Stata and SPSS files, read by ReadStat through pyreadstat.

The library turns every kind of missing value, such as .A, into None.
"""

import contextlib
import datetime
import os
import re
from collections.abc import Iterator, Sequence
from typing import Any, BinaryIO

import numpy as np
import pyreadstat
from conversion import (
    DAMAGED,
    DATA,
    Description,
    Refusal,
    Request,
    cell_text,
    folded,
    listing,
    rounded_ids,
    write_rows,
)

BATCH_CELLS = 1 << 22
XPORT_RECORD_BYTES = 80
# Display formats that fill with zeros: Z8. in SAS, %08.0f in Stata, and N8 in SPSS.
ZERO_FILLED = re.compile(r"[ZN](\d{1,2})(?:\.0?)?|%0(\d{1,2})\.0[fg]")

# SAS and Stata count time from 1960, and only a column's display format shows in what unit. The
# library converts the commonest formats, and leaves the others as numbers.
EPOCH = datetime.datetime(1960, 1, 1)
TIME_UNITS = {
    "seconds": r"DATETIME|DATEAMPM|MDYAMPM|DT(DATE|MONYY|YEAR|YYQC)|NLDATM|(B|E|IS)8601D[TNZX]",
    "days": r"%-?t?d|DATE|DDMMYY|MMDDYY|YYMM|MMYY|MONYY|YYMON|YYQ|YEAR|JULIAN|NLDATE"
    r"|WEEKDAT|WORDDAT|EURDF(DD|DE|MY)|(B|E|IS)8601DA",
    "milliseconds": r"%-?t[cC]",
    "weeks": r"%-?tw",
    "months": r"%-?tm",
    "quarters": r"%-?tq",
    "halves": r"%-?th",
}
MONTHS_IN = {"months": 1, "quarters": 3, "halves": 6}


def read(request: Request, **options: Any) -> tuple[dict[str, Any], Any]:
    """The cells by column, and the file's metadata."""
    function = getattr(pyreadstat, f"read_{request.format}")
    try:
        cells, metadata = function(DATA, output_format="dict", encoding=request.charset, **options)
    except UnicodeDecodeError:
        raise Refusal('its text is not UTF-8: give its "charset", such as "windows-1252"') from None
    return cells, metadata


def batches(request: Request, metadata: Any, names: list[str]) -> Iterator[dict[str, Any]]:
    """The library goes through the file from its start for each batch, so those are large."""
    wanted, rows = max(256, BATCH_CELLS // len(names)), 0
    while True:
        cells, _ = read(request, usecols=names, row_offset=rows, row_limit=wanted)
        count = len(cells[names[0]])
        rows += count
        yield cells
        if count < wanted or rows == metadata.number_rows:
            break
    if metadata.number_rows not in (None, rows):
        raise Refusal(f"it has {rows} of its {metadata.number_rows} rows", DAMAGED)


def missing_codes(request: Request) -> set[object]:
    codes: set[object] = set(request.missing_values)
    for word in request.missing_values:
        with contextlib.suppress(ValueError):
            codes.add(float(word))
    return codes


def choose_labels(
    request: Request, metadata: Any, description: Description
) -> dict[str, dict[object, str]]:
    """The value labels that replace their codes, by column.

    A feature is read by its labels if all its values have one. If only some do, as with an income
    where 99 is "refused", it stays a number. The label column keeps its codes, so that 1 stays the
    event whatever it is called.
    """
    missing = missing_codes(request)
    labels = {
        name: {code: label for code, label in by_code.items() if code not in missing}
        for name, by_code in metadata.variable_value_labels.items()
        if request.is_feature(name)
    }
    undecided = [name for name in labels if folded(name) not in request.categories]
    if not request.training or not undecided:
        return {name: labels[name] for name in labels if name not in undecided}

    labelled, unlabelled = set(), set()
    for cells in batches(request, metadata, undecided):
        for name in undecided:
            codes = {code for code in cells[name] if cell_text(code, ".") != ""} - missing
            if codes & labels[name].keys():
                labelled.add(name)
            if codes - labels[name].keys():
                unlabelled.add(name)
    description.categorical = [name for name in undecided if name in labelled - unlabelled]
    if mixed := [name for name in undecided if name in labelled & unlabelled]:
        description.warnings.append(
            f"only some values have labels in {listing(mixed)}, so the codes are read. List a code "
            'that means "unknown" in "missing_values", or a column of categories in "categorical"'
        )
    return {name: labels[name] for name in labels if name not in unlabelled}


def exact_bits(request: Request, metadata: Any, name: str) -> int:
    """Whole numbers are exact below 2 to this power. SAS drops bytes to fit a short LENGTH."""
    if metadata.readstat_variable_types[name] == "float":
        return 24
    if request.format in ("sas7bdat", "xport"):
        return int(53 - 8 * (8 - min(8, metadata.variable_storage_width[name])))
    return 53


def time_unit(display: str) -> str | None:
    """None if the format is not that of a date. A user's own format may start like one."""
    rest = r".*" if display.startswith("%") else r"(DD|[EX])?[BCDNPSR]?[\d.]*"
    for unit, start in TIME_UNITS.items():
        if re.fullmatch(f"(?:{start}){rest}", display):
            return unit
    return None


def moment(count: object, unit: str) -> object:
    """The start of the period that is `count` units from 1960. Any other cell stays as it is."""
    if not isinstance(count, int | float) or count != count:
        return count
    if unit in MONTHS_IN:
        years, month = divmod(int(count) * MONTHS_IN[unit], 12)
        return datetime.date(EPOCH.year + years, month + 1, 1)
    if unit == "weeks":  # each of Stata's years has 52
        years, week = divmod(int(count), 52)
        return datetime.date(EPOCH.year + years, 1, 1) + datetime.timedelta(weeks=week)
    return EPOCH + datetime.timedelta(**{unit: count})


def column_texts(
    request: Request, metadata: Any, name: str, cells: Sequence[Any], labels: dict[object, str]
) -> list[str]:
    if request.identifies(name):
        largest = max((abs(c) for c in cells if isinstance(c, float) and c == c), default=0.0)
        if largest > 0 and largest >= 2 ** exact_bits(request, metadata, name):
            raise rounded_ids(name, largest, "floats")
    values = cells
    if metadata.readstat_variable_types[name] == "float":
        # The library has widened these, which makes 0.10000000149 of 0.1.
        values = [float(str(np.float32(c))) if isinstance(c, float) else c for c in cells]
    display = metadata.original_variable_types.get(name) or ""
    if request.format != "sav" and (unit := time_unit(display)):
        values = [moment(value, unit) for value in values]
    texts = [cell_text(value, request.mark) for value in values]
    if filled := ZERO_FILLED.fullmatch(display):
        width = int(filled[1] or filled[2])
        texts = [text.zfill(width) if text.isdigit() else text for text in texts]
    if labels:
        texts = [labels.get(code) or text for code, text in zip(cells, texts, strict=True)]
    return texts


def convert(request: Request, out: BinaryIO) -> None:
    # A transport file does not say how many rows it has.
    if request.format == "xport" and os.path.getsize(DATA) % XPORT_RECORD_BYTES != 0:
        raise Refusal("it ends in the middle of a record", DAMAGED)
    _, metadata = read(request, metadataonly=True)
    names = metadata.column_names
    if not names:
        raise Refusal("it has no columns")
    description = Description()
    labels = choose_labels(request, metadata, description)
    description.write(out, names)
    for cells in batches(request, metadata, names):
        columns = [
            column_texts(request, metadata, name, cells.pop(name), labels.get(name, {}))
            for name in names
        ]
        write_rows(out, zip(*columns, strict=True))
