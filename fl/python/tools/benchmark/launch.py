"""Start a job's parties, and measure what they use."""

import contextlib
import json
import os
import subprocess
import time
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from link import LOOPBACK, Line, Link, Relay, free_port

CERTIFICATE_KEYS = ("certificate", "certificate_key", "certificate_authority", "certificate_name")


class Failed(Exception):
    """A run of vfl did not end well."""


@dataclass(frozen=True)
class Job:
    program: str
    file: Path
    settings: list[str]  # each KEY=VALUE

    def read(self) -> dict[str, Any]:
        """The job file's keys, with any that the settings override as text."""
        try:
            in_file = dict(json.loads(self.file.read_bytes()))
        except (ValueError, TypeError) as error:
            raise Failed(f"{self.file} is no job: {error}") from error
        return in_file | dict(setting.partition("=")[::2] for setting in self.settings)

    def command(self, verb: str, folder: Path, *settings: str) -> list[str]:
        # The ledger of shared models and spent epsilon is the run's own, and never the user's.
        own_state = ["state=null"] if "state" in self.read() else []
        every = [*self.settings, *own_state, f"output={folder}", *settings]
        return [self.program, verb, str(self.file), *(f"--set={one}" for one in every)]

    def parties(self) -> dict[str, str]:
        """Each party's name, and the key under which the job has its settings."""
        job = self.read()
        try:
            hosts = job["hosts"] if isinstance(job["hosts"], list) else [job["hosts"]]
            found = {
                host.get("name") or f"host{number + 1 if number else ''}": f"hosts.{number}"
                for number, host in enumerate(hosts)
            }
        except (KeyError, AttributeError) as error:
            raise Failed(f"{self.file} is no job with hosts: `vfl check` says why") from error
        protocol = str(job.get("protocol")).strip('"').lower()
        arbiter = {} if protocol == "two_party" else {"arbiter": "arbiter"}
        return arbiter | found | {"guest": "guest"}


@dataclass
class Usage:
    seconds: float = 0.0  # from the first start to the last exit
    cpu_seconds: float = 0.0  # of all the processes
    memory: dict[str, int] = field(default_factory=dict)  # each process's peak, in bytes
    bytes_sent: int = 0  # by all the parties, if it is known
    link_bytes: int = 0  # all that crossed the link, with TLS's own bytes
    busiest_seconds: float = 0.0  # how long the busiest direction of any party's line was busy


def run(commands: dict[str, list[str]], folder: Path) -> Usage:
    """Run the commands side by side, each with its log in FOLDER/NAME.log. If one fails, the rest
    are stopped, since they might wait hours for it."""
    usage = Usage()
    running: dict[int, tuple[str, subprocess.Popen[bytes]]] = {}
    start = time.perf_counter()
    try:
        for name, command in commands.items():
            environment = os.environ | {"XDG_STATE_HOME": str(folder / "state" / name)}
            with (folder / f"{name}.log").open("wb") as log:
                process = subprocess.Popen(command, stdout=log, stderr=log, env=environment)
            running[process.pid] = name, process
        while running:
            pid, status, used = os.wait4(-1, 0)
            if pid not in running:
                raise Failed("the standing host ended")
            name, process = running.pop(pid)
            process.returncode = os.waitstatus_to_exitcode(status)
            if process.returncode != 0:
                said = (folder / f"{name}.log").read_text(errors="replace").strip()
                last_line = said.rpartition("\n")[2]
                raise Failed(f"{name} ended with status {process.returncode}: {last_line}")
            usage.cpu_seconds += used.ru_utime + used.ru_stime
            usage.memory[name] = used.ru_maxrss * 1024
    finally:
        for _, process in running.values():
            process.kill()
            process.wait()
    usage.seconds = time.perf_counter() - start
    return usage


def fit_pooled(job: Job, folder: Path, *settings: str) -> None:
    folder.mkdir()
    run({"fit": job.command("fit", folder, *settings)}, folder)


def train_together(job: Job, folder: Path) -> Usage:
    """All the parties are threads of one process."""
    folder.mkdir()
    return run({"train": job.command("train", folder)}, folder)


def make_identity(program: str, file: Path) -> str:
    made = subprocess.run([program, "identity", file], capture_output=True, text=True)
    if made.returncode != 0:
        raise Failed(made.stderr.strip())
    return made.stdout.strip()


def run_apart(job: Job, verb: str, folder: Path, link: Link | None) -> Usage:
    """Each party is a process with its own identity, as between companies. The guest only dials
    out. With a link, each party has one line out and one line in, whomever it talks to."""
    folder.mkdir()
    parties = job.parties()
    ports = {name: free_port() for name in parties if name != "guest"}
    common = ["guest.address=null"]
    for name, key in parties.items():
        common.append(f'{key}.identity="{make_identity(job.program, folder / f"{name}.key")}"')
        common += [f"{key}.{unused}=null" for unused in ("listen", *CERTIFICATE_KEYS)]
    lines = {name: (Line(link.rate), Line(link.rate)) for name in parties} if link else {}

    with contextlib.ExitStack() as relays:
        commands = {}
        for name, key in parties.items():
            own = [f"{key}.identity_file={folder}/{name}.key"]
            for other, port in ports.items():
                if link is not None and other != name:
                    (our_out, our_in), (their_out, their_in) = lines[name], lines[other]
                    relay = Relay(port, link.delay, (our_out, their_in), (their_out, our_in))
                    port = relays.enter_context(contextlib.closing(relay)).port
                own.append(f"{parties[other]}.address={LOOPBACK}:{port}")
            commands[name] = [*job.command(verb, folder, *common, *own), f"--party={name}"]
        usage = run(commands, folder)

    if link is not None:
        usage.link_bytes = sum(out.carried for out, _ in lines.values())
        busiest = max(line.carried for pair in lines.values() for line in pair)
        usage.busiest_seconds = busiest / link.rate
    return usage
