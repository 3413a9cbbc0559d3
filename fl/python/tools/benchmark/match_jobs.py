"""The named jobs that time matching and look-ups at a large host, and check who was matched."""

import contextlib
import json
import os
import subprocess
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass
from itertools import islice
from pathlib import Path

from bureau_rows import STRANGERS, write_guest, write_host
from launch import Failed, Job, Usage, make_identity, run, run_apart
from link import LOOPBACK, Line, Link, Relay, free_port

MILLION = 1_000_000
LEAST_GUEST_ROWS = 200
APPLICANTS = 100
START_SECONDS = 60
TOLERANCE = 1e-6  # between two predictions for one applicant

Stages = dict[str, list[Usage]]


def check_ids(output: Path, guests: Path) -> None:
    """The output's rows must be those of the guest's file that are no strangers."""
    with output.open() as found, guests.open() as asked:
        rows = enumerate(islice(asked, 1, None))
        expected = (line for row, line in rows if row % STRANGERS != 0)
        try:
            pairs = zip(islice(found, 1, None), expected, strict=True)
            right = all(a.partition(",")[0] == b.partition(",")[0] for a, b in pairs)
        except ValueError:
            right = False
    if not right:
        raise Failed(f"{output} does not list the rows that the parties share")


def guest_file(job: Job) -> Path:
    return job.file.with_name(json.loads(job.file.read_bytes())["guest"]["data"])


def checked_match(usage: Usage, job: Job, output: Path) -> Usage:
    check_ids(output / "guest/matched.csv", guest_file(job))
    usage.bytes_sent = json.loads((output / "guest/match.json").read_bytes())["bytes_sent"]
    return usage


def match_apart(job: Job, folder: Path, repeats: int, link: Link | None) -> Stages:
    outputs = [folder / f"run-{number + 1}" for number in range(repeats)]
    return {"match": [checked_match(run_apart(job, "match", o, link), job, o) for o in outputs]}


class StandingHost:
    """A `vfl host` with the job's host's file, and the guest's commands against it."""

    def __init__(self, job: Job, folder: Path) -> None:
        self.job, self.folder = job, folder
        self.port = self.dialled = free_port()
        self.memory = 0  # the peak of its largest process, once it has ended
        self.identities = {
            name: make_identity(job.program, folder / f"{name}.key") for name in ("guest", "host")
        }

    def write_policy(self) -> Path:
        keys = self.job.read()
        policy = {
            "name": "host",
            "data": str(self.job.file.with_name(keys["hosts"][0]["data"])),
            "identity_file": "host.key",
            "listen": f"{LOOPBACK}:{self.port}",
            "state": "host-state",
            "device": keys.get("device", "auto"),
            "crypto": {"key_bits": 1024},  # the least that the guest may choose
            "guests": [{"name": "bank", "identity": self.identities["guest"], "max_runs": MILLION}],
        }
        path = self.folder / "policy.json"
        path.write_text(json.dumps(policy, indent=2) + "\n")
        return path

    @contextlib.contextmanager
    def standing(self, link: Link | None) -> Iterator[None]:
        log, deadline = self.folder / "host.log", time.monotonic() + START_SECONDS
        with log.open("wb") as file, contextlib.ExitStack() as relays:
            command = [self.job.program, "host", str(self.write_policy())]
            process = subprocess.Popen(command, stdout=file, stderr=file)
            try:
                while b"listening on" not in log.read_bytes():
                    if process.poll() is not None or time.monotonic() > deadline:
                        raise Failed(f"the host did not start: {log.read_text().strip()}")
                    time.sleep(0.02)
                if link is not None:
                    there, back = ((Line(link.rate), Line(link.rate)) for _ in range(2))
                    relay = Relay(self.port, link.delay, there, back)
                    self.dialled = relays.enter_context(contextlib.closing(relay)).port
                yield
                process.terminate()
                self.memory = os.wait4(process.pid, 0)[2].ru_maxrss * 1024
            finally:
                process.kill()
                process.wait()

    def ask(self, verb: str, *settings: str) -> Usage:
        own = [f'guest.identity="{self.identities["guest"]}"']
        own += [f"guest.identity_file={self.folder}/guest.key"]
        own += [f'hosts.0.identity="{self.identities["host"]}"']
        own += [f"hosts.0.address={LOOPBACK}:{self.dialled}"]
        command = self.job.command(verb, self.folder, *own, *settings)
        return run({"guest": [*command, "--party=guest"]}, self.folder)


