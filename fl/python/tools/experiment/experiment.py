"""Run a job over a grid of settings, one cell after another, into results.csv and results.html.

Exit status: 0 if any cell ran, 1 if none did, 2 for a bad experiment file.
"""

import argparse
import csv
import io
import re
import sys
from collections.abc import Sequence
from pathlib import Path

import page
from grid import BadExperiment, Experiment, load
from runs import Run, figures, groups, run_cell


def say(text: str) -> None:
    print(f"experiment: {text}", file=sys.stderr, flush=True)


def as_cell(value: object) -> object:
    """Keep a spreadsheet from running text as a formula."""
    if isinstance(value, bool):
        return str(value).lower()
    if isinstance(value, str) and re.match(r"\s*[-=+@]", value):
        return value if re.fullmatch(r"[-+][\d.]+([eE][-+]?\d+)?", value) else "'" + value
    return value


def as_csv(runs: list[Run]) -> str:
    rows = []
    for group in groups(runs).values():
        for run in group:
            row = {"cell": run.folder.name, **run.cell.place, "error": run.error}
            rows.append(row if run.error else row | figures(run, group))
    columns = list(dict.fromkeys(key for row in rows for key in row))
    text = io.StringIO()
    lines: list[Sequence[object]] = [columns, *([row.get(key) for key in columns] for row in rows)]
    csv.writer(text).writerows(map(as_cell, line) for line in lines)
    return text.getvalue()


def replace(path: Path, text: str) -> None:
    partial = path.with_name(path.name + ".partial")
    partial.write_text(text, encoding="utf-8", newline="")
    partial.replace(path)


def run_all(experiment: Experiment, vfl: Path) -> list[Run]:
    runs = []
    for number, cell in enumerate(experiment.cells, 1):
        place = ", ".join(f"{key} = {value}" for key, value in cell.place.items())
        say(f"cell {number} of {len(experiment.cells)}: {place}")
        run = run_cell(vfl, cell, experiment.output / f"cell-{number}", experiment.repeats)
        runs.append(run)
        say(f"  failed: {run.error}" if run.error else f"  {run.summary['seconds']['total']:.2f} s")
        # After every cell, so that an interrupted experiment keeps what it has.
        replace(experiment.output / "results.csv", as_csv(runs))
        replace(experiment.output / "results.html", page.render(experiment, runs))
    return runs


def main() -> int:
    parser = argparse.ArgumentParser(prog="vfl experiment", description=__doc__)
    parser.add_argument("file", type=Path, metavar="FILE.json", help="see docs/performance.md")
    parser.add_argument("--program", type=Path, required=True, help=argparse.SUPPRESS)
    arguments = parser.parse_args()
    path = arguments.file
    try:
        experiment = load(path)
        runs = run_all(experiment, arguments.program)
    except BadExperiment as error:
        say(f"error: {path}: {error}")
        return 2
    except OSError as error:
        say(f"error: {error}")
        return 1
    except KeyboardInterrupt:
        say("interrupted")
        return 130
    done = sum(not run.error for run in runs)
    say(f"{done} of {len(runs)} cells ran; see results.html and results.csv in {experiment.output}")
    return 0 if done else 1


if __name__ == "__main__":
    sys.exit(main())
