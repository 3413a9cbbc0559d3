"""Running one cell, and comparing the cells' results."""

import json
import math
import statistics
import subprocess
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from grid import Cell

NOT_CONVERGED = 3
METRICS = ("auc", "log_loss", "brier", "accuracy", "r2", "rmse", "deviance")


@dataclass
class Run:
    cell: Cell
    folder: Path
    error: str = ""  # empty if the cell ran
    summary: dict[str, Any] = field(default_factory=dict)
    times: dict[str, list[float]] = field(default_factory=dict)  # of each repeat, by phase
    # Every party's standardised coefficients, by (party, class, column).
    coefficients: dict[tuple[str, str, str], float] = field(default_factory=dict)

    @property
    def metrics(self) -> dict[str, Any]:
        return dict(self.summary.get("validation_metrics", self.summary["metrics"]))

    @property
    def phases(self) -> dict[str, float]:
        return {k: v for k, v in self.summary["seconds"].items() if k not in ("total", "pass")}


def read_coefficients(run: Run) -> None:
    for path in sorted(run.folder.glob("*/model.json")):
        model = json.loads(path.read_bytes())
        if model["run"] != run.summary["run"]:
            continue  # left by a host of an earlier experiment
        for label, part in model.get("classes", {"": model}).items():
            values = part["standardised"][1 if "intercept" in part else 0 :]
            # The constant columns come last, and have no standardised coefficient.
            for name, value in zip(part["coefficients"], values, strict=False):
                run.coefficients[model["party"], label, name] = value


def cause(log: str, status: int) -> str:
    """The first error is the cause; the other parties' errors follow from it."""
    errors = [line for line in log.splitlines() if "error:" in line]
    return errors[0] if errors else f"vfl ended with status {status}"


def run_cell(vfl: Path, cell: Cell, folder: Path, repeats: int) -> Run:
    """A fit that stops at train.max_passes has run too. Its seconds are the repeats' medians."""
    run = Run(cell, folder)
    command = [str(vfl), "train", str(cell.job.absolute())]
    for key, value in (cell.overrides | {"output": str(folder.absolute())}).items():
        command += ["--set", f"{key}={value}"]

    folder.mkdir(parents=True, exist_ok=True)
    log = folder / "log.txt"
    for _ in range(repeats):
        with log.open("wb") as out:
            status = subprocess.call(command, stdin=subprocess.DEVNULL, stdout=out, stderr=out)
        if status not in (0, NOT_CONVERGED):
            run.error = cause(log.read_text(encoding="utf-8", errors="replace"), status)
            return run
        run.summary = json.loads((folder / "guest" / "summary.json").read_bytes())
        for key, seconds in run.summary["seconds"].items():
            run.times.setdefault(key, []).append(seconds or 0.0)
    run.summary["seconds"] = {key: statistics.median(times) for key, times in run.times.items()}
    read_coefficients(run)
    return run


def groups(runs: list[Run]) -> dict[str, list[Run]]:
    grouped: dict[str, list[Run]] = {}
    for run in runs:
        grouped.setdefault(run.cell.group, []).append(run)
    return grouped


def speedup(run: Run, other: Run, key: str) -> float | None:
    ours, theirs = run.summary["seconds"][key], other.summary["seconds"][key]
    return float(theirs / ours) if ours and theirs else None


def spread(run: Run, other: Run, key: str) -> tuple[float, float] | None:
    """The least and the most speed-up between any two of their repeats."""
    ours, theirs = run.times[key], other.times[key]
    if run is other or not all(ours + theirs):
        return None
    return min(theirs) / max(ours), max(theirs) / min(ours)


def coefficient_gap(run: Run, other: Run) -> float | None:
    """|w - w_other| / |w_other|, if the two have the same columns."""
    theirs = other.coefficients
    size = math.hypot(*theirs.values())
    if run.coefficients.keys() != theirs.keys() or size == 0:
        return None
    return math.dist([run.coefficients[key] for key in theirs], theirs.values()) / size


def mean_over_bins(run: Run, key: str) -> float | None:
    bins = run.metrics.get("bins")
    if not bins or any(one[key] is None for one in bins):
        return None
    return float(sum(one["share"] * one[key] for one in bins))


def figures(run: Run, group: list[Run]) -> dict[str, Any]:
    """A cell that ran, as named columns. It is compared with the first of its group that ran."""
    first = next(one for one in group if not one.error)
    summary = run.summary
    least, most = spread(run, first, "total") or (None, None)
    return {
        **{key: summary[key] for key in ("back_end", "hardware", "rows", "passes", "converged")},
        **{key: run.metrics[key] for key in METRICS if key in run.metrics},
        "mean_prediction": mean_over_bins(run, "predicted"),
        "mean_label": mean_over_bins(run, "observed"),
        "compared_with": first.cell.name,
        "coefficient_gap": coefficient_gap(run, first),
        "speedup_total": speedup(run, first, "total"),
        "speedup_total_least": least,
        "speedup_total_most": most,
        "speedup_pass": speedup(run, first, "pass"),
        "bytes_sent": summary["bytes_sent"],
        **{f"seconds_{key}": value for key, value in summary["seconds"].items()},
    }
