"""Time whole jobs, from the first party's start to the last one's exit, and check each model
against the pooled fit. A named job runs as between companies: its parties start apart and meet over
TLS. A job file runs as one `vfl train`, unless there is a link.

Exit status: 0 if all went well, 1 if a run failed or a named job's model is wrong, 2 for bad
arguments or missing data.
"""

import argparse
import itertools
import os
import re
import shutil
import signal
import statistics
import sys
import tempfile
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from answer import TOLERANCE, Gap, measure_gap, read_summary
from launch import Failed, Job, Usage, fit_pooled, run_apart, train_together
from link import Link, parse_link
from match_jobs import MATCH_JOBS, measure_match, write_match_job
from named_jobs import JOBS, BadData, check_data, write_job

NAMES = [*JOBS, *MATCH_JOBS]
USUAL_JOBS = ["credit", "flights"]
JOBS_WITHOUT_DATA = ["million-two-party"]
MOST_ROWS = 1_000_000_000
MOST_REPEATS = 1000


@dataclass(frozen=True)
class Run:
    usage: Usage
    summary: Any  # the guest's summary.json
    gap: Gap


def measure(job: Job, folder: Path, apart: bool, options: argparse.Namespace) -> list[Run]:
    runs = []
    pooled: dict[float, Path] = {}
    for number in range(1, options.repeats + 1):
        output = folder / f"run-{number}"
        usage = (
            run_apart(job, "train", output, options.link) if apart else train_together(job, output)
        )
        summary = read_summary(output)
        # A penalty that is chosen from rough fits varies a little, so the pooled fit is given it.
        l2 = summary["l2"]
        if l2 not in pooled:
            pooled[l2] = folder / f"pooled-{number}"
            fit_pooled(job, pooled[l2], f"model.l2={l2!r}")
        runs.append(Run(usage, summary, measure_gap(output, pooled[l2])))
    return runs


def spread(values: Iterable[float], form: str, unit: str) -> str:
    """The median, and the range if there is one."""
    ordered = sorted(values)
    least, most = f"{ordered[0]:{form}}", f"{ordered[-1]:{form}}"
    text = f"{statistics.median(ordered):{form}} {unit}"
    return text if least == most else f"{text} ({least} to {most})"


