"""Bins that follow the labels, and the least size of any bin."""

import json
from collections import defaultdict

from serving import ServingTest
from tables import logistic, np
from test_consent import SHARE, WARN, ConsentTest

ROWS = 500


class AutoBins(ConsentTest):
    def made_rows(self, rows=ROWS, guest=None, host=None, **keys):
        """Each side has a number with steps in its risk, and noise. The host has levels too."""
        draw = np.random.default_rng(3)
        use, age, noise, other = draw.uniform(0, 100, size=(4, rows)).round()
        self.region = draw.choice(list("abcdef"), rows)
        risk = 2 * (use >= 50) - 2.5 * (age >= 30) + 2 * np.isin(self.region, ["b", "e"])
        self.y = logistic(draw, risk)
        age[: rows // 10] = np.nan
        self.use(
            {"y": self.y, "use": use, "other": other},
            {"age": age, "noise": noise, "region": self.region},
            guest={"bins": "auto"} | (guest or {}),
            host={"bins": "auto", "score_rounding": 0} | (host or {}),
            scorecard={},
            **keys,
        )

    def bins(self, party):
        found = defaultdict(list)
        for row in self.rows(party, "bins.csv"):
            found[row["column"]].append(row)
        return found

    def counts(self, party, name="bins.csv"):
        rows = self.rows(party, name)
        return [(float(r["rows"]), float(r["events"])) for r in rows if float(r["rows"]) > 0]

    def predictions(self, *settings):
        self.run_job("predict", *settings)
        return self.column("prediction")

    def test_the_true_steps_and_groups_are_found(self):
        self.made_rows(4000)
        said = self.run_job("fit")
        guest, host = self.bins("guest"), self.bins("host")
        for bins, step in ((guest["use"], 50), (host["age"], 30)):
            cuts = [float(row["bin"][1:].split(",")[0]) for row in bins if row["bin"][0] == "["]
            self.assertLessEqual(len(cuts), 2)
            self.assertLessEqual(min(abs(cut - step) for cut in cuts), 3)
        groups = {frozenset(row["bin"].split(" or ")) for row in host["region"]}
        self.assertEqual(groups, {frozenset("be"), frozenset("acdf")})
        self.assertRegex(said, "host: dropped because no bins .*: noise")
        self.assertEqual(self.read("host", "model.json")["preprocessing"]["format"], 3)
        self.assert_near(self.predictions().mean(), self.y.mean(), 1e-6)
        card = {r["bin"]: r["points"] for r in self.rows("host", "scorecard.csv")}
        self.assertEqual(card["b"], card["e"])
        self.assertNotEqual(card["a"], card["b"])

    def test_shares_and_trends_hold(self):
        x = self.draw.normal(size=(3, 5000))
        y = logistic(self.draw, x[0] - x[1] + np.abs(x[2] + 0.5) - 1)
        levels = [f"grade {round(8 * value)}" for value in x[0]]
        columns = {"y": y, "up": x[0], "down": x[1], "bent": x[2], "level": levels}
        self.use(columns, guest={"bins": "auto", "monotone": "auto", "min_bin_share": 0.12})
        self.run_job("fit")
        bins = self.bins("guest")
        self.assertGreaterEqual(min(float(r["rows"]) for b in bins.values() for r in b), 600)
        for name, sign in (("up", 1), ("down", -1), ("bent", 1)):
            rates = [float(row["events"]) / float(row["rows"]) for row in bins[name]]
            self.assertTrue(len(rates) > 1 and (sign * np.diff(rates) > 0).all(), (name, rates))

    def test_the_unit_of_the_weights_changes_nothing(self):
        x, weights = self.draw.normal(size=2000), self.draw.integers(1, 5, 2000)
        y, labels = logistic(self.draw, x), []
        for unit in (1, 1000):
            self.use({"y": y, "x": x, "w": unit * weights}, guest={"bins": "auto", "weight": "w"})
            self.run_job("fit")
            labels.append([row["bin"] for row in self.rows("guest", "bins.csv")])
        self.assertEqual(labels[0], labels[1])
        self.assertGreater(len(labels[0]), 3)

    def test_training_on_one_machine_gives_the_pooled_bins_and_model(self):
        self.made_rows(host={"monotone": "auto"}, protocol="two_party", model={"l2": 0.002})
        self.run_job("fit")
        expected = self.pooled(), self.counts("guest"), self.counts("host")
        self.run_job("train")
        self.assert_near(self.pooled(), expected[0])
        self.assertEqual((self.counts("guest"), self.counts("host")), expected[1:])

    def test_a_blind_host_hears_nothing_of_the_merges(self):
        for protocol, keys in (
            ("two_party", {"monotone": "auto"}),
            ("arbiter", {"binning": "woe"}),
        ):
            with self.subTest(protocol=protocol):
                keys |= {"disclose": "sums"}
                self.made_rows(host=keys, protocol=protocol, model={"l2": 0.002})
                self.run_job("fit")
                expected, counts = self.predictions(), self.counts("host")
                said = self.apart(WARN)
                self.assertEqual(self.counts("guest", "host_bins.csv"), counts)
                self.assert_near(self.predictions("guest.share_model=false"), expected)
                self.assertNotIn("drop", said["host"])
                self.assertGreater(len(self.bins("host")["noise"]), 15)
                stored = json.dumps(self.read("host", "model.json")["preprocessing"])
                self.assertNotRegex(stored, "homes|dropped|trend")

    def test_a_host_hears_of_dropped_columns_only_with_the_shared_model(self):
        self.made_rows(host={"disclose": "sums", "min_iv": 0.1}, protocol="two_party")
        self.run_job("fit")
        expected = self.rows("host", "scorecard.csv")
        said = self.apart(SHARE, WARN)
        self.assertRegex(said["host"], "the guest drops these.*: noise")
        found = self.rows("host", "scorecard.csv")
        self.assertEqual([row["bin"] for row in found], [row["bin"] for row in expected])
        self.assert_near(*([float(r["points"]) for r in card] for card in (found, expected)), 0.02)

    def test_noisy_labels_go_through_merged_bins(self):
        """With so large an epsilon the noise is slight, so a wrong map of it would stand out."""
        self.made_rows(host={"disclose": "sums"}, protocol="two_party", model={"l2": 0.05})
        self.run_job("fit")
        expected = self.predictions()
        self.run_job("train", "privacy.label_epsilon=100")
        self.assertLess(np.abs(self.predictions() - expected).mean(), 0.02)

    def test_a_wide_host_needs_consent_to_be_screened(self):
        wide = {f"x{k}": column for k, column in enumerate(self.draw.normal(size=(280, ROWS)))}
        keys = {"bins": "auto", "min_iv": 0.3, "disclose": "sums"}
        self.simple(ROWS, host=wide)
        self.job["hosts"][0] |= keys
        said = self.apart(WARN, status=2)
        self.assertIn("too many bins to train on. With guest.share_model", said["guest"])
        self.assertRegex(said["host"], r"\d+ encoded columns, over the limit.*guest.share_model")
        self.assertNotIn("encoded columns", said["guest"])

    def test_settings_that_cannot_work_are_refused(self):
        self.made_rows()
        self.assertRegex(self.apart(status=2)["guest"], 'bins "auto" .* "sums"')
        for settings, cause in (
            (["guest.binning=lines"], '"steps" or "woe"'),
            (["model.family=gaussian", "scorecard=null"], '"auto" for bins or monotone needs'),
            (["guest.bins=null", "guest.monotone=auto"], "need that party's"),
            (["guest.bins=best"], 'or "auto"'),
            (["guest.min_bin_share=0.7"], "from 0 to 0.5"),
            (['hosts.0.bins={"region": 3}'], 'no column of numbers called "region"'),
        ):
            with self.subTest(settings=settings):
                self.assertIn(cause, self.run_job("fit", *settings, status=2))
        self.run_job("fit", 'hosts.0.bins={"*": "auto", "region": 0}')
        self.assertEqual(len(self.bins("host")["region"]), 6)

    def test_damaged_groups_are_refused(self):
        self.made_rows()
        self.run_job("fit")
        path = self.out / "host/model.json"
        model = json.loads(path.read_text())
        region = model["preprocessing"]["columns"][-1]
        for homes in ([0, 2, 1, 0, 0, 0], [0, 0, 1, 0, 0, 0], [0, 9, 0, 0, 0, 0], [0]):
            region["homes"] = homes
            path.write_text(json.dumps(model))
            self.assertIn('"homes"', self.run_job("predict", status=2))

    def test_quantile_bins_are_no_more_than_asked_and_none_is_tiny(self):
        """Common values get bins of their own, and a few stray values lie between them."""
        common = self.draw.choice([0, 10, 20, 30, 40], 2800)
        x = np.concatenate([common, np.repeat([5, 15, 25, 35], 13), self.draw.uniform(50, 99, 448)])
        gaps = np.where(np.arange(len(x)) < 30, np.nan, self.draw.normal(size=len(x)))
        columns = {"y": logistic(self.draw, x / 50 - 1), "x": x, "gaps": gaps}
        self.use(columns, guest={"bins": 8})
        self.run_job("fit")
        sizes = [float(row["rows"]) for row in self.bins("guest")["x"]]
        self.assertTrue(len(sizes) <= 8 and min(sizes) > 40, sizes)
        for bins in ("8", "[-3, 0, 5, 6, 90]", "auto"):
            self.run_job("fit", "guest.min_level_rows=200", f"guest.bins={bins}")
            self.assertGreaterEqual(min(rows for rows, _ in self.counts("guest")), 200)
        self.run_job("fit", "guest.min_bin_share=0.1")
        self.assertGreaterEqual(min(float(row["rows"]) for row in self.bins("guest")["x"]), 330)


class Served(ServingTest):
    def test_a_blind_host_s_merged_bins_are_served_as_predict_scores_them(self):
        self.train(guest={"bins": "auto"}, host={"bins": "auto", "disclose": "sums"})
        self.job["guest"]["share_model"] = False
        self.run_job("train", "model.l2=0.05")
        self.run_job("predict")
        self.serve()
        found = [row["prediction"] for row in self.score(*range(360))]
        self.assert_near(found, self.column("prediction"), 1e-6)
        self.assertLess(len(set(np.round(found, 6))), 30)
