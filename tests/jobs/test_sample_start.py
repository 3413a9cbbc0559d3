"""A large fit first converges on a sample, and its link has noise: see fl/learn/solve.c."""

from tables import TableTest, logistic

ROWS = 12288  # the fewest that have a sample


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

    def test_weights_and_a_lasso_reach_it_with_an_arbiter(self):
        self.assert_pooled_fit(("guest.weight=w", "model.l1=0.003"), ("hosts.0.disclose=model",))
