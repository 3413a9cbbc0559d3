"""What the program asks of a conversion, and how every format's cells are written."""

import csv
import dataclasses
import datetime
import io
import json
from collections.abc import Iterable, Sequence
from typing import BinaryIO

DATA = "/dev/fd/3"
DAMAGED, REFUSED, NO_TABLE, NO_LIBRARY, OVER_LIMIT = 1, 2, 3, 4, 5  # exit statuses
LISTED_NAMES = 12  # in one message


class Refusal(Exception):
    def __init__(self, message: str, status: int = REFUSED) -> None:
        super().__init__(message)
        self.status = status


def folded(name: object) -> str:
    """A job's names match in any letter case."""
    return str(name).strip().lower()


def listing(names: Sequence[str]) -> str:
    shown = [f'"{name[:40]}"' for name in names[:LISTED_NAMES]]
    return ", ".join(shown + ["..."] * (len(names) > LISTED_NAMES))


@dataclasses.dataclass
class Request:
    """The job's keys for this party, and what else a reader needs to know."""

    format: str
    folder: str  # the program's
    limit: int  # on the bytes that the file may unpack to
    id: list[str]
    keys: list[str]  # the columns of "match"
    group: str | None
    marker: str | None  # with the id, this column tells the job's sheet from the others
    roles: list[str]  # the columns that are no features, but for those above
    text: list[str]  # the features that the job or the model takes as categories
    missing_values: list[str]
    training: bool
    decimal: str | None
    charset: str | None
    sheet: str | None
    header_line: int

    def __post_init__(self) -> None:
        self.id = self.id or ["id"]
        self.mark = self.decimal or "."
        identifying = [*self.id, *self.keys, self.group]
        self.identifying = {folded(name) for name in identifying if name is not None}
        self.no_features = self.identifying | set(map(folded, self.roles))
        self.categories = set(map(folded, self.text))

    def identifies(self, column: str) -> bool:
        return folded(column) in self.identifying

    def is_feature(self, column: str) -> bool:
        return folded(column) not in self.no_features and folded(column) != ""


@dataclasses.dataclass
class Description:
    header_line: int = 1
    categorical: list[str] = dataclasses.field(default_factory=list)
    notes: list[str] = dataclasses.field(default_factory=list)
    warnings: list[str] = dataclasses.field(default_factory=list)

    def write(self, out: BinaryIO, names: Sequence[str]) -> None:
        """Write this, and the CSV up to the end of its header."""
        out.write(json.dumps(dataclasses.asdict(self)).encode() + b"\n")
        out.write(b"\n" * (self.header_line - 1))
        write_rows(out, [names])


def write_rows(out: BinaryIO, rows: Iterable[Sequence[str]]) -> None:
    text = io.StringIO()
    csv.writer(text).writerows(rows)
    out.write(text.getvalue().encode())


def rounded_ids(column: str, example: float, kind: str) -> Refusal:
    return Refusal(
        f'column "{column}" holds ids as {kind}, which cannot keep all the digits of one like '
        f"{example:.0f}, so it could join another person. Export the ids again, as text"
    )


def cell_text(cell: object, mark: str) -> str:
    """A float has the fewest digits that give its bits back. A time at midnight is just a date."""
    if isinstance(cell, float):
        if cell.is_integer() and abs(cell) < 2**53:
            return f"{cell:.0f}"
        return "" if cell != cell else repr(cell).replace(".", mark)
    if cell is None:
        return ""
    if isinstance(cell, datetime.datetime):
        return cell.isoformat(" ").removesuffix(" 00:00:00")
    if isinstance(cell, datetime.timedelta):
        return cell_text(cell.total_seconds(), mark)
    if isinstance(cell, bytes):
        return bytes_text(cell)
    return str(cell)


def bytes_text(cell: bytes) -> str:
    """Some programs store text as bytes. Other bytes, such as a hash, are written in hex."""
    try:
        text = cell.decode()
    except UnicodeDecodeError:
        return cell.hex()
    return text if text.isprintable() else cell.hex()
