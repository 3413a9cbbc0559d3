"""The jobs that the benchmark knows by name."""

import json
import tempfile
import zlib
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any

from made_rows import Files, make_up, resample, unpack


class BadData(Exception):
    """A real set is missing or cannot be read."""


@dataclass(frozen=True)
class RealSet:
    stem: str  # its files are STEM_guest.csv and STEM_host.csv, plain or gzipped
    maker: str  # the argument with which datasets/prepare.py makes them

    def files(self, folder: Path) -> Files:
        for suffix in (".csv", ".csv.gz"):
            guest, host = (folder / f"{self.stem}_{party}{suffix}" for party in ("guest", "host"))
            if guest.is_file() and host.is_file():
                return guest, host
        raise BadData(
            f"{folder} lacks {self.stem}_guest.csv or {self.stem}_host.csv: make them with "
            f"`datasets/prepare.py {self.maker}` in vfl's source, or name their folder with --data"
        )


@dataclass(frozen=True)
class NamedJob:
    source: RealSet | tuple[int, int]  # or how many made-up columns the guest and the host have
    rows: int | None  # None for a real set as it is
    keys: dict[str, Any] = field(default_factory=dict)
    party_keys: dict[str, Any] = field(default_factory=dict)


DEFAULT_CREDIT = RealSet("default_credit_hetero", "fate")
FLIGHTS = RealSet("flights", "flights")
MILLION = 1_000_000
TWO_PARTY = {"protocol": "two_party"}
ON_CPU = {**TWO_PARTY, "device": "cpu"}
LATTICE = {**ON_CPU, "crypto": {"cipher": "lattice"}}
TEN_BINS = {"bins": 10}
PENALISED = {"model": {"l2": 0.01}}
IN_ORDER = {**PENALISED, "align": "same_order"}

JOBS = {
    "credit": NamedJob(DEFAULT_CREDIT, MILLION, TWO_PARTY),
    "credit-bins": NamedJob(DEFAULT_CREDIT, MILLION, TWO_PARTY, TEN_BINS),
    "credit-errors": NamedJob(
        DEFAULT_CREDIT, MILLION, {**TWO_PARTY, "model": {"standard_errors": True}}
    ),
    "credit-arbiter": NamedJob(DEFAULT_CREDIT, MILLION),
    "credit-arbiter-bins": NamedJob(DEFAULT_CREDIT, MILLION, {}, TEN_BINS),
    "credit-ten-million": NamedJob(DEFAULT_CREDIT, 10 * MILLION, TWO_PARTY),
    "flights": NamedJob(FLIGHTS, None, TWO_PARTY),
    "flights-arbiter": NamedJob(FLIGHTS, None),
    "default-credit-cpu": NamedJob(DEFAULT_CREDIT, None, ON_CPU),
    "default-credit-lattice": NamedJob(DEFAULT_CREDIT, None, LATTICE),
    "credit-cpu": NamedJob(DEFAULT_CREDIT, MILLION, ON_CPU),
    "credit-lattice": NamedJob(DEFAULT_CREDIT, MILLION, LATTICE),
    # These need no data, and are much easier to fit than real rows.
    "small": NamedJob((13, 10), 30_000, IN_ORDER),
    "million": NamedJob((14, 13), MILLION, IN_ORDER),
    "million-intersection": NamedJob((14, 13), MILLION, PENALISED),
    "million-two-party": NamedJob((14, 13), MILLION, {**IN_ORDER, **TWO_PARTY}),
    "million-bins": NamedJob((14, 13), MILLION, IN_ORDER, TEN_BINS),
    "wide": NamedJob((30, 300), 100_000, IN_ORDER),
    "ten-million": NamedJob((14, 13), 10 * MILLION, IN_ORDER),
}


def check_data(name: str, data: Path) -> None:
    """Raise BadData if the job needs a real set that the folder `data` lacks."""
    source = JOBS[name].source
    if isinstance(source, RealSet):
        source.files(data)


def recipe(job: NamedJob, data: Path, rows: int | None) -> tuple[str, Callable[[Files], None]]:
    """A name that differs whenever the job's rows would, and the function that writes them."""
    if not isinstance(job.source, RealSet):
        count = rows or job.rows or 0
        return "{}x{}x{}".format(count, *job.source), partial(make_up, job.source, count)
    sources = job.source.files(data)
    stem = f"{job.source.stem}-{zlib.crc32(b''.join(map(Path.read_bytes, sources))):08x}"
    if job.rows is None:
        return stem, partial(unpack, sources)
    return f"{stem}-{rows or job.rows}", partial(resample, sources, rows or job.rows)


def write_job(name: str, data: Path, rows: int | None, folder: Path) -> Path:
    """Write the job's file to `folder`, and its rows unless they are already there."""
    job = JOBS[name]
    stem, write_rows = recipe(job, data, rows)
    guest, host = (folder / f"{stem}-{party}.csv" for party in ("guest", "host"))
    if not (guest.exists() and host.exists()):
        # Another process makes them, since Linux counts this one's peak memory as its children's.
        with tempfile.TemporaryDirectory(dir=folder) as drafts, ProcessPoolExecutor(1) as maker:
            files = Path(drafts, guest.name), Path(drafts, host.name)
            try:
                maker.submit(write_rows, files).result()
            except (ValueError, TypeError, EOFError, zlib.error) as error:
                raise BadData(f"{name} cannot be made from the files in {data}: {error}") from error
            for file in files:
                file.rename(folder / file.name)
    path = folder / f"{name}.json"
    parties = {
        "guest": {"data": guest.name, **job.party_keys},
        "hosts": [{"data": host.name, **job.party_keys}],
    }
    path.write_text(json.dumps(parties | job.keys, indent=2) + "\n")
    return path
