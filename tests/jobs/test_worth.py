"""Is a partner's data worth buying? People, months, coverage and the record."""

import hashlib

from tables import TableTest, logistic, np

PEOPLE, MONTHS = 500, 6


def auc(scores, y):
    return np.mean(np.sign(scores[y == 1][:, None] - scores[y == 0]) + 1) / 2


class Monthly(TableTest):
    def panel(self, seed=1, telling=0.0, columns=30, **keys):
        """Six rows a person at the guest, and one at the host, whose columns are mostly noise."""
        draw = np.random.default_rng(seed)
        self.person = np.repeat(np.arange(PEOPLE), MONTHS)
        self.month = np.tile(np.arange(1, MONTHS + 1), PEOPLE)
        risk, a = draw.normal(0, 2, PEOPLE), draw.normal(size=PEOPLE * MONTHS)
        self.y = logistic(draw, a + risk[self.person] - 1)
        self.guest = {
            "person": self.person,
            "month": [f"15.{m:02}.2025" for m in self.month],
            "y": self.y,
            "a": a,
        }
        self.host = {"person": np.arange(PEOPLE)} | {
            f"n{j}": draw.normal(size=PEOPLE) for j in range(columns)
        }
        self.host["n0"] += telling * risk
        ids = {"guest": {"id": ["person", "month"], "date": "month"}, "host": {"id": "person"}}
        self.use(self.guest, self.host, **ids, **keys)

    def held_out(self):
        return [
            (int(r["person"]), int(r["month"][3:5])) for r in self.rows("guest", "held_out.csv")
        ]

    def test_a_partner_of_noise_shows_no_uplift(self):
        found = 0
        for seed in range(20):
            self.panel(seed, validation={"fraction": 0.3})
            self.run_job("fit")
            found += self.summary["uplift"]["low"] > 0
        self.assertLessEqual(found, 1)

    def test_later_rows_of_the_same_people_do_not_flatter_noise(self):
        found = flattered = 0
        for seed in range(20):
            self.panel(seed, validation={"after": "2025-03"})
            self.run_job("fit")
            found += self.summary["uplift"]["low"] > 0
            both = [
                self.summary[f"{which}validation_metrics"]["auc"] for which in ("", "baseline_")
            ]
            flattered += both[0] > both[1]
        self.assertLessEqual(found, 1)
        self.assertGreater(flattered, 15)

    def test_a_trial_finds_a_real_partner_in_later_rows(self):
        self.panel(telling=1, columns=2, validation={"after": "2025-03", "folds": 3})
        self.table("host0.csv", {name: column[50:] for name, column in self.host.items()})
        gains = []
        for said in self.each_way():
            self.assertIn("in a trial on unseen people", said)
            self.assertEqual(self.summary["validation_metrics"]["rows"], 3 * (PEOPLE - 50))
            gains.append([self.summary[key]["gain"] for key in ("uplift", "book_uplift")])
            self.assertGreater(self.summary["uplift"]["low"], 0.05)
            self.assert_near(gains[-1], gains[0], 0.01)
        said = self.run_job("train", "validation.folds=null", "privacy.label_epsilon=4", "shards=2")
        self.assertIn("set validation.fraction too", said)
        self.assertIsNone(self.summary["uplift"]["gain"])
        self.run_job("train", "shards=2", "hosts.0.bins=3")
        self.assertGreater(self.summary["uplift"]["low"], 0.05)

    def test_a_real_partner_is_found_and_people_stay_together(self):
        self.panel(telling=1, columns=3, validation={"fraction": 0.3})
        gains = []
        for said in self.each_way():
            self.assertGreater(self.summary["uplift"]["low"], 0.05)
            self.assertIn("95% interval", said)
            self.assertEqual(len(self.held_out()), MONTHS * len(dict(self.held_out())))
            gains.append(self.summary["uplift"])
            self.assert_near(
                [gains[-1][k] for k in ("gain", "low")],
                [gains[0][k] for k in ("gain", "low")],
                0.005,
            )

    def test_repeated_people_under_other_ids_need_a_group(self):
        self.panel(columns=2)
        numbered = np.arange(PEOPLE * MONTHS)
        for extra in (
            {"id": [f"C{p}-{m}" for p, m in zip(self.person, self.month, strict=True)]},
            {"id": numbered, "Customer ID": self.person},
            {"id": numbered, "income": self.host["n1"][self.person]},
        ):
            host = {"id": extra["id"], "n0": self.host["n0"][self.person]}
            self.use({"y": self.y, "a": self.guest["a"]} | extra, host)
            self.run_job("fit")
            for command in ("fit", "train", "check"):
                self.assertIn(
                    "guest.group", self.run_job(command, "validation.fraction=.3", status=2)
                )
            self.run_job("fit", "validation.fraction=.3", "guest.group=id")

    def test_every_protocol_reports_the_same_figures(self):
        def figures(tree, path=()):
            if not isinstance(tree, dict):
                return (
                    {path: tree}
                    if path[-1]
                    in ("auc", "gini", "ks", "log_loss", "brier", "accuracy", "deviance", "rmse")
                    else {}
                )
            return {
                k: v
                for key in tree
                for k, v in figures(tree[key], (*path, key)).items()
                if v is not None
            }

        self.panel(telling=1, columns=2, validation={"after": "2025-03", "fraction": 0.5})
        shares = {"y": self.draw.binomial(5, 0.2 + 0.5 * self.y) / 5}
        for columns, *settings in (
            ({},),
            (shares, "guest.proportions=true"),
            ({"y": self.y + (self.guest["a"] > 1)},),
            ({"y": self.draw.poisson(1 + self.y)}, "model.family=poisson"),
        ):
            self.table("guest.csv", self.guest | columns)
            pooled, *others = [figures(self.summary) for _ in self.each_way(*settings)]
            for found in others:
                self.assertGreater(len(found), len(pooled) / 2)
                self.assertEqual(
                    {
                        k: (v, pooled[k])
                        for k, v in found.items()
                        if abs(v - pooled[k]) > (0.1 if "ks" in k else 0.04 * max(1, v))
                    },
                    {},
                )

    def test_later_months_are_held_out_and_teach_nothing(self):
        self.panel(telling=1, columns=2, validation={"after": "2025-04"})
        self.job["guest"]["bins"] = 4
        for _ in self.each_way():
            self.assertEqual({month for _, month in self.held_out()}, {5, 6})
            months = self.summary["by_month"]
            self.assertEqual(
                [(m, v["metrics"]["rows"]) for m, v in months.items()],
                [("2025-05", 500), ("2025-06", 500)],
            )
        model = self.pooled()
        self.run_job("predict")
        may = self.month == 5
        self.assert_near(
            months["2025-05"]["metrics"]["auc"],
            auc(self.column("prediction")[may], self.y[may]),
            0.003,
        )
        self.table("guest.csv", self.guest | {"a": self.guest["a"] + 9 * may, "y": self.y | may})
        self.run_job("fit")
        self.assert_near(self.pooled(), model)
        self.assertIn(
            "no row to validate on", self.run_job("fit", "validation.after=2026-01", status=2)
        )


