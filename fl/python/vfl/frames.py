"""Data frames as the CSV that the program reads, and its CSV files as frames."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any, TextIO

import numpy as np
import pandas as pd

from .program import InputError


def with_ids(frame: pd.DataFrame, ids: Sequence[str]) -> pd.DataFrame:
    """A shallow copy, in which any id that was in the index is a column."""
    wanted = [name for name in frame.index.names if is_among(name, ids)]
    wanted = [name for name in wanted if not is_among(name, list(frame.columns))]
    return frame.reset_index(level=wanted) if wanted else frame.copy(deep=False)


def is_among(column: Any, names: Sequence[Any]) -> bool:
    """A job's names match in any letter case."""
    return column is not None and any(
        name is not None and str(column).strip().lower() == str(name).lower() for name in names
    )


def whole_ids(column: pd.Series, place: str) -> pd.Series:
    """Whole ids that are held as floats become integers, so that they lose their ".0"."""
    dtype = column.dtype
    if isinstance(dtype, pd.CategoricalDtype):
        dtype = dtype.categories.dtype
    if dtype.kind == "f":
        precision = getattr(dtype, "numpy_dtype", getattr(dtype, "subtype", dtype))
        cells = column.astype(object).to_numpy(dtype=precision, na_value=np.nan)
        check_digits(cells, place)
        # An id that is missing stays so, for the program to name its line.
        if np.isfinite(cells).all() and (cells % 1 == 0).all():
            return pd.Series(cells.astype("int64"), index=column.index)
    elif dtype == np.dtype(object):
        return pd.Series([whole_id(cell, place) for cell in column], column.index, dtype=object)
    return column


def whole_id(cell: Any, place: str) -> Any:
    """The same for a cell of a column that mixes types."""
    if not isinstance(cell, float | np.floating):
        return cell
    check_digits(np.array([cell]), place)
    return int(cell) if float(cell).is_integer() else cell


def check_digits(ids: Any, place: str) -> None:
    """From 2^53 on, or 2^24 in float32, neighbouring whole numbers round to the same float."""
    bits = np.finfo(ids.dtype).nmant + 1
    rounded = ids[np.abs(ids) >= 2**bits]
    if len(rounded) > 0:
        raise InputError(
            f"{place} holds ids as {ids.dtype}, such as {rounded[0]:.0f}. From 2^{bits} on, that "
            "type rounds them, so they could be another person's. Load the column again as text or "
            "integers, as with read_csv(..., dtype=str): converting it cannot restore the digits"
        )


def as_table(frame: pd.DataFrame, ids: Sequence[str], name: str) -> pd.DataFrame:
    """The frame as it is to be written. `ids` are its columns that identify a row or a person."""
    if frame.columns.nlevels > 1:
        raise InputError(f"{name} has several levels of column names: give each column one name")
    frame = with_ids(frame, ids)
    for position, column in enumerate(frame.columns):
        if is_among(column, ids):
            place = f'{name}: column "{column}"'
            frame.isetitem(position, whole_ids(frame.iloc[:, position], place).array)
    return frame


def write_table(file: TextIO, frame: pd.DataFrame, name: str) -> None:
    try:
        # A cell is quoted if it has a character of the line end, and a lone CR must be too.
        frame.to_csv(file, index=False, lineterminator="\r\n")
    except UnicodeEncodeError as error:
        raise InputError(
            f"{name} has text that was not decoded, {error.object[error.start]!r}: "
            "load it again with its file's encoding"
        ) from None


def read_table(path: Path, texts: Sequence[str]) -> pd.DataFrame:
    """One of the program's files. The columns in `texts` stay text, even if they hold digits."""
    options = {"keep_default_na": False, "na_values": [""]}
    table = pd.read_csv(path, dtype=dict.fromkeys(texts, str), low_memory=False, **options)

    # read_csv may round a number's last digit wrongly, which float() never does.
    floats = list(table.select_dtypes("float"))
    if floats:
        cells = pd.read_csv(path, usecols=floats, dtype=object, **options)
        table[floats] = cells.astype("float64")

    # The files put a quote before text that a spreadsheet would run.
    for name in set(texts) & set(table.columns):
        table[name] = table[name].str.replace(r"^'(?=\s*[-=+@])", "", regex=True)
    return table
