"""A large fit first converges on a sample, and its link has noise: see fl/learn/solve.c."""

import collections
import itertools
import statistics

from tables import TableTest, logistic

ROWS = 12288  # the fewest that have a sample
PAIR = ("guest", "host")


def arrivals(logs, kind):
    """When each message of a kind would arrive, in round trips, if two parties' audit logs were
    played over a network with nothing but delay."""
    clocks, found = [0, 0], []
    left = [collections.deque(log) for log in logs]
    coming = [collections.deque(), collections.deque()]
    while any(left):
        party = next(p for p, log in enumerate(left) if log and (is_sent(log[0]) or coming[p]))
        line = left[party].popleft()
        if is_sent(line):
            coming[1 - party].append(clocks[party] + 0.5)
            continue
        clocks[party] = max(clocks[party], coming[party].popleft())
        if line["kind"] == kind:
            found.append(clocks[party])
    return found


def is_sent(line):
    return line["direction"] == "sent"


class SampleStart(TableTest):
    policy = "refuse"

    def setUp(self):
        super().setUp()
        a, noise = self.draw.normal(size=(2, ROWS)).round(3)
        b = (0.5 * a + noise).round(3)
        y = logistic(self.draw, 0.8 * a - 0.6 * b - 1)
        w = self.draw.choice([0, 0.5, 1, 3], ROWS)
        self.use({"y": y, "a": a, "w": w}, {"b": b}, align="same_order")
        self.job["guest"]["columns"] = ["a"]

    def assert_pooled_fit(self, settings, ways):
        self.run_job("fit", *settings)
        pooled, loss = self.pooled(), self.summary["loss"][-1]
        self.run_job("train", *settings, *ways)
        self.assertTrue(self.summary["converged"])
        self.assert_near(self.pooled(), pooled, 1e-4)
        self.assert_near(self.summary["loss"][-1], loss, 1e-5)

    def test_two_parties_reach_the_pooled_fit_in_few_passes_and_bytes(self):
        ways = ("protocol=two_party", "hosts.0.disclose=nothing", "crypto.layout=residuals")
        self.assert_pooled_fit((), ways)
        # A pass over the sample counts as a quarter of a full one.
        self.assertLess(self.summary["full_passes"], self.summary["passes"] - 1)
        self.assertLess(self.summary["full_passes"], 6)
        self.assertLess(self.summary["bytes_sent"], 3500 * ROWS)

    def test_a_pass_and_newtons_step_take_four_round_trips(self):
        closed = ("protocol=two_party", "hosts.0.disclose=nothing", "audit=true")
        for layout in ("features", "residuals"):
            self.run_job("train", *closed, f"crypto.layout={layout}")
            steps = arrivals([self.rows(party, "audit.csv") for party in PAIR], "encrypted-step")
            trips = [later - earlier for earlier, later in itertools.pairwise(steps)]
            self.assertEqual(statistics.median_low(trips), 4, trips)
            for party in PAIR:
                (self.out / party / "audit.csv").unlink()

    def test_weights_and_a_lasso_reach_it_with_an_arbiter(self):
        self.assert_pooled_fit(("guest.weight=w", "model.l1=0.003"), ("hosts.0.disclose=model",))
