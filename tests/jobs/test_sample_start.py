"""From 65,536 rows on, a fit first converges on a sample of them: see docs/protocol.md."""

from tables import TableTest, logistic

ROWS = 65536


class SampleStart(TableTest):
    policy = "refuse"

    def test_both_protocols_reach_the_pooled_fit(self):
        a, noise = self.draw.normal(size=(2, ROWS)).round(3)
        b = (0.5 * a + noise).round(3)
        y = logistic(self.draw, 0.8 * a - 0.6 * b - 1)
        self.use({"y": y, "a": a}, {"b": b}, align="same_order")
        self.run_job("fit")
        pooled, loss = self.pooled(), self.summary["loss"][-1]

        for protocol, disclose in (("arbiter", "model"), ("two_party", "nothing")):
            with self.subTest(protocol):
                self.run_job("train", f"protocol={protocol}", f"hosts.0.disclose={disclose}")
                self.assertTrue(self.summary["converged"])
                # A pass over the sample counts as a quarter of a full one.
                self.assertLess(self.summary["full_passes"], self.summary["passes"] - 1)
                self.assert_near(self.pooled(), pooled, 1e-4)
                self.assert_near(self.summary["loss"][-1], loss, 1e-5)
