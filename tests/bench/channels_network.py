"""Measure a pass between three network namespaces, and project it for other links.

    python3 tests/bench/channels_network.py [ROWS] [--set KEY=VALUE]...     (as root)

The job has 14 + 13 synthetic columns. A pass's bytes are the difference between a short run and a
longer one, so that set-up drops out. Its time is the median pass of the quickest of some runs.
"""

import json
import math
import random
import sys
import tempfile
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "jobs"))
from harness import VFL  # noqa: E402
from network import Network  # noqa: E402

SHORT, LONG = 2, 7  # passes
DELAY = 0.02  # seconds, each way
REPEATS = 3


def write_job(folder, rows):
    draw = random.Random(1)
    with open(folder / "guest.csv", "w") as guest, open(folder / "host.csv", "w") as host:
        print("id", "y", *(f"g{i}" for i in range(14)), sep=",", file=guest)
        print("id", *(f"h{i}" for i in range(13)), sep=",", file=host)
        for row in range(rows):
            cells = [round(draw.gauss(0, 1), 4) for _ in range(27)]
            label = int(draw.random() < 1 / (1 + math.exp(-0.4 * sum(cells))))
            print(row, label, *cells[:14], sep=",", file=guest)
            print(row, *cells[14:], sep=",", file=host)
    job = {"guest": {"data": "guest.csv"}, "hosts": [{"data": "host.csv"}], "output": "out"}
    (folder / "job.json").write_text(json.dumps(job))


def train(network, passes, options):
    """The seconds of the median pass, and the run's bytes on each link."""
    network.bytes.clear()
    network.run([VFL, "train", "job.json", "--set", f"train.max_passes={passes}", *options])
    summary = json.loads((network.folder / "out/guest/summary.json").read_text())
    if summary["passes"] != passes:
        sys.exit(f"the job stopped after {summary['passes']} passes, not {passes}")
    return summary["seconds"]["pass"], network.bytes.copy()


def bytes_of_a_pass(network, options):
    short, long = (train(network, passes, options)[1] for passes in (SHORT, LONG))
    return {link: (long[link] - short[link]) / (LONG - SHORT) for link in long}


def seconds_of_a_pass(network, options):
    """Without and with the delay, in turns, so that a busy machine slows both alike."""
    seconds = {0: [], DELAY: []}
    for delay in [0, DELAY] * REPEATS:
        network.delay = delay
        seconds[delay].append(train(network, LONG, options)[0])
    return min(seconds[0]), min(seconds[DELAY])


def main():
    rows = int(sys.argv[1]) if len(sys.argv) > 1 else 20000
    with tempfile.TemporaryDirectory() as name, Network(Path(name)) as network:
        write_job(network.folder, rows)
        links = bytes_of_a_pass(network, sys.argv[2:])
        near, far = seconds_of_a_pass(network, sys.argv[2:])

    print(f"{rows} rows; bytes a row and pass, with the headers of MPI, TCP and IP:")
    for (sender, receiver), count in sorted(links.items()):
        print(f"  {sender:>7} to {receiver:<7} {count / rows:8.1f}")
    print(f"a pass: {near:.2f} s with no delay, {far:.2f} s with {1000 * DELAY:.0f} ms each way")
    inbound = sum(count for (_, receiver), count in links.items() if receiver == "guest") / rows
    total = sum(links.values()) / rows
    for gigabits in (1, 10):
        least, most = (1e6 * count * 8 / (gigabits * 1e9) for count in (inbound, total))
        print(
            f"projected for 1,000,000 rows at {gigabits} Gbit/s: {least:.2f} s to reach the guest, "
            f"and {most:.2f} s if no transfers overlap"
        )


main()