def match_again(job: Job, folder: Path, repeats: int, link: Link | None) -> Stages:
    """The host is started again after the first match, so that each stage has its own peak."""
    host, stages = StandingHost(job, folder), {}
    for stage, count in (("first match", 1), ("with kept tags", repeats)):
        with host.standing(link):
            stages[stage] = [checked_match(host.ask("match"), job, folder) for _ in range(count)]
        for usage in stages[stage]:
            usage.memory["host"] = host.memory
    return stages


def predict_again(job: Job, folder: Path, repeats: int, link: Link | None) -> Stages:
    host, stages = StandingHost(job, folder), {}
    applicants, scores = folder / "applicants.csv", folder / "guest/predictions.csv"
    with guest_file(job).open() as file:
        applicants.write_text("".join(islice(file, 1 + APPLICANTS)))
    answers: list[list[float]] = []

    def ask(verb: str) -> Usage:
        if verb == "train":
            return host.ask(verb)
        usage = host.ask(verb, f"guest.data={applicants}")
        check_ids(scores, applicants)
        answers.append([float(row.split(",")[1]) for row in scores.read_text().splitlines()[1:]])
        return usage

    for stage, verb, count in (
        ("train", "train", 1),
        ("first predict", "predict", 1),
        ("predict again", "predict", repeats),
    ):
        with host.standing(link):
            stages[stage] = [ask(verb) for _ in range(count)]
        for usage in stages[stage]:
            usage.memory["host"] = host.memory
    if any(max(row) - min(row) > TOLERANCE for row in zip(*answers, strict=True)):
        raise Failed("the same applicants got different predictions")
    return stages


@dataclass(frozen=True)
class MatchJob:
    guest_rows: int
    host_rows: int
    measure: Callable[[Job, Path, int, Link | None], Stages]


MATCH_JOBS = {
    "match-million": MatchJob(MILLION, MILLION, match_apart),
    "match-bureau": MatchJob(MILLION, 100 * MILLION, match_apart),
    "match-bureau-kept": MatchJob(MILLION, 100 * MILLION, match_again),
    "predict-again": MatchJob(10_000, 10 * MILLION, predict_again),
}


def make_once(path: Path, write: Callable[..., None], *sizes: int) -> None:
    """Another process makes it, since Linux counts this one's peak memory as its children's."""
    draft = path.with_suffix(".partial")
    if path.exists():
        return
    try:
        with ProcessPoolExecutor(1) as maker:
            maker.submit(write, draft, *sizes).result()
        draft.rename(path)
    finally:
        draft.unlink(missing_ok=True)


def write_match_job(name: str, rows: int | None, folder: Path) -> Path:
    """`rows` is another size for the host's file, and the guest's keeps its proportion."""
    job = MATCH_JOBS[name]
    host_rows = max(rows or job.host_rows, LEAST_GUEST_ROWS)
    guest_rows = max(job.guest_rows * host_rows // job.host_rows, LEAST_GUEST_ROWS)
    host = folder / f"bureau-{host_rows}.csv"
    guest = folder / f"bank-{guest_rows}-of-{host_rows}.csv"
    make_once(host, write_host, host_rows)
    make_once(guest, write_guest, guest_rows, host_rows)
    keys = {"guest": {"data": guest.name}, "hosts": [{"data": host.name}], "protocol": "two_party"}
    path = folder / f"{name}.json"
    path.write_text(json.dumps(keys, indent=2) + "\n")
    return path


def measure_match(name: str, job: Job, folder: Path, repeats: int, link: Link | None) -> Stages:
    return MATCH_JOBS[name].measure(job, folder, repeats, link)
