"""An experiment file, checked and expanded into cells. docs/performance.md describes it."""

import difflib
import itertools
import json
from dataclasses import dataclass
from pathlib import Path
from typing import Any

KEYS = ("title", "about", "job", "set", "grid", "skip", "output", "repeats")


class BadExperiment(Exception):
    """The file cannot be run. The message names the key."""


@dataclass(frozen=True)
class Cell:
    job: Path
    overrides: dict[str, str]  # for --set
    place: dict[str, str]  # its value on each axis of the grid

    @property
    def group(self) -> str:
        """Cells that differ only on the last axis are compared with each other."""
        return ", ".join(f"{key} = {value}" for key, value in list(self.place.items())[:-1])

    @property
    def name(self) -> str:
        return list(self.place.values())[-1]


@dataclass(frozen=True)
class Experiment:
    title: str
    about: str
    output: Path
    cells: list[Cell]
    repeats: int


def require(holds: object, message: str) -> None:
    if not holds:
        raise BadExperiment(message)


def without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    keys = [key for key, _ in pairs]
    for key in keys:
        require(keys.count(key) == 1, f'the key "{key}" appears twice')
    return dict(pairs)


def spell(value: object) -> str:
    return value if isinstance(value, str) else json.dumps(value)


def check(plan: Any) -> None:
    require(isinstance(plan, dict), "it should hold one JSON object")
    for key in plan:
        nearest = difflib.get_close_matches(key, KEYS, n=1, cutoff=0)[0]
        require(key in KEYS, f'unknown key "{key}"; did you mean "{nearest}"?')
    for key in ("title", "about", "job", "output"):
        require(isinstance(plan.get(key, ""), str), f'"{key}" should be text')
    require(plan.get("output"), '"output" is required')

    require(plan.get("repeats", 3) in range(1, 101), '"repeats" should be from 1 to 100')

    grid, fixed, skip = plan.get("grid"), plan.get("set", {}), plan.get("skip", [])
    require(isinstance(grid, dict) and grid, '"grid" should give a list of values for each key')
    require(isinstance(fixed, dict), '"set" should give a value for each key')
    for key, values in grid.items():
        require(isinstance(values, list) and values, f'"grid.{key}" should be a list of values')
        require(key not in fixed, f'"{key}" is in both "set" and "grid"')
    require(("job" in plan) != ("job" in grid), 'give "job" either at the top or in "grid"')
    for key in (*grid, *fixed):
        require(key != "output", 'give "output" at the top: each cell gets a folder under it')

    require(isinstance(skip, list), '"skip" should be a list')
    for rule in skip:
        require(isinstance(rule, dict) and rule, 'an entry of "skip" should name grid values')
        for key, value in rule.items():
            require(value in grid.get(key, []), f'"skip": the grid has no {key} = {spell(value)}')


def expand(plan: dict[str, Any], folder: Path) -> list[Cell]:
    cells = []
    jobs = [spell(job) for job in plan["grid"].get("job", [])]
    stems_differ = len({Path(job).stem for job in jobs}) == len(jobs)
    for values in itertools.product(*plan["grid"].values()):
        choice = dict(zip(plan["grid"], values, strict=True))
        if any(rule.items() <= choice.items() for rule in plan.get("skip", [])):
            continue
        place = {key: spell(value) for key, value in choice.items()}
        overrides = {key: spell(value) for key, value in plan.get("set", {}).items()} | place
        job = folder / (overrides.pop("job") if "job" in place else plan["job"])
        require(job.is_file(), f"there is no job file {job}")
        if jobs and stems_differ:
            place["job"] = job.stem
        cells.append(Cell(job, overrides, place))
    require(cells, '"skip" leaves no cell to run')
    return cells


def load(path: Path) -> Experiment:
    try:
        plan = json.loads(path.read_bytes(), object_pairs_hook=without_repeats)
    except (OSError, ValueError) as error:
        raise BadExperiment(str(error)) from error
    check(plan)
    return Experiment(
        plan.get("title", path.stem),
        plan.get("about", ""),
        Path(plan["output"]),
        expand(plan, path.parent),
        plan.get("repeats", 3),
    )
