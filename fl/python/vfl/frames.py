"""Data frames as the CSV that the program reads, and its CSV files as frames."""

import csv
import io
from collections.abc import Sequence
from decimal import Decimal
from pathlib import Path
from typing import Any, Protocol, TextIO

import numpy as np
import pandas as pd

from .program import Error, InputError

SPACES = " \t\xa0\ufeff"  # the program drops these around a cell


class ArrowTable(Protocol):
    """A table that offers Arrow's stream interface, as those of pyarrow, polars and DuckDB do."""

    def __arrow_c_stream__(self, requested_schema: Any = None) -> object: ...


def as_pandas(data: Any) -> Any:
    """A polars or Arrow table as a pandas frame. Anything else is returned as it is."""
    library = type(data).__module__.partition(".")[0]
    if library == "polars" and hasattr(data, "lazy"):
        columns = data.lazy().collect().get_columns()
        return pd.DataFrame({column.name: polars_cells(column) for column in columns})
    if isinstance(data, pd.DataFrame | pd.Series) or not hasattr(data, "__arrow_c_stream__"):
        return data
    try:
        import pyarrow
    except ImportError:
        raise InputError(
            f"a table of {library} needs pyarrow. Add it with: pip install pyarrow"
        ) from None
    table = data if isinstance(data, pyarrow.Table) else pyarrow.table(data)
    # By default, integers with a gap among them would become floats, and lose digits.
    return table.to_pandas(integer_object_nulls=True)


def polars_cells(column: Any) -> Any:
    """polars' own to_pandas needs pyarrow, which its users need not have."""
    if type(column.dtype).__name__ in ("Categorical", "Enum"):
        return pd.Categorical(column.to_list())
    if column.dtype.is_float() or (column.dtype.is_integer() and column.null_count() == 0):
        return column.to_numpy()
    if column.dtype.is_temporal():
        return pd.Series(column.to_list())
    return pd.Series(column.to_list(), dtype=object)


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
        blank = np.isnan(cells)  # a key of `match` may be, and the program refuses a blank id
        if (cells[~blank] % 1 == 0).all():
            whole = np.where(blank, 0, cells).astype("int64")
            return pd.Series(
                pd.arrays.IntegerArray(whole, blank) if blank.any() else whole, index=column.index
            )
    elif dtype == np.dtype(object):
        return pd.Series([whole_id(cell, place) for cell in column], column.index, dtype=object)
    return column


def whole_id(cell: Any, place: str) -> Any:
    """The same for a cell of a column that mixes types."""
    if isinstance(cell, Decimal) and cell.is_finite() and cell == int(cell):
        return int(cell)
    if isinstance(cell, bytes):
        return bytes_id(cell)
    if not isinstance(cell, float | np.floating):
        return cell
    check_digits(np.array([cell]), place)
    return int(cell) if float(cell).is_integer() else cell


def bytes_id(cell: bytes) -> str:
    """As in a Parquet file, bytes are text if they can be, and are otherwise written in hex."""
    text = cell.decode(errors="surrogateescape")
    return text if text.isprintable() else cell.hex()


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


def id_table(frame: pd.DataFrame, ids: Sequence[str]) -> pd.DataFrame:
    """The id columns as they are written. A name matches exactly or, failing that, in any case."""
    table = as_table(frame, ids, "the guest's frame")
    names = [str(column).strip() for column in table.columns]
    folded = [name.lower() for name in names]
    places = [names.index(name) if name in names else folded.index(name.lower()) for name in ids]
    return table.iloc[:, places]


def id_texts(ids: pd.DataFrame) -> list[tuple[str, ...]]:
    text = io.StringIO(ids.to_csv(index=False, header=False, lineterminator="\r\n"), newline="")
    return [tuple(part.strip(SPACES) for part in row) for row in csv.reader(text)]


def without_zeros(parts: tuple[str, ...]) -> tuple[str, ...]:
    return tuple(part.lstrip("0") or "0" if part.isdigit() else part for part in parts)


def on_index(scores: pd.DataFrame, frame: pd.DataFrame, ids: Sequence[str]) -> pd.DataFrame:
    """The predictions for a frame, with its rows and its index. A row that got none is empty.

    `scores` starts with the id columns, and has its rows in the frame's order.
    """
    given = id_table(frame, ids)
    texts = id_texts(given)
    if len(scores) != len(frame):
        # With "id_zeros": "ignore", the program has dropped the ids' leading zeros.
        places = {without_zeros(parts): place for place, parts in enumerate(texts)}
        places |= {parts: place for place, parts in enumerate(texts)}
        scored = [places.get(parts) for parts in id_texts(scores.iloc[:, : len(ids)])]
        if None in scored:
            raise Error("a prediction's id is not among the frame's: give the ids as text")
        scores = scores.set_axis(scored).reindex(range(len(frame)))
    scores = scores.set_axis(frame.index)

    for k, name in enumerate(scores.columns[: len(ids)]):
        if is_among(name, list(frame.index.names)):
            del scores[name]  # pandas cannot merge or group by a name that is in both
        elif given.dtypes.iloc[k].kind in "iu":
            scores[name] = given.iloc[:, k].array
        else:
            scores[name] = [parts[k] for parts in texts]
    return scores