def describe(runs: list[Run]) -> list[str]:
    middle = sorted(runs, key=lambda run: run.usage.seconds)[len(runs) // 2]
    summary, rows = middle.summary, middle.summary["rows"]
    passes = (run.summary.get("full_passes", run.summary["passes"]) for run in runs)
    figures = [
        spread((run.usage.seconds for run in runs), ".2f", "s"),
        spread((run.summary["bytes_sent"] / rows for run in runs), ",.0f", "bytes a row"),
        spread(passes, ".1f", "full passes"),
        spread((run.usage.cpu_seconds for run in runs), ".1f", "CPU s"),
    ]
    device = summary["hardware"] or "the CPU"
    names = sorted(middle.usage.memory)
    memory = {name: max(run.usage.memory[name] for run in runs) for name in names}
    phases = (f"{name} {value:.2f}" for name, value in summary["seconds"].items())
    worst = max((run.gap for run in runs), key=lambda gap: gap.coefficients)
    lines = [
        ", ".join(figures),
        f"{rows:,} rows, l2 {summary['l2']:.2g}, on {device} ({summary['back_end']})",
        f"from the pooled fit: {worst}",
        "peak memory: " + ", ".join(f"{name} {size / 1e9:.2f} GB" for name, size in memory.items()),
        f"the guest's seconds: {', '.join(phases)}",
    ]
    if middle.usage.link_bytes > 0:
        lines.append(
            f"on the link: {middle.usage.link_bytes / rows:,.0f} bytes a row, "
            f"which kept its busiest direction full for {middle.usage.busiest_seconds:.2f} s"
        )
    return lines


def report(name: str, job: Job, folder: Path, options: argparse.Namespace) -> bool:
    """Measure one job with one program, print the figures, and return whether all went well."""
    try:
        runs = measure(job, folder, name in JOBS or options.link is not None, options)
    except Failed as error:
        print(f"  {job.program}: FAILED: {error}", flush=True)
        return False
    # A job file may well ask for another model, as with noise on the labels.
    right = name not in JOBS or all(run.gap.is_small() for run in runs)
    verdict = "" if right else f" WRONG: the model is not within {TOLERANCE:g} of the pooled fit"
    print(f"  {job.program}:{verdict}", *describe(runs), sep="\n    ", flush=True)
    return right


def report_match(name: str, job: Job, folder: Path, options: argparse.Namespace) -> bool:
    """The same for a job that times matching."""
    try:
        stages = measure_match(name, job, folder, options.repeats, options.link)
    except Failed as error:
        print(f"  {job.program}: FAILED: {error}", flush=True)
        return False
    lines = []
    for stage, usages in stages.items():
        figures = [spread((usage.seconds for usage in usages), ".2f", "s")]
        if usages[0].bytes_sent > 0:
            figures.append(spread((usage.bytes_sent / 1e6 for usage in usages), ",.1f", "MB sent"))
        for party in sorted(usages[0].memory):
            most = max(usage.memory[party] for usage in usages)
            figures.append(f"{most / 1e9:.2f} GB at the {party}")
        lines.append(f"{stage}: {', '.join(figures)}")
    print(f"  {job.program}:", *lines, sep="\n    ", flush=True)
    return True


def describe_machine() -> str:
    model = re.search(r"^model name\s*: (.*)", Path("/proc/cpuinfo").read_text(), re.MULTILINE)
    memory = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE") / 2**30
    cores = len(os.sched_getaffinity(0))
    return f"{cores} cores of {model[1] if model else os.uname().machine}, and {memory:.0f} GiB"


def new_folder(parent: Path, name: str) -> Path:
    """PARENT/NAME-N, with the first N that no earlier measurement has."""
    paths = (parent / f"{name}-{number}" for number in itertools.count(1))
    folder = next(path for path in paths if not path.exists())
    folder.mkdir()
    return folder


def run_all(options: argparse.Namespace, folder: Path) -> bool:
    print(f"All parties share {describe_machine()}.")
    print(f"Link: {options.link or 'none, so the bytes cost almost no time'}.", flush=True)
    well = True
    for name in options.jobs:
        print(name, flush=True)
        file = Path(name)
        if name in JOBS:
            file = write_job(name, options.data, options.rows, folder)
        elif name in MATCH_JOBS:
            file = write_match_job(name, options.rows, folder)
        for program in options.program:
            outputs = new_folder(folder, file.stem)
            reporter = report_match if name in MATCH_JOBS else report
            well &= reporter(name, Job(program, file, options.set), outputs, options)
            if options.folder is not None:
                print(f"    logs and outputs: {outputs}", flush=True)
    return well


def usual_jobs(data: Path) -> list[str]:
    """Those whose data is there, or else a made-up one."""
    found = []
    for name in USUAL_JOBS:
        try:
            check_data(name, data)
            found.append(name)
        except BadData as error:
            print(f"vfl benchmark: warning: {name} is left out, as {error}", file=sys.stderr)
    if not found:
        print("vfl benchmark: warning: made-up rows stand in, and are easier", file=sys.stderr)
    return found or JOBS_WITHOUT_DATA


def link_argument(text: str) -> Link:
    try:
        return parse_link(text)
    except ValueError as error:
        raise argparse.ArgumentTypeError(error) from error


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="vfl benchmark", description=__doc__)
    add = parser.add_argument
    add(
        "jobs",
        nargs="*",
        metavar="NAME|JOB.json",
        help=f"{' and '.join(USUAL_JOBS)} by default. The names are {', '.join(NAMES)}",
    )
    add(
        "--link",
        type=link_argument,
        metavar="SPEED,DELAY",
        help="each party's speed in each direction, and the round trip, such as 1Gbit/s,40ms",
    )
    add(
        "--data",
        type=Path,
        default=Path("datasets/large"),
        metavar="FOLDER",
        help="where the real sets are; %(default)s by default",
    )
    add("--rows", type=int, metavar="N", help="another size for the credit and the made-up jobs")
    add("--repeats", type=int, default=3, metavar="N", help="runs of each job; 3 by default")
    add("--set", action="append", default=[], metavar="KEY=VALUE", help="override a job key")
    add("--program", action="append", metavar="FILE", help="another build, to run beside this one")
    add("--folder", type=Path, help="keep the rows, and each party's log and outputs, here")
    options = parser.parse_intermixed_args()

    options.program = options.program or ["vfl"]
    for name, most in (("rows", MOST_ROWS), ("repeats", MOST_REPEATS)):
        if getattr(options, name) is not None and not 1 <= getattr(options, name) <= most:
            parser.error(f"--{name} is from 1 to {most:,}")
    for program in options.program:
        if shutil.which(program) is None:
            parser.error(f"{program} is not a program")
    for name in options.jobs:
        if name not in NAMES and not Path(name).is_file():
            parser.error(f"{name} is neither a job file nor any of {', '.join(NAMES)}")
    return options


def main() -> int:
    options = parse_arguments()
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # so that the parties are stopped
    try:
        options.jobs = options.jobs or usual_jobs(options.data)
        for name in options.jobs:
            if name in JOBS:
                check_data(name, options.data)
        with tempfile.TemporaryDirectory() as scratch:
            folder = (options.folder or Path(scratch)).absolute()
            folder.mkdir(parents=True, exist_ok=True)
            return 0 if run_all(options, folder) else 1
    except (BadData, OSError) as error:
        print(f"vfl benchmark: error: {error}", file=sys.stderr)
        return 2 if isinstance(error, BadData) else 1
    except KeyboardInterrupt:
        return 130


if __name__ == "__main__":
    sys.exit(main())
