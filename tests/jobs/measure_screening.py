"""What it costs to screen a host's 500 columns down to 5, beside what one pass costs.

    python3 tests/jobs/measure_screening.py

Two parties start apart, with 1,000 rows and 1,024-bit keys. docs/performance.md has the results.
"""

import resource
import unittest

from tables import logistic, np
from test_consent import SHARE, WARN, ConsentTest

ROWS = 1000


def cpu_seconds():
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


class Screening(ConsentTest):
    def cost(self, columns, *settings, status=0):
        """The passes, megabytes and CPU seconds of both parties together."""
        host = {f"x{k}": self.x[k] for k in range(columns)}
        keys = {"bins": "auto", "min_iv": 0.2, "disclose": "sums"}
        self.use(self.guest, host, host=keys, model={"l2": 0.01})
        before = cpu_seconds()
        self.apart(SHARE, WARN, *settings, status=status)
        seconds, summary = cpu_seconds() - before, self.summary
        return np.array([summary["passes"], summary["bytes_sent"] / 1e6, seconds])

    def runTest(self):
        self.x, own = self.draw.normal(size=(500, ROWS)).round(3), self.draw.normal(size=ROWS)
        self.guest = {"y": logistic(self.draw, own + 1.2 * self.x[:5].sum(axis=0)), "own": own}
        short, narrow, wide = (
            self.cost(5, "train.max_passes=3", status=3),
            self.cost(5),
            self.cost(500),
        )
        for name, (passes, megabytes, seconds) in (
            ("5 columns", narrow),
            ("500 columns", wide),
            ("one pass", (narrow - short) / (narrow - short)[0]),
        ):
            print(f"{name}: {passes:.0f} passes, {megabytes:.2f} MB, {seconds:.2f} CPU seconds")


if __name__ == "__main__":
    unittest.main(defaultTest="Screening")
