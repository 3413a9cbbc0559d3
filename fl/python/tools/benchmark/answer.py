"""Compare the model that the parties trained with the pooled fit of the same rows."""

import base64
import json
import math
from dataclasses import dataclass
from operator import mul
from pathlib import Path
from typing import Any

TOLERANCE = 1e-4


def read_summary(output: Path) -> Any:
    return json.loads((output / "guest" / "summary.json").read_bytes())


def read_models(output: Path) -> dict[str, Any]:
    paths = sorted(output.glob("*/model.json"))
    return {path.parent.name: json.loads(path.read_bytes()) for path in paths}


def outcomes(model: Any) -> list[Any]:
    return list(model["classes"].values()) if "classes" in model else [model]


def coefficients(models: dict[str, Any]) -> list[float]:
    """Every party's standardised coefficients. The guest holds those of a blind host, in a basis
    that only the host knows. Neither party could put the two together, but both files are here."""
    found: list[float] = []
    for name, model in models.items():
        if name == "guest" or model.get("shared", True):
            found += (w for outcome in outcomes(model) for w in outcome["standardised"])
            continue
        held = models["guest"]["host_coefficients"][name]
        if "basis" not in model:
            found += held
            continue
        basis = memoryview(base64.b64decode(model["basis"])).cast("d")
        width = math.isqrt(len(basis))
        rows = [basis[at : at + width] for at in range(0, len(basis), width)]
        for at in range(0, len(held), width):
            found += (sum(map(mul, row, held[at : at + width])) for row in rows)
    return found


def log_standard_errors(models: dict[str, Any]) -> list[float]:
    """Of the guest's coefficients. A difference of logarithms is a relative difference. The
    intercept's is left out: a blind host keeps its means secret, so the two fits' intercepts are
    not the same quantity."""
    return [
        math.log(error)
        for one in outcomes(models["guest"])
        for column, error in one.get("standard_errors", {}).items()
        if error and column in one["coefficients"]
    ]


def largest_difference(ours: list[float], theirs: list[float]) -> float:
    """It is infinite if the two models have different features."""
    if len(ours) != len(theirs):
        return math.inf
    return max((abs(a - b) for a, b in zip(ours, theirs, strict=True)), default=0.0)


@dataclass(frozen=True)
class Gap:
    """How far a model is from the pooled fit."""

    coefficients: float
    loss: float
    standard_errors: float | None  # relative, if the job asks for them

    def is_small(self) -> bool:
        return self.coefficients <= TOLERANCE and self.loss <= TOLERANCE

    def __str__(self) -> str:
        text = f"{self.coefficients:.1e} in a coefficient, {self.loss:.1e} in the loss"
        if self.standard_errors is not None:
            text += f", {self.standard_errors:.1e} of a standard error"
        return text if self.coefficients < math.inf else f"other features than it has, and {text}"


def measure_gap(trained: Path, pooled: Path) -> Gap:
    models = read_models(trained), read_models(pooled)
    errors = [log_standard_errors(one) for one in models]
    return Gap(
        largest_difference(*map(coefficients, models)),
        largest_difference(*(read_summary(one)["loss"][-1:] for one in (trained, pooled))),
        largest_difference(*errors) if any(errors) else None,
    )