class BetweenCompanies(TableTest):
    """The host sees all the joined rows, and none of their dates or weights."""

    ROWS, JOINED = 1000, 900

    def setUp(self):
        super().setUp()
        self.a, self.b = self.draw.normal(size=(2, self.ROWS))
        self.month = self.draw.choice([1, 2, 3, 4], self.ROWS, p=[0.35, 0.3, 0.25, 0.1])
        self.weight = self.draw.choice([0, 1, 2.5], self.ROWS, p=[0.05, 0.55, 0.4])

    def each_way(self, columns, *settings, **keys):
        guest = {"a": self.a, "w": self.weight, "day": [f"2025-0{m}-15" for m in self.month]}
        keys |= {"weight": "w", "date": "day"}
        host = {"b": self.b[: self.JOINED]}
        self.use(guest | columns, host, guest=keys, validation={"after": "2025-01"})
        self.run_job("fit", *settings)
        self.exact = self.summary
        closed = ("guest.share_model=false", "hosts.0.disclose=nothing", "audit=true")
        for protocol in ("arbiter", "two_party"):
            with self.subTest(protocol=protocol):
                self.said = self.run_job("train", f"protocol={protocol}", *closed, *settings)
                yield protocol
            (self.out / "host/audit.csv").unlink()

    def assert_as_exact(self, tolerance, *paths):
        for path in paths:
            found, exact = self.summary, self.exact
            for key in path.split("."):
                found, exact = found[key], exact[key]
            with self.subTest(path):
                self.assert_near(found, exact, tolerance)

    def test_one_list_of_all_the_rows_gives_the_months_the_book_and_the_interval(self):
        y = logistic(self.draw, self.a + self.b)
        y[self.month == 4] &= self.draw.random((self.month == 4).sum()) < 0.2
        for protocol in self.each_way({"y": y}):
            self.assert_as_exact(0, "validation_metrics.rows", "by_month.2025-04.metrics.rows")
            self.assert_as_exact(1e-4, "metrics.log_loss", "validation_metrics.log_loss")
            self.assert_as_exact(
                3e-4 if protocol == "arbiter" else 0.012,
                *("metrics.auc", "validation_metrics.auc", "by_month.2025-02.metrics.auc"),
                *("uplift.gain", "uplift.low", "book_uplift.with", "book_uplift.gain"),
            )
            lists = [
                (int(line["count"]), int(line["size"]))
                for line in self.rows("host", "audit.csv")
                if line["kind"].startswith("shuffled-")
            ]
            self.assertEqual(lists, 2 * [(self.JOINED, 8 if protocol == "arbiter" else 4)])
            # April has people enough, but too few events for the guest to see their scores.
            april = self.summary["by_month"]["2025-04"]["metrics"]["auc"]
            self.assertEqual(april is None, protocol == "two_party")
            self.assertEqual("each class needs 20 people" in self.said, april is None)

    def test_a_host_of_noise_adds_nothing(self):
        for protocol in self.each_way({"y": logistic(self.draw, 2 * self.a)}):
            tolerance = 3e-4 if protocol == "arbiter" else 0.012  # two parties round at random
            self.assert_as_exact(tolerance, "uplift.gain", "uplift.low", "book_uplift.gain")
            self.assertLess(self.summary["uplift"]["low"], 0)

    def test_held_out_scores_far_beyond_the_rest_keep_their_side(self):
        y = logistic(self.draw, self.a + self.b)
        far = np.flatnonzero((self.month > 1) & (y == 1))[:40]
        self.b[far] = np.geomspace(10, 200, len(far))
        for _ in self.each_way({"y": y}, "model.l2=0"):
            self.assert_as_exact(0.015, "validation_metrics.auc")

    def test_counts_are_ranked_as_rates_and_summed_by_month_and_block(self):
        days = self.draw.uniform(0.2, 3, self.ROWS)
        columns = {"y": self.draw.poisson(days * np.exp((self.a + self.b) / 2)), "days": days}
        for protocol in self.each_way(columns, "model.family=poisson", exposure="days"):
            self.assert_as_exact(
                1e-3,
                *("validation_metrics.rmse", "uplift.gain", "uplift.low", "book_uplift.with"),
                *(f"by_month.2025-0{month}.metrics.deviance" for month in (2, 3, 4)),
            )
            near = 0.01 if protocol == "arbiter" else 0.04
            self.assert_as_exact(near, "metrics.gini", "validation_metrics.gini")

    def test_two_parties_open_no_scores_of_a_class_of_few_people(self):
        y = logistic(self.draw, self.a + self.b)
        y[np.flatnonzero((self.month > 1) & (y == 1))[15:]] = 0
        for protocol in self.each_way({"y": y}):
            self.assert_as_exact(1e-3, "validation_metrics.log_loss")
            for figure in (
                self.summary["validation_metrics"]["auc"],
                self.summary["uplift"]["gain"],
            ):
                self.assertEqual(figure is None, protocol == "two_party")


