"""The files of the benchmark's jobs. The same arguments always give the same rows."""

import gzip
import math
import os
import random
import shutil
import statistics
from concurrent.futures import ProcessPoolExecutor
from functools import cache, partial
from operator import add
from pathlib import Path
from typing import BinaryIO, cast

Files = tuple[Path, Path]  # the guest's and the host's

NOISE = 0.02  # the standard deviation of what is added to each feature of a resampled row
CHUNK_ROWS = 20_000
POOL_CELLS = 2_000_000


def open_plain(path: Path) -> BinaryIO:
    return cast(BinaryIO, gzip.open(path)) if path.suffix == ".gz" else path.open("rb")


def unpack(sources: Files, targets: Files) -> None:
    """Copy a set, so that a job takes the same time whether or not the set was gzipped."""
    for source, target in zip(sources, targets, strict=True):
        with open_plain(source) as reader, target.open("wb") as writer:
            shutil.copyfileobj(reader, writer)


@cache
def read_joined(sources: Files) -> tuple[list[bytes], list[tuple[bytes, list[float]]]]:
    """Both files' headers, and each common row's label and features, the guest's first."""
    tables = []
    for source in sources:
        with open_plain(source) as reader:
            tables.append([line.split(b",") for line in reader.read().splitlines() if line])
    (guest_header, *guest), (host_header, *host) = tables
    by_id = {row[0]: row[1:] for row in host}
    rows = [(y, [*map(float, ours + by_id[key])]) for key, y, *ours in guest if key in by_id]
    if not rows:
        raise ValueError("the files have no id in common")
    return [b",".join(guest_header) + b"\n", b",".join(host_header) + b"\n"], rows


@cache
def noise_quantiles() -> list[float]:
    """Two random bytes pick one of these, which is several times as fast as `random.gauss`."""
    normal = statistics.NormalDist(0, NOISE)
    return [normal.inv_cdf((k + 0.5) / 2**16) for k in range(2**16)]


def chunk_path(target: Path, first: int) -> Path:
    return target.with_name(f"{target.name}.{first}")


def resample_chunk(sources: Files, targets: Files, rows: int, first: int) -> None:
    """Write the rows from `first` on to a file for each party, the host's in another order."""
    headers, joined = read_joined(sources)
    ours, theirs = headers[0].count(b",") - 1, headers[1].count(b",")
    guest_format, host_format = (
        b"%d,%s" + b",%.4f" * ours + b"\n",
        b"%d" + b",%.4f" * theirs + b"\n",
    )
    draw = random.Random(first)
    drawn = draw.choices(joined, k=min(CHUNK_ROWS, rows - first))
    picks = memoryview(draw.randbytes(2 * len(drawn) * (ours + theirs))).cast("H")
    noise = map(noise_quantiles().__getitem__, picks)
    guest, host = [], []
    for key, (y, features) in enumerate(drawn, first):
        cells = [*map(add, features, noise)]
        guest.append(guest_format % (key, y, *cells[:ours]))
        host.append(host_format % (key, *cells[ours:]))
    draw.shuffle(host)
    for target, lines in zip(targets, (guest, host), strict=True):
        chunk_path(target, first).write_bytes(b"".join(lines))


def join_chunks(target: Path, header: bytes, firsts: list[int]) -> None:
    with target.open("wb") as writer:
        writer.write(header)
        for first in firsts:
            writer.write(chunk_path(target, first).read_bytes())
            chunk_path(target, first).unlink()


def resample(sources: Files, rows: int, targets: Files) -> None:
    """Draw a real set's rows with replacement, and add normal noise to each feature. They keep
    the set's tails and correlations. Every core makes chunks of them."""
    headers, _ = read_joined(sources)
    firsts = list(range(0, rows, CHUNK_ROWS))
    shuffled = random.Random(0).sample(firsts, len(firsts))
    with ProcessPoolExecutor(min(len(firsts), len(os.sched_getaffinity(0)))) as workers:
        list(workers.map(partial(resample_chunk, sources, targets, rows), firsts))
        list(workers.map(join_chunks, targets, headers, (firsts, shuffled)))


def draw_pool(draw: random.Random, columns: int, rows: int) -> list[tuple[str, float]]:
    """Some rows of correlated normal columns, as text, each with its part of the true score."""
    effects = [draw.gauss(0, 1 / math.sqrt(columns)) for _ in range(columns)]
    pool = []
    for _ in range(min(rows, POOL_CELLS // columns)):
        common = draw.gauss(0, 0.5)
        cells = [round(common + draw.gauss(0, 1), 4) for _ in range(columns)]
        score = sum(cell * effect for cell, effect in zip(cells, effects, strict=True))
        pool.append((",".join(map(str, cells)), score))
    return pool


def make_up(columns: tuple[int, int], rows: int, targets: Files) -> None:
    """Each row pairs a draw from the guest's pool with one from the host's."""
    draw = random.Random(0)
    pools = [draw_pool(draw, count, rows) for count in columns]
    with targets[0].open("w") as guests, targets[1].open("w") as hosts:
        print("id", "y", *(f"g{j}" for j in range(columns[0])), sep=",", file=guests)
        print("id", *(f"h{j}" for j in range(columns[1])), sep=",", file=hosts)
        pairs = zip(*(draw.choices(pool, k=rows) for pool in pools), strict=True)
        for row, ((ours, a), (theirs, b)) in enumerate(pairs):
            guests.write(f"{row},{draw.random() * (1 + math.exp(1 - a - b)) < 1:d},{ours}\n")
            hosts.write(f"{row},{theirs}\n")
