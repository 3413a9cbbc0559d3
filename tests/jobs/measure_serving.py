"""The figures for serving in docs/performance.md: python3 tests/jobs/measure_serving.py"""

import json
import os
import time
import unittest
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from serving import ServingTest
from tables import np

HOST_ROWS, LOOK_UPS = 1_000_000, 20_000


def processor_seconds(party):
    fields = Path(f"/proc/{party.process.pid}/stat").read_text().rsplit(")")[-1].split()
    return (int(fields[11]) + int(fields[12])) / os.sysconf("SC_CLK_TCK")


class Serving(ServingTest):
    def post(self, bodies):
        connection, seconds = self.connect(), []
        for body in bodies:
            start = time.perf_counter()
            connection.request("POST", "/score", body)
            answer = connection.getresponse().read()
            seconds.append(time.perf_counter() - start)
            self.assertEqual(answer.count(b'"matched":true'), body.count(b'"id"'))
        connection.close()
        return seconds

    def time(self, parties, rows, clients):
        bodies = [
            json.dumps({"rows": [self.applicant(i % 400, id=str(i)) for i in ids]}).encode()
            for ids in self.draw.integers(HOST_ROWS, size=(LOOK_UPS // rows, rows))
        ]
        before = np.array([processor_seconds(party) for party in parties])
        with ThreadPoolExecutor(clients) as pool:
            seconds = sum(pool.map(self.post, [bodies[k::clients] for k in range(clients)]), [])
        used = [processor_seconds(party) for party in parties] - before
        median, slow = 1e3 * np.percentile(seconds, [50, 99])
        print(
            f"  {rows} a request, {clients} at once: median {median:.2f} ms, 99% {slow:.2f} ms, "
            f"{LOOK_UPS / used.sum():.0f} look-ups a CPU second of both parties, "
            f"{LOOK_UPS / used.max():.0f} of the busier"
        )

    def test_look_ups(self):
        self.train()
        self.table("host0.csv", {"b": self.draw.normal(50, 10, HOST_ROWS).round(3)})
        for lookups in ("anonymous", "logged"):
            self.job["hosts"][0]["lookups"] = lookups
            start = time.monotonic()
            parties = self.serve()
            print(f"{lookups}: ready in {time.monotonic() - start:.1f} s")
            for rows, clients in (1, 1), (1, 8), (100, 1):
                self.time(parties, rows, clients)
            for party in parties:
                party.process.terminate()
                party.process.wait()


if __name__ == "__main__":
    unittest.main()