class Book(TableTest):
    def setUp(self):
        super().setUp()
        self.a, self.c, self.d = self.draw.normal(size=(3, 1200))
        self.known = self.draw.random(1200) < 0.75
        self.y = logistic(self.draw, self.a + self.c - 1.5 * self.known)
        self.host = {"id": np.flatnonzero(self.known), "c": self.c[self.known]}
        self.use({"y": self.y, "a": self.a}, self.host)

    def test_coverage_and_the_guest_s_own_model(self):
        y, known = self.y, self.known
        self.run_job("fit", "hosts=[]", f"model.l2={1 / known.sum()}")
        own = self.pooled()
        for _ in self.each_way():
            expected = {
                "match_rate": known.mean(),
                "matched": y[known].mean(),
                "unmatched": y[~known].mean(),
                "rows": len(known),
                "matched_rows": known.sum(),
            }
            coverage = self.summary["coverage"]
            self.assertEqual(coverage.pop("by_key"), [known.sum()])
            self.assert_near(coverage, expected, 1e-12)
            self.assertIn(
                f"{100 * known.mean():.1f}%", (self.out / "guest/report.html").read_text()
            )
            self.run_job("predict", "guest.unmatched=guest_only")
            scores = self.column("prediction")
            marks = [row["matched"] for row in self.rows("guest", "predictions.csv")]
            self.assertEqual(marks, [str(k).lower() for k in known])
            self.assert_near(
                scores[~known], 1 / (1 + np.exp(-own["intercept"] - own["a"] * self.a[~known]))
            )
            self.assert_near(self.summary["book_uplift"]["with"], auc(scores, y), 0.003)
            self.assert_near(
                self.summary["unmatched_metrics"]["auc"], auc(scores[~known], y[~known])
            )
        self.table("guest.csv", {"id": [-1, -2], "a": [0, 1]})
        self.run_job("predict", "guest.unmatched=guest_only")
        self.assertEqual(len(self.column("prediction")), 2)

    def test_what_each_host_adds_and_discloses(self):
        self.use(
            {"y": self.y, "a": self.a}, self.host, {"d": self.d}, host={"disclose_columns": True}
        )
        found = []
        for command in ("fit", "train"):
            self.run_job(command)
            found.append({name: gain["gain"] for name, gain in self.summary["host_uplift"].items()})
            self.assertEqual(self.summary["disclosed"], {"host": {"c": "+"}})
        self.assertGreater(found[0]["host"], 0.05)
        self.assertLess(abs(found[0]["host2"]), 0.005)
        self.assert_near(found[1], found[0], 5e-4)

    def test_rows_that_were_trained_on_are_not_held_out(self):
        self.table("guest.csv", {"y": self.y[:800], "a": self.a[:800]})
        later = self.table(
            "later.csv", {"id": range(700, 1200), "y": self.y[700:], "a": self.a[700:]}
        )
        for said in self.each_way(f"guest.validation={later}"):
            self.assertIn("trained on too", said)
            self.assertEqual(self.summary["validation_metrics"]["rows"], self.known[800:].sum())

    def test_runs_and_predictions_can_be_traced_and_kept(self):
        self.run_job("train", "train.seed=7")
        for party, name in (("guest", "guest.csv"), ("host", "host0.csv")):
            record = self.read(party, "record.json")
            digest = hashlib.sha256((self.folder / name).read_bytes()).hexdigest()
            self.assertEqual(record["data"], {"file": str(self.folder / name), "sha256": digest})
            self.assertEqual((record["seed"], record["set"]), (7, ["train.seed=7"]))
            self.assertEqual(record["job"]["hosts"], self.job["hosts"])
        self.run_job("predict")
        self.run_job("predict", f"predictions={self.out / 'june'}", "train.max_passes=9")
        self.assertEqual(
            self.read("june/guest", "prediction_record.json")["run"], self.summary["run"]
        )
        self.run_job("train")
        self.assertFalse((self.out / "guest/predictions.csv").exists())
        self.assertEqual(
            self.rows("guest", "stale_predictions.csv"), self.rows("june/guest", "predictions.csv")
        )
