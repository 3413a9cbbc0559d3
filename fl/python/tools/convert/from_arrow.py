"""Parquet and Arrow files, read by pyarrow a batch of rows at a time."""

from collections.abc import Iterator
from typing import Any, BinaryIO

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv
import pyarrow.parquet
from conversion import DATA, OVER_LIMIT, Description, Refusal, Request, cell_text, rounded_ids

BATCH_CELLS = 1 << 20
PLAIN_BELOW = 1e10  # from here on, Arrow writes even a whole float with an exponent
TICKS_IN_A_SECOND = {"s": 1.0, "ms": 1e3, "us": 1e6, "ns": 1e9}


def batch_rows(schema: Any) -> int:
    return max(256, BATCH_CELLS // max(1, len(schema)))


def open_batches(request: Request) -> tuple[Any, Iterator[Any]]:
    """The file's schema, and its record batches."""
    source = pa.OSFile(DATA)
    if request.format == "arrow_stream":
        stream = pa.ipc.open_stream(source)
        return stream.schema, iter(stream)
    if request.format == "arrow":
        file = pa.ipc.open_file(source)
        return file.schema, map(file.get_batch, range(file.num_record_batches))
    file = pyarrow.parquet.ParquetFile(source, pre_buffer=False, page_checksum_verification=True)
    groups = map(file.metadata.row_group, range(file.num_row_groups))
    if sum(group.total_byte_size for group in groups) > request.limit:
        raise Refusal("", OVER_LIMIT)
    return file.schema_arrow, file.iter_batches(batch_rows(file.schema_arrow), use_threads=False)


def replaced(column: Any, pattern: str, replacement: str = "") -> Any:
    return pc.replace_substring_regex(column.cast(pa.string()), pattern, replacement)


def floats(column: Any, name: str, request: Request) -> Any:
    """Arrow writes a float with the fewest digits that give its bits back."""
    bits = {16: 11, 32: 24, 64: 53}[column.type.bit_width]
    wide = column.cast(pa.float64())
    size = pc.abs(wide)
    largest = pc.max(size).as_py() or 0
    if request.identifies(name) and largest >= 2**bits:
        raise rounded_ids(name, largest, f"{column.type.bit_width}-bit floats")
    if not largest >= PLAIN_BELOW:
        return column
    whole = pc.and_(pc.equal(pc.floor(wide), wide), pc.less(size, float(2**bits)))
    integers = pc.if_else(whole, wide, 0.0).cast(pa.int64())
    return pc.if_else(whole, integers.cast(pa.string()), column.cast(pa.string()))


def decimals(column: Any) -> Any:
    """Without the zeros that fill the scale, so that the id 7 is not 7.000."""
    return replaced(column, r"(\.\d*[1-9])0+$|\.0+$|^(0)E-\d+$", r"\1\2")


def plain(column: Any, name: str, request: Request) -> Any:
    """The column in a type that Arrow's CSV writer spells as `cell_text` would."""
    kind, types = column.type, pa.types
    if types.is_dictionary(kind):
        return plain(column.dictionary, name, request).take(column.indices)
    if types.is_integer(kind) or types.is_string(kind) or types.is_large_string(kind):
        return column
    if types.is_duration(kind):
        ticks = column.cast(pa.int64()).cast(pa.float64(), safe=False)
        return plain(pc.divide(ticks, TICKS_IN_A_SECOND[kind.unit]), name, request)
    if types.is_floating(kind) or types.is_decimal(kind):
        numbers = floats(column, name, request) if types.is_floating(kind) else decimals(column)
        return numbers if request.mark == "." else replaced(numbers, r"\.", request.mark)
    if types.is_boolean(kind):
        return pc.if_else(column, "True", "False")
    if types.is_timestamp(kind):
        local = column if kind.tz is None else pc.local_timestamp(column)
        return replaced(local, r" 00:00:00(\.0+)?$|\.0+$")
    if types.is_time(kind):
        return replaced(column, r"\.0+$")
    if types.is_date(kind) or types.is_null(kind) or kind == pa.string_view():
        return column.cast(pa.string())
    return pa.array([cell_text(cell, request.mark) for cell in column.to_pylist()], pa.string())


def categories(schema: Any) -> list[str]:
    """Parquet keeps a dictionary type only for text, but pandas notes its other categories too."""
    noted = (schema.pandas_metadata or {}).get("columns", [])
    named = {column["field_name"] for column in noted if column["pandas_type"] == "categorical"}
    return [
        field.name
        for field in schema
        if field.name in named
        or (pa.types.is_dictionary(field.type) and not pa.types.is_temporal(field.type.value_type))
    ]


def counted_ids(schema: Any, request: Request) -> dict[str, range]:
    """pandas stores an index that counts in even steps as a note, and not as a column."""
    return {
        index["name"]: range(index["start"], index["stop"], index["step"])
        for index in (schema.pandas_metadata or {}).get("index_columns", [])
        if isinstance(index, dict) and request.identifies(index["name"] or "")
        if index["name"] not in schema.names
    }


def convert(request: Request, out: BinaryIO) -> None:
    schema, batches = open_batches(request)
    # Such a column is the index of a pandas frame, which had no name.
    kept = [k for k, name in enumerate(schema.names) if not name.startswith("__index_level_")]
    counted = counted_ids(schema, request)
    names = [*counted, *(schema.names[k] for k in kept)]
    features = {name for name in names if request.is_feature(name)}
    categorical = [name.strip() for name in categories(schema) if name in features]
    Description(categorical=categorical).write(out, names)

    style = pyarrow.csv.WriteOptions(include_header=False)
    rows = 0
    for whole in batches:
        whole.validate(full=True)
        for start in range(0, whole.num_rows, batch_rows(schema)):
            batch = whole.slice(start, batch_rows(schema))
            columns = [pa.array(ids[rows : rows + batch.num_rows]) for ids in counted.values()]
            columns += [plain(batch.column(k), schema.field(k).name, request) for k in kept]
            pyarrow.csv.write_csv(pa.record_batch(columns, names=names), out, style)
            rows += batch.num_rows
    if any(len(ids) != rows for ids in counted.values()):
        raise Refusal("its ids were the index of a frame with other rows: save them as a column")
