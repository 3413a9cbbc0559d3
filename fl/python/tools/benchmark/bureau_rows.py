"""The files of the jobs that time matching. A host's may have a hundred million rows, so it is one
block of made-up rows, written many times with another start to each id."""

import math
import os
import random
from concurrent.futures import ProcessPoolExecutor
from functools import cache, partial
from pathlib import Path

COLUMNS = 10
BLOCK_ROWS = 100_000
BLOCK_MARK = b"#####"  # stands for the block's number in an id
STRANGERS = 5  # one in so many of the guest's rows is not the host's
HEADER = ",".join(["id", *(f"h{j}" for j in range(COLUMNS))]).encode() + b"\n"


def id_of(row: int) -> str:
    return f"C{row:010}"


@cache
def block_cells(rows: int) -> list[list[float]]:
    draw = random.Random(0)
    values = [round(draw.gauss(0, 1), 3) for _ in range(10_000)]
    return [draw.choices(values, k=COLUMNS) for _ in range(min(rows, BLOCK_ROWS))]


@cache
def block_lines(rows: int) -> list[bytes]:
    form = b"C" + BLOCK_MARK + b"%05d" + b",%.3f" * COLUMNS + b"\n"
    return [form % (row, *cells) for row, cells in enumerate(block_cells(rows))]


def write_blocks(path: Path, rows: int, numbers: range) -> None:
    lines = block_lines(rows)
    whole = b"".join(lines)
    with path.open("r+b") as file:
        for number in numbers:
            left = rows - number * BLOCK_ROWS
            text = whole if left >= BLOCK_ROWS else b"".join(lines[:left])
            file.seek(len(HEADER) + number * len(whole))
            file.write(text.replace(BLOCK_MARK, b"%05d" % number))


def write_host(path: Path, rows: int) -> None:
    """Every core writes a run of blocks."""
    blocks = math.ceil(rows / BLOCK_ROWS)
    each = math.ceil(blocks / len(os.sched_getaffinity(0)))
    runs = [range(first, min(first + each, blocks)) for first in range(0, blocks, each)]
    path.write_bytes(HEADER)
    with ProcessPoolExecutor(len(runs)) as workers:
        list(workers.map(partial(write_blocks, path, rows), runs))


def write_guest(path: Path, rows: int, host_rows: int) -> None:
    """Its people are spread over the host's file, and its label follows the host's first column."""
    draw, cells = random.Random(1), block_cells(host_rows)
    step = host_rows // rows
    with path.open("w") as file:
        file.write("id,y,g0\n")
        for row in range(rows):
            theirs, own = row * step + draw.randrange(step), 2 * draw.random() - 1
            event = draw.random() * (1 + math.exp(1 - own - cells[theirs % BLOCK_ROWS][0])) < 1
            stranger = row % STRANGERS == 0
            file.write(f"{id_of(theirs + stranger * host_rows)},{event:d},{own:.3f}\n")
