"""Parties that start on their own, with --party, on loopback."""

import copy
import re
import subprocess
import time

from harness import VFL, JobTest
from relay import Relay, free_port

NAMES = ["arbiter", "guest", "host"]


def entry(job, name):
    return job["hosts"][0] if name == "host" else job.setdefault(name, {})


class Party:
    def __init__(self, test, command, log):
        self.test, self.log = test, log
        with open(log, "w") as file:
            self.process = subprocess.Popen(
                [*map(str, command)], cwd=test.folder, stdout=file, stderr=file
            )
        test.addCleanup(self.process.wait)
        test.addCleanup(self.process.terminate if command[0] == "mpirun" else self.process.kill)

    def printed(self):
        return self.log.read_text()

    def says(self, pattern, times=1):
        deadline = time.monotonic() + 60
        while len(re.findall(pattern, self.printed())) < times:
            self.test.assertLess(time.monotonic(), deadline, f"no {pattern} in {self.printed()}")
            time.sleep(0.01)

    def kill(self):
        self.process.kill()
        self.process.wait()

    def ends(self, status=0, timeout=120):
        self.test.assertEqual(self.process.wait(timeout), status, self.printed())
        return self.printed()


class PartyTest(JobTest):
    def setUp(self):
        super().setUp()
        self.started = 0
        self.ports = {name: free_port() for name in NAMES}
        self.job = {"hosts": [{}]}
        for name in NAMES:
            entry(self.job, name).update(
                identity=self.vfl("identity", f"{name}.key").stdout.strip(),
                identity_file=f"{name}.key",
                address=f"127.0.0.1:{self.ports[name]}",
            )

    def use(self, job):
        """Add a job's data and settings."""
        for name in NAMES:
            entry(self.job, name).update(entry(job, name))
        self.job = job | {key: self.job[key] for key in ["arbiter", "guest", "hosts"]}

    def relay(self, **options):
        """Put a relay before each party's port."""
        relays = [Relay(self.ports[name], **options) for name in NAMES]
        for name, relay in zip(NAMES, relays, strict=True):
            self.addCleanup(relay.close)
            party = entry(self.job, name)
            party.update(listen=party["address"], address=f"127.0.0.1:{relay.port}")
        return relays

    def changed(self, name, **keys):
        job = copy.deepcopy(self.job)
        entry(job, name).update(keys)
        return job

    def start(self, name, command, *options, job=None, program=(VFL,)):
        self.started += 1
        path = self.write_job(job or self.job, f"job{self.started}.json")
        words = [*program, command, path, "--party", name, *options]
        return Party(self, words, self.folder / f"log{self.started}")
