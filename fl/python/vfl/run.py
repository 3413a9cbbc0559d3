"""Training, and what a finished run offers."""

import functools
import html
import json
import os
import tempfile
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import pandas as pd

from . import job as jobs
from .frames import on_index, read_table
from .job import Party
from .program import NOT_CONVERGED, Error, InputError


@functools.cache
def workspace() -> tempfile.TemporaryDirectory[str]:
    """Runs with no `output` lie side by side, so that each is guarded against the others."""
    return tempfile.TemporaryDirectory(prefix="vfl-")


class Run:
    """A trained model, in the folder `output`. A notebook shows it as its report."""

    def __init__(self, job: Mapping[str, Any], party: str | None = None) -> None:
        self.job = job
        self.party = party
        self.output = Path(job["output"])
        self.drift: dict[str, pd.DataFrame] = {}  # by party, from the latest predict

    def path(self, name: str, party: str | None = None) -> Path:
        return self.output / (party or self.party or "guest") / name

    @property
    def summary(self) -> dict[str, Any]:
        return dict(json.loads(self.path("summary.json", "guest").read_bytes()))

    def model(self, party: str | None = None) -> dict[str, Any]:
        return dict(json.loads(self.path("model.json", party).read_bytes()))

    def bins(self, party: str | None = None) -> pd.DataFrame:
        return read_table(self.path("bins.csv", party), ["column", "bin"])

    def scorecard(self, party: str | None = None) -> pd.DataFrame:
        model = self.model(party)
        if model["party"] != "guest" and not model.get("shared", True):
            raise InputError(
                f"{model['party']} has no scorecard, because the guest did not set share_model"
            )
        return read_table(self.path("scorecard.csv", party), ["column", "bin"])

    def cutoffs(self) -> pd.DataFrame:
        return read_table(self.path("cutoffs.csv", "guest"), [])

    def report(self, party: str | None = None) -> str:
        return self.path("report.html", party).read_text(encoding="utf-8")

    def _repr_html_(self) -> str:
        if not self.path("report.html").exists():
            return "<p>The arbiter has no report.</p>"
        page = html.escape(self.report())
        return f'<iframe sandbox srcdoc="{page}" style="width:100%;height:48em;border:0"></iframe>'

    def predict(
        self,
        guest: Party | None = None,
        hosts: Sequence[Party | None] = (),
        quiet: bool = False,
        **keys: Any,
    ) -> pd.DataFrame:
        """predictions.csv, which is empty but at the guest. Other keys stay as in training.

        If the guest gives a table, the result has its rows and its index.
        """
        given = [*hosts, *[None] * (len(self.job["hosts"]) - len(hosts))]
        trained: list[dict[str, Any]] = [
            *self.job["hosts"],
            *[{}] * (len(hosts) - len(self.job["hosts"])),
        ]
        job = {**self.job, **keys, "guest": self.job["guest"] | jobs.section(guest)}
        job["hosts"] = [old | jobs.section(new) for old, new in zip(trained, given, strict=True)]
        with tempfile.TemporaryDirectory(prefix="vfl-") as scratch:
            folder = Path(job.setdefault("predictions", scratch))
            jobs.run("predict", job, ["--party", self.party] if self.party else [], quiet)
            self.drift = {
                path.parent.name: read_table(path, ["column"])
                for path in folder.glob("*/drift.csv")
            }
            if self.party not in (None, "guest"):
                return pd.DataFrame()
            ids = jobs.id_columns(job["guest"])
            names = ids if len(ids) > 1 else ["id"]
            reasons = [f"reason_{k}" for k in range(1, 10)]
            table = read_table(folder / "guest" / "predictions.csv", names + reasons)
        frame = job["guest"]["data"]
        return on_index(table, frame, ids) if isinstance(frame, pd.DataFrame) else table


class NotConverged(Error):
    """The fit stopped short of an optimum. `run` has what it reached."""

    def __init__(self, run: Run, log: str) -> None:
        warnings = [line for line in log.splitlines() if ": warning: " in line]
        super().__init__("\n".join(["the fit did not converge", *warnings]), log)
        self.run = run


def make_job(
    guest: Party | None, hosts: Sequence[Party | None], keys: Mapping[str, Any]
) -> dict[str, Any]:
    job = {key: value for key, value in keys.items() if key not in ("label", "id")}
    shared = {"id": keys["id"]} if "id" in keys else {}
    labelled = {"label": keys["label"]} if "label" in keys else {}
    job["guest"] = shared | labelled | jobs.section(guest)
    job["hosts"] = [shared | jobs.section(host) for host in hosts]
    job["output"] = os.path.abspath(job.get("output") or tempfile.mkdtemp(dir=workspace().name))
    return job


def without_files(job: Mapping[str, Any]) -> dict[str, Any]:
    def rest(party: Mapping[str, Any]) -> dict[str, Any]:
        return {key: value for key, value in party.items() if key not in jobs.FILES}

    return {**job, "guest": rest(job["guest"]), "hosts": [rest(host) for host in job["hosts"]]}


def finish(
    command: str, job: Mapping[str, Any], party: str | None, options: list[str], quiet: bool
) -> Run:
    status, log = jobs.run(command, job, options + (["--party", party] if party else []), quiet)
    run = Run(without_files(job), party)
    if status == NOT_CONVERGED:
        raise NotConverged(run, log)
    return run


def train(
    guest: Party | None = None,
    hosts: Sequence[Party | None] = (),
    *,
    party: str | None = None,
    resume: bool = False,
    quiet: bool = False,
    **keys: Any,
) -> Run:
    """Fit the model under encryption: all parties here, or one `party` against its partners.

    A party is a frame, a path, or its section of a job as a dict. `label` is the guest's, `id` is
    every party's, and the other keywords are job keys.
    """
    return finish("train", make_job(guest, hosts, keys), party, ["--resume"] * resume, quiet)


def fit(guest: Party, hosts: Sequence[Party] = (), *, quiet: bool = False, **keys: Any) -> Run:
    """The same model in plaintext, for someone who holds all the data."""
    return finish("fit", make_job(guest, hosts, keys), None, [], quiet)


def load(output: str | os.PathLike[str], party: str | None = None) -> Run:
    """An earlier run, with the job that its record keeps."""
    record = json.loads((Path(output) / (party or "guest") / "record.json").read_bytes())
    job = {"guest": {}, "hosts": []} | record["job"] | {"output": os.path.abspath(output)}
    for setting in record["set"]:
        key, text = setting.split("=", 1)
        try:
            value = json.loads(text)
        except ValueError:
            value = text
        if key != "output" and key.rsplit(".")[-1] not in jobs.FILES:
            job[key] = value
    return Run(without_files(job), party)
