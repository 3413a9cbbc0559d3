"""The networks in docs/performance.md: python3 tests/jobs/measure_network.py JOB.json"""

import json
import statistics
import sys
import time
import unittest
from pathlib import Path

from parties import NAMES, PartyTest

JOB = Path(sys.argv.pop()).resolve()
RATE, DELAY = 125e6, 0.02  # bytes a second; seconds each way


class Networks(PartyTest):
    def setUp(self):
        super().setUp()
        job = json.loads(JOB.read_text()) | {"output": str(self.out)}
        for party in job["guest"], *job["hosts"]:
            party["data"] = str(JOB.parent / party["data"])
        job["guest"]["share_model"] = True  # so that the hosts have coefficients to compare
        self.use(job)
        self.vfl("fit", self.write_job(job))
        self.pooled = self.coefficients()

    def coefficients(self):
        return [w for name in NAMES[1:] for w in self.read(name, "model.json")["standardised"]]

    def apart(self, meanwhile=lambda guest: None):
        parties = [self.start(name, "train") for name in NAMES]
        meanwhile(parties[1])
        for party in parties:
            party.process.wait()
            party.ends()

    def time(self, title, run, repeats=3):
        seconds = []
        for _ in range(repeats):
            start = time.monotonic()
            run()
            seconds.append(time.monotonic() - start)
        error = max(abs(a - b) for a, b in zip(self.coefficients(), self.pooled, strict=True))
        self.assertLess(error, 1e-3)
        print(
            f"{title}: {statistics.median(seconds):.2f} s "
            f"({min(seconds):.2f} to {max(seconds):.2f}), error {error:.0e}"
        )

    def test_each_transport(self):
        self.time("threads", lambda: self.vfl("train", self.write_job(self.job)))
        self.time("MPI", lambda: self.vfl("train", self.write_job(self.job), ranks=3))
        self.time("TLS on loopback", self.apart)
        relays = self.relay(delay=DELAY, rate=RATE)
        self.time("through the relay", self.apart)
        carried = [length / 3 / RATE for relay in relays for length in relay.carried]
        print(
            f"bytes over the rate: {sum(carried):.2f} s, {max(carried):.2f} s on the busiest line"
        )

        def cut_twice(guest):
            for moment in ("pass 2,", "pass 6,"):
                guest.says(moment)
                for relay in relays:
                    relay.cut()

        self.time("cut twice", lambda: self.apart(cut_twice), 1)


if __name__ == "__main__":
    unittest.main()
