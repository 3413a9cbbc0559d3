"""privacy.label_epsilon. The noise is read back from the model, whose gradient is 0 on the noisy
sums."""

from tables import TableTest, logistic, np

TRUSTING = ()
OPEN = ("guest.share_model=false",)
CLOSED = ("hosts.0.disclose=nothing",)
# Balle and Wang's calibration gives this much a unit of sensitivity, at 2 and 1e-6.
UNIT = 2.23
ROWS = 1200


class Noise(TableTest):
    @property
    def deviation(self):
        return self.summary["label_privacy"]["noise"]

    def flags(self, **guest):
        self.x = self.draw.choice([-1.0, 1.0], size=(300, 40))
        self.y = self.draw.integers(2, size=300)
        self.host = {f"h{j}": column for j, column in enumerate(self.x.T)}
        keys = {"privacy": {"label_epsilon": 2}, "model": {"l2": 1}}
        self.use({"y": self.y} | guest, self.host, **keys)

    def noise_on_flags(self, *settings):
        self.run_job("train", *settings)
        model = self.pooled()
        w, scales = np.array([model[name] for name in self.host]), self.x.std(axis=0)
        z = (self.x - self.x.mean(axis=0)) / scales
        p = 1 / (1 + np.exp(-model["intercept"] - self.x @ w))
        return z.T @ (p - self.y) + len(z) * w * scales

    def test_the_noise_is_as_large_as_promised_and_fresh_in_every_run(self):
        self.flags()
        z = (self.x - self.x.mean(axis=0)) / self.x.std(axis=0)
        least = UNIT * np.sqrt(1 + (z**2).sum(axis=1).max())
        ways = ((), ("crypto.layout=residuals",), ("protocol=two_party",), ("--resume",))
        for disclosure in (TRUSTING, CLOSED):
            noise = np.array([self.noise_on_flags(*disclosure, *way) for way in ways])
            self.assertTrue(least < self.deviation < 1.05 * least, (self.deviation, least))
            self.assert_near(noise.std() / self.deviation, 1, 0.13)
            self.assertLess(np.abs(np.corrcoef(noise) - np.eye(4)).max(), 0.75)
        self.assertEqual(self.summary["label_privacy"]["epsilon_spent"], 16)

    def test_the_noise_covers_all_of_a_person_s_rows(self):
        self.flags(who=np.arange(300) // 3)
        self.run_job("train", 'guest.exclude=["who"]')
        by_row = self.deviation
        self.run_job("train", "guest.group=who", *CLOSED)
        self.assert_near(self.deviation / by_row, 3, 0.05)

    def binned(self, **keys):
        a, self.b = self.draw.normal(size=(2, ROWS))
        self.kind = self.draw.choice([f"k{level}" for level in range(8)], ROWS)
        self.y = logistic(self.draw, a + self.b)
        self.b[:150] = np.nan
        self.month = np.where(np.arange(ROWS) % 5 == 0, "2021-01", "2020-01")
        self.use(
            {"y": self.y, "a": a, "month": self.month},
            {"b": self.b, "kind": self.kind},
            guest={"bins": 3, "exclude": ["month"]},
            host={"bins": {"b": [-0.5, 0, 0.5]}, "score_rounding": 0},
            privacy={"label_epsilon": 3},
            model={"l2": 0},
            **keys,
        )
        bins = np.where(np.isnan(self.b), 4, np.digitize(self.b, [-0.5, 0, 0.5]))
        return np.array([bins == k for k in range(5)]) * 1.0

    def test_the_bins_counts_are_the_noisy_sums_that_were_fitted(self):
        members = self.binned()
        self.run_job("train")
        events = self.column("events", "bins.csv", "host")
        self.assertGreater(np.abs(events[:5] - members @ self.y).max(), 0.1)
        self.assert_near(events[:5].sum(), events[5:].sum())
        self.run_job("predict")
        self.assert_near(members @ self.column("prediction") - events[:5], 0, 0.3)

    def test_a_closed_host_s_bins_get_the_same_noise_as_an_open_one_s(self):
        self.binned()
        levels = np.array([self.kind == level for level in set(self.kind)]) * 1.0
        self.run_job("train", *OPEN)
        deviation = self.deviation
        self.assertEqual({row["events"] for row in self.rows("host", "bins.csv")}, {""})
        self.assertEqual(len(self.rows("guest", "host_bins.csv")), 13)
        noise = []
        for _ in range(6):
            self.run_job("train", *CLOSED)
            self.assertEqual(self.deviation, deviation)
            self.run_job("predict")
            noise.append(levels @ (self.column("prediction") - self.y))
        self.assertFalse((self.out / "guest/host_bins.csv").exists())
        self.assert_near(np.std(noise, axis=1, ddof=1).mean() / deviation, 1, 0.25)

    def test_slight_noise_gives_nearly_the_exact_model(self):
        self.binned(validation={"after": "2020-06"})
        self.job["guest"] |= {"exclude": [], "date": "month"}
        slight = ("privacy.label_epsilon=100", "model.l2=0.01")
        for coding, way in (("woe", OPEN), ("woe", TRUSTING), ("lines", (*OPEN, *CLOSED))):
            with self.subTest(coding=coding, way=way):
                codings = (f"guest.binning={coding}", f"hosts.0.binning={coding}")
                self.run_job("fit", *slight, *codings)
                exact = self.read("guest", "model.json")["coefficients"]
                self.run_job("train", *slight, *codings, *way)
                self.assert_near(self.read("guest", "model.json")["coefficients"], exact, 0.03)

    def test_each_class_has_noise_of_its_own(self):
        self.flags()
        self.run_job("train")
        two_classes = self.deviation
        self.job["guest"]["data"] = self.table("three.csv", {"y": self.draw.choice([*"abc"], 300)})
        self.run_job("train", *CLOSED)
        self.assert_near(self.deviation, np.sqrt(2) * two_classes)

    def test_what_would_use_the_labels_again_is_refused(self):
        self.flags(w=np.ones(300))
        for setting in ("guest.weight=w", "model.family=poisson", "validation.folds=2"):
            self.assertIn("privacy.label_epsilon", self.run_job("train", setting, status=2))
