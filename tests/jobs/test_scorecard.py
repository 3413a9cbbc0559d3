"""Bins, weights of evidence, points and reasons."""

import re

from tables import TableTest, logistic, np

ROWS = 1500
CUTS = [25, 40, 60, 200]


class Scorecards(TableTest):
    def setUp(self):
        super().setUp()
        draw = self.draw
        age, use = draw.integers(18, 80, ROWS) * 1.0, draw.uniform(size=ROWS)
        debt = np.where(draw.random(ROWS) < 0.06, 0, draw.lognormal(size=ROWS).round(2)) * (
            use > 0.4
        )
        job = draw.choice(["clerk", "cook", "=pilot"], ROWS, p=[0.6, 0.39, 0.01])
        self.y = logistic(draw, (age - 45) ** 2 / 500 + np.log1p(debt) + 2 * use - 3) * (
            job != "=pilot"
        )
        age[:60], age[60:100] = np.nan, -999
        self.guest = {"y": self.y, "use": use}
        self.host = {"age": age, "debt": debt, "job": job, "noise": draw.normal(size=ROWS)}
        bins = {"bins": {"age": CUTS, "*": 6}, "special_values": {"age": [-999, -1]}}
        self.use(self.guest, self.host, guest={"bins": 5}, host=bins, scorecard={"pdo": 40})

    def test_counts_evidence_and_information_value(self):
        age, y = self.host["age"], self.y
        members = {"(-inf, 25)": (age > 0) & (age < 25), "[25, 40)": (age >= 25) & (age < 40)}
        members |= {"[200, inf)": age >= 200, "-999": age == -999, "(missing)": np.isnan(age)}
        for _ in self.each_way():
            bins = {(row["column"], row["bin"]): row for row in self.rows("host", "bins.csv")}
            for label, inside in members.items():
                row = bins["age", label]
                good, bad = (1 - y)[inside].sum() / (1 - y).sum(), y[inside].sum() / y.sum()
                woe = np.log(good / bad) if inside.any() else 0
                found = [float(row[key]) for key in ("rows", "events", "woe", "iv")]
                self.assert_near(
                    found, [inside.sum(), y[inside].sum(), woe, (good - bad) * woe], 1e-9
                )
            pilots = bins["job", "'=pilot"]  # a small level with no events keeps a bin
            self.assertEqual((pilots["events"], 0 < float(pilots["iv"]) < 0.1), ("0", True))
            debts = [row for (column, _), row in bins.items() if column == "debt"]
            self.assertEqual(float(debts[0]["rows"]), (self.host["debt"] == 0).sum())
            self.assertEqual(sum(float(row["rows"]) for row in debts), ROWS)
            self.assertEqual(len(self.rows("guest", "bins.csv")), 5)
            self.assertIn("[25, 40)", (self.out / "host/report.html").read_text())

    def points(self, party, columns):
        """Each column's points for each row, from the scorecard alone."""
        found = {}
        for name, cells in columns.items():
            card = {
                r["bin"]: float(r["points"])
                for r in self.rows(party, "scorecard.csv")
                if r["column"] == name
            }
            knots = {float(label[3:]): p for label, p in card.items() if label.startswith("at ")}
            starts = {
                float(m[1]): p for label, p in card.items() if (m := re.match(r"[\[(](.*),", label))
            }

            def look_up(cell, card=card, knots=knots, starts=starts):
                label = cell.replace("=", "'=") if isinstance(cell, str) else f"{cell:g}"
                if (label := label.replace("nan", "(missing)")) in card:
                    return card[label]
                if knots:
                    return np.interp(cell, list(knots), list(knots.values()))
                return starts[max(start for start in starts if start <= cell)]

            found[name] = np.array([look_up(cell) for cell in cells])
        return found

    def test_points_add_up_to_the_probability_in_every_coding(self):
        self.host["age"][100:104] = [25, 40, 1e9, -1]  # on a cut, far out, and never seen
        for coding in ("steps", "lines", "woe"):
            models = []
            for _ in self.each_way(f"hosts.0.binning={coding}", f"guest.binning={coding}"):
                models.append(self.pooled())
                self.assert_near(models[-1], models[0], 3e-4)
            self.run_job("predict", f"hosts.0.data={self.table('new.csv', self.host)}")
            odds = 1 / self.column("prediction") - 1
            self.assert_near(self.column("points"), 600 + 40 * np.log2(odds / 50), 1e-9)
            parts = self.points("guest", {"use": self.guest["use"]}) | self.points(
                "host", self.host
            )
            base = self.column("points", "scorecard.csv")[0]
            self.assert_near(base + sum(parts.values()), self.column("points"), 1e-9)

    def test_reasons_name_a_host_s_columns_only_if_it_allows(self):
        self.run_job("train")
        self.run_job("predict", "guest.reasons=2")
        named = {
            row[f"reason_{k}"] for row in self.rows("guest", "predictions.csv") for k in (1, 2)
        }
        self.assertEqual(named, {"use", "(host)", ""})
        self.run_job("predict", "guest.reasons=2", "hosts.0.disclose_reasons=true")
        parts = self.points("guest", {"use": self.guest["use"]}) | self.points("host", self.host)
        lost = {name: points.max() - points for name, points in parts.items()}
        for i, row in enumerate(self.rows("guest", "predictions.csv")):
            worst = max(points[i] for points in lost.values())
            self.assertGreaterEqual(lost[row["reason_1"]][i] if worst else 0, 0.93 * worst)

    def test_a_trend_is_kept(self):
        for coding in ("steps", "woe"):
            settings = (f"hosts.0.binning={coding}", 'hosts.0.monotone={"age": "up", "debt": "up"}')
            for _ in self.each_way(*settings):
                for column in ("age", "debt"):
                    card = self.rows("host", "scorecard.csv")
                    points = [
                        float(r["points"])
                        for r in card
                        if r["column"] == column and ", " in r["bin"]
                    ]
                    self.assertEqual(points, sorted(points, reverse=True))
                    self.assertGreater(points[0], points[-1])

    def test_columns_are_dropped_for_little_information_or_inflation(self):
        for said in self.each_way("hosts.0.min_iv=0.05"):
            self.assertRegex(said, "under min_iv: .*noise")
            self.assertEqual({w for name, w in self.pooled().items() if "noise" in name}, {0})
        twin = self.guest["use"] + self.draw.normal(0, 0.02, ROWS)
        self.use(self.guest, {"twin": twin, "debt": self.host["debt"]})
        for said in self.each_way("model.max_vif=10"):
            self.assertRegex(
                said, 'host: "twin" is dropped: its VIF among all parties\' columns, 2\\d\\d,'
            )
            self.assertEqual([name for name, w in self.pooled().items() if w == 0], ["twin"])

    def test_the_chosen_penalty_is_near_the_best(self):
        def held_out(*settings):
            self.run_job("fit", "validation.fraction=0.4", *settings)
            return self.summary["validation_metrics"]["log_loss"]

        best = min(held_out(f"model.l2={10 ** (k / 2)}") for k in range(-10, 0))
        self.assertLess(held_out(), best + 0.003)

    def test_base_levels_recalibration_and_misspelt_columns(self):
        self.run_job("fit", 'hosts.0.base_levels={"job": "cook"}')
        self.assertEqual({n for n in self.pooled() if "job" in n}, {"job=clerk", "job==pilot"})
        self.run_job("predict")
        before = self.column("points")
        self.run_job("predict", "guest.event_rate=0.02")
        self.assert_near(
            self.column("points") - before, 40 * np.log2(49 * self.y.mean() / (1 - self.y.mean()))
        )
        self.assertIn('called "agee"', self.run_job("check", 'hosts.0.bins={"agee": 4}', status=2))
