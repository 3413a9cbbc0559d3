"""The figures for serving in docs/performance.md: python3 tests/jobs/measure_serving.py"""

import json
import os
import time
import unittest
from pathlib import Path

from serving import ServingTest
from tables import np

HOST_ROWS, REQUESTS = 1_000_000, 20_000


def processor_seconds(party):
    fields = Path(f"/proc/{party.process.pid}/stat").read_text().rsplit(")")[-1].split()
    return (int(fields[11]) + int(fields[12])) / os.sysconf("SC_CLK_TCK")


class Serving(ServingTest):
    def time(self, parties, rows, requests):
        connection, seconds = self.connect(), []
        before = sum(map(processor_seconds, parties))
        for ids in self.draw.integers(HOST_ROWS, size=(requests, rows)):
            body = json.dumps({"rows": [self.applicant(i % 400, id=str(i)) for i in ids]}).encode()
            start = time.perf_counter()
            connection.request("POST", "/score", body)
            answer = connection.getresponse().read()
            seconds.append(time.perf_counter() - start)
            self.assertEqual(answer.count(b'"matched":true'), rows)
        connection.close()
        used = sum(map(processor_seconds, parties)) - before
        median, slow = 1e3 * np.percentile(seconds, [50, 99])
        print(
            f"  {rows} a request: median {median:.2f} ms, 99% {slow:.2f} ms, "
            f"{rows * requests / used:.0f} look-ups a CPU second"
        )

    def test_look_ups(self):
        self.train()
        self.table("host0.csv", {"b": self.draw.normal(50, 10, HOST_ROWS).round(3)})
        for lookups in ("anonymous", "logged"):
            self.job["hosts"][0]["lookups"] = lookups
            start = time.monotonic()
            parties = self.serve()
            print(f"{lookups}: ready in {time.monotonic() - start:.1f} s")
            self.time(parties, 1, REQUESTS)
            self.time(parties, 100, REQUESTS // 100)
            for party in parties:
                party.process.terminate()
                party.process.wait()


if __name__ == "__main__":
    unittest.main()
