"""Time whole jobs, from launch to model, and check each against the plaintext fit."""

import argparse
import json
import math
import os
import random
import statistics
import subprocess
import sys
import tempfile
import time
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

Job = dict[str, Any]


@dataclass(frozen=True)
class Shape:
    rows: int
    guest_columns: int
    host_columns: int
    keys: Job = field(default_factory=dict)
    party_keys: Job = field(default_factory=dict)


IN_ORDER = {"align": "same_order"}
SHAPES = {
    "small": Shape(30_000, 13, 10, IN_ORDER),
    "million": Shape(1_000_000, 14, 13, IN_ORDER),
    "million-intersection": Shape(1_000_000, 14, 13),
    "million-two-party": Shape(1_000_000, 14, 13, {**IN_ORDER, "protocol": "two_party"}),
    "million-bins": Shape(1_000_000, 14, 13, IN_ORDER, {"bins": 10}),
    "wide": Shape(100_000, 30, 300, IN_ORDER),
    "ten-million": Shape(10_000_000, 14, 13, IN_ORDER),
}
POOL_CELLS = 2_000_000


def draw_pool(draw: random.Random, columns: int) -> list[tuple[str, float]]:
    """Some rows of correlated normal columns, as text, each with its part of the true score."""
    effects = [draw.gauss(0, 1 / math.sqrt(columns)) for _ in range(columns)]
    pool = []
    for _ in range(POOL_CELLS // columns):
        common = draw.gauss(0, 0.5)
        cells = [round(common + draw.gauss(0, 1), 4) for _ in range(columns)]
        score = sum(cell * effect for cell, effect in zip(cells, effects, strict=True))
        pool.append((",".join(map(str, cells)), score))
    return pool


def write_files(guest: Path, host: Path, shape: Shape) -> None:
    """Each row pairs a draw from the guest's pool with one from the host's."""
    draw = random.Random(0)
    pools = [draw_pool(draw, columns) for columns in (shape.guest_columns, shape.host_columns)]
    with guest.open("w") as guests, host.open("w") as hosts:
        print("id", "y", *(f"g{j}" for j in range(shape.guest_columns)), sep=",", file=guests)
        print("id", *(f"h{j}" for j in range(shape.host_columns)), sep=",", file=hosts)
        pairs = zip(*(draw.choices(pool, k=shape.rows) for pool in pools), strict=True)
        for row, ((ours, a), (theirs, b)) in enumerate(pairs):
            guests.write(f"{row},{draw.random() * (1 + math.exp(1 - a - b)) < 1:d},{ours}\n")
            hosts.write(f"{row},{theirs}\n")


def job_file(folder: Path, name: str) -> Path:
    if name not in SHAPES:
        return Path(name)
    shape = SHAPES[name]
    stem = f"{shape.rows}x{shape.guest_columns}x{shape.host_columns}"
    guest, host = (folder / f"{stem}-{party}.csv" for party in ("guest", "host"))
    if not host.exists():
        write_files(guest, host, shape)
    job = {
        "guest": {"data": guest.name, **shape.party_keys},
        "hosts": [{"data": host.name, **shape.party_keys}],
        "model": {"l2": 0.01},
        **shape.keys,
    }
    path = folder / f"{name}.json"
    path.write_text(json.dumps(job))
    return path


def run(program: str, command: str, job: Path, output: Path) -> tuple[float, float, float]:
    """Gives the seconds, the processor seconds, and the largest process's gigabytes."""
    words = [program, command, str(job), f"--set=output={output}"]
    with tempfile.TemporaryFile("w+") as log:
        start = time.perf_counter()
        with subprocess.Popen(words, stderr=log) as process:
            _, status, used = os.wait4(process.pid, 0)
        seconds = time.perf_counter() - start
        log.seek(0)
        if status != 0:
            raise ChildProcessError(log.read().strip().splitlines()[-1])
    return seconds, used.ru_utime + used.ru_stime, used.ru_maxrss / 2**20


def coefficients(output: Path) -> list[float]:
    found: list[float] = []
    for path in sorted(output.glob("*/model.json")):
        model = json.loads(path.read_bytes())
        for outcome in model["classes"].values() if "classes" in model else [model]:
            found += outcome["standardised"]
    return found


def measure(program: str, job: Path, folder: Path, repeats: int) -> str:
    run(program, "fit", job, folder / "pooled")
    runs = [run(program, "train", job, folder / "out") for _ in range(repeats)]
    seconds, processor, memory = zip(*runs, strict=True)
    summary = json.loads((folder / "out" / "guest" / "summary.json").read_bytes())
    pairs = zip(coefficients(folder / "out"), coefficients(folder / "pooled"), strict=True)
    phases = ", ".join(f"{name} {value:.2f}" for name, value in summary["seconds"].items())
    return (
        f"{statistics.median(seconds):.2f} s ({min(seconds):.2f} to {max(seconds):.2f}), "
        f"{statistics.median(processor):.1f} CPU s, {max(memory):.1f} GB, "
        f"{summary['bytes_sent'] / summary['rows']:.0f} bytes a row, "
        f"{summary.get('full_passes', summary['passes']):.1f} full passes, "
        f"error {max(abs(a - b) for a, b in pairs):.0e}, on {summary['device']}\n      {phases}"
    )


def main() -> int:
    parser = argparse.ArgumentParser(prog="vfl benchmark", description=__doc__)
    parser.add_argument("jobs", nargs="*", help=f"job files, or any of: {', '.join(SHAPES)}")
    parser.add_argument("--program", action="append", help="another build, to compare with")
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--folder", type=Path, help="keep the made-up files here")
    options = parser.parse_args()
    failed = False
    with tempfile.TemporaryDirectory() as scratch:
        folder = options.folder or Path(scratch)
        folder.mkdir(parents=True, exist_ok=True)
        for name in options.jobs or [name for name in SHAPES if name != "ten-million"]:
            job = job_file(folder, name)
            print(name, flush=True)
            for program in options.program or ["vfl"]:
                try:
                    with tempfile.TemporaryDirectory(dir=scratch) as outputs:
                        line = measure(program, job, Path(outputs), options.repeats)
                except ChildProcessError as error:
                    line, failed = str(error), True
                print(f"  {program}: {line}", flush=True)
    return int(failed)


if __name__ == "__main__":
    sys.exit(main())
