"""Bins, weights of evidence, points and reasons."""

import re

from tables import TableTest, logistic, np
from test_consent import ConsentTest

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

    def test_hosts_that_disclose_nothing_are_costed_against_their_best(self):
        parts = {"host": {"debt": self.host["debt"]}, "host2": {"age": self.host["age"]}}
        host = {"bins": 4, "score_rounding": 0}
        guest = {"bins": 4, "reasons": 1}
        self.use(self.guest, *parts.values(), guest=guest, host=host, scorecard={})
        self.job["hosts"][1] |= host
        self.run_job("fit")
        lost = {}
        for party, columns in ({"guest": {"use": self.guest["use"]}} | parts).items():
            ((name, points),) = self.points(party, columns).items()
            lost[name] = points.max() - points
        silent = {"use": lost["use"], "(hosts)": lost["debt"] + lost["age"]}
        mixed = {"use": lost["use"], "debt": lost["debt"], "(host2)": lost["age"]}
        for costs, disclosed, rounding in ((silent, "false", 1 - 1e-6), (mixed, "true", 0.87)):
            self.run_job("predict", f"hosts.0.disclose_reasons={disclosed}")
            leading = [row["reason_1"] for row in self.rows("guest", "predictions.csv")]
            self.assertEqual(set(leading) - {""}, set(costs))
            for i, name in enumerate(leading):
                worst = max(cost[i] for cost in costs.values())
                self.assertGreaterEqual(costs[name][i] if name else 0, rounding * worst)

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

    def test_a_falling_trend_is_the_mirror_of_a_rising_one(self):
        debt = self.host["debt"] + self.draw.uniform(0, 0.01, ROWS)
        for coding in ("steps", "lines", "woe"):
            found = []
            for sign, trend in ((1, "up"), (-1, "down")):
                keys = {"bins": {"debt": sorted(sign * cut for cut in (0.5, 1, 2, 3))}}
                keys |= {"binning": coding, "monotone": {"debt": trend}}
                self.use(self.guest, {"debt": sign * debt}, host=keys, model={"l2": 1e-4})
                self.assertNotIn("does not move", self.run_job("fit"))
                found.append(self.summary["metrics"]["log_loss"])
            self.assert_near(found[1], found[0], 1e-7)
        for _ in self.each_way():
            self.assertLess(self.pooled()["debt"], -0.4)
            self.assert_near(self.summary["metrics"]["log_loss"], found[0], 1e-3)

    def test_a_column_that_its_trend_leaves_flat_is_named_to_its_owner(self):
        host = {"debt": self.host["debt"], "twice": self.y + self.draw.normal(size=ROWS)}
        for keys in ({}, *({"bins": 3, "binning": way} for way in ("steps", "lines", "woe"))):
            keys["monotone"] = {"debt": "down", "twice": "up"}
            self.use(self.guest, host, host=keys, guest={"monotone": {"use": "down"}})
            ways = self.each_way() if keys.get("binning") == "woe" else [self.run_job("fit")]
            for said in ways:
                named = re.findall(r'(?m)^(\w+): .*"monotone" trend: (.*)', said)
                self.assertEqual(sorted(named), [("guest", "use"), ("host", "debt")], keys)
                self.assertIn("does not move", (self.out / "host/report.html").read_text())
                page = (self.out / "guest/report.html").read_text()
                self.assertEqual(re.findall(r"trend: ([^<]*)", page), ["use"])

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
            losses = []
            for seed in range(4):
                self.run_job("fit", "validation.fraction=0.4", f"train.seed={seed}", *settings)
                losses.append(self.summary["validation_metrics"]["log_loss"])
            return np.mean(losses)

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

    def test_no_key_that_names_a_column_is_ignored_in_silence(self):
        self.job["hosts"][0] = {"data": "host0.csv", "bins": {"debt": 4}}
        for setting, status, cause in (
            ('special_values={"age": [-999]}', 2, 'column "age" has no bins'),
            ('special_values={"*": [-999]}', 2, 'column "age" has no bins'),
            ('special_values={"job": [1]}', 2, 'no column of numbers called "job"'),
            ('monotone={"job": "up"}', 2, 'no column of numbers called "job"'),
            ('monotone={"id": "up"}', 2, 'no column of numbers called "id"'),
            ('monotone={"Age": "up", "age": "down"}', 2, "twice"),
            ('base_levels={"age": "1"}', 2, 'no column of text called "age"'),
            ('allow_unknown=["jobb"]', 0, '"allow_unknown" has no effect on these.*jobb'),
        ):
            for command in ("fit", "train")[: 2 if "special" in setting else 1]:
                with self.subTest(setting=setting, command=command):
                    said = self.run_job(command, f"hosts.0.{setting}", status=status)
                    self.assertRegex(said, cause)
        self.assertRegex(self.run_job("predict", 'guest.allow_unknown=["us"]'), "no effect.*: us")
        said = self.run_job("fit", 'hosts.0.categorical=["noise"]', 'hosts.0.exclude=["noise"]')
        self.assertRegex(said, '"categorical" has no effect.*noise')
        self.write("sparse.txt", "".join(f"{i} 1:{i % 7} 2:{i % 3}\n" for i in range(ROWS)))
        said = self.run_job("fit", 'hosts=[{"data": "sparse.txt", "winsorise": 0.1}]')
        self.assertIn('"winsorise" has no effect', said)
        self.assertNotIn("no effect", self.run_job("fit", 'hosts.0.special_values={"*": [-7]}'))

    def test_the_guest_alone_fits_and_predicts(self):
        guest = {"bins": 4, "reasons": 1}
        self.use(self.guest | {"debt": self.host["debt"]}, guest=guest, scorecard={})
        self.run_job("fit")
        self.run_job("predict")
        parts = self.points("guest", {"use": self.guest["use"], "debt": self.host["debt"]})
        base = self.column("points", "scorecard.csv")[0]
        self.assert_near(self.column("points"), base + sum(parts.values()), 1e-9)
        self.assert_near(self.column("prediction").mean(), self.y.mean(), 1e-6)
        named = {row["reason_1"] for row in self.rows("guest", "predictions.csv")}
        self.assertEqual(named, {"use", "debt", ""})
        self.assertIn("no hosts", self.run_job("train", status=2))
        self.assertIn("only the guest", self.run_job("predict", "--party=arbiter", status=2))


class BetweenCompanies(ConsentTest):
    """The guest applies by itself what a host may not know."""

    def setUp(self):
        super().setUp()
        self.age, self.spent, noise, plain = self.draw.normal(size=(4, 700))
        job = self.draw.choice(["clerk", "cook", "pilot"], 700)
        self.y = logistic(self.draw, self.age + self.spent + plain + (job == "cook") - 1)
        self.age[:60], self.age[60:100] = np.nan, -999
        self.guest = {"y": self.y, "use": self.spent}
        self.host = {"age": self.age, "noise": noise, "plain": plain, "job": job}
        self.keys = {"disclose": "sums", "score_rounding": 0, "special_values": {"age": [-999]}}
        self.keys["bins"] = {"age": [-1, -0.5, 0, 0.2, 0.4, 1], "noise": 3}

    def outcome(self):
        """The guest's coefficients, and the host's points."""
        card = self.rows("host", "scorecard.csv")
        points = {(row["column"], row["bin"]): float(row["points"]) for row in card}
        model = self.read("guest", "model.json")
        # With this pdo, a point is a unit of the score.
        return model["coefficients"] | {key: p for key, p in points.items() if p != 0}

    def test_evidence_trends_and_dropped_columns_give_the_pooled_model(self):
        woe = {"binning": "woe", "min_iv": 0.02}
        for keys, model, protocol in (
            (woe | {"monotone": {"age": "up"}}, {"l2": 0.001}, "arbiter"),
            (woe, {"max_vif": 5, "standard_errors": True}, "arbiter"),
            (woe, {"l2": 0.001, "l1": 0.01}, "two_party"),
            ({"binning": "lines", "min_iv": 0.02}, {"l2": 0.001}, "arbiter"),
        ):
            with self.subTest(keys=keys, model=model):
                card = {"scorecard": {"pdo": np.log(2)}, "model": model, "protocol": protocol}
                self.use(self.guest, self.host, host=self.keys | keys, **card)
                self.run_job("fit")
                expected, counts = self.outcome(), self.rows("host", "bins.csv")
                errors = self.read("guest", "model.json").get("standard_errors")
                said = self.apart("guest.share_model=true", "privacy.policy=warn")
                self.assert_near(self.outcome(), expected)
                if errors:
                    found = self.read("guest", "model.json")["standard_errors"]
                    self.assert_near(found["use"], errors["use"])
                self.assertRegex(said["guest"], "column 3 of host is dropped: .* under min_iv")
                self.assertNotIn("min_iv", said["host"])
                self.assertEqual({row["events"] for row in self.rows("host", "bins.csv")}, {""})
                for key in ("rows", "events", "woe", "iv"):
                    wanted = [float(row[key]) for row in counts if float(row["rows"]) > 0]
                    self.assert_near(self.column(key, "host_bins.csv"), wanted)

    def test_an_open_host_s_columns_are_scaled_by_the_secret_weights(self):
        plain = self.host["plain"]
        weights = np.where(np.abs(plain) > 1, 6, 1) * (self.spent < 1.5)
        host = {"plain": plain, "job": self.host["job"], "unused": (weights == 0) * plain}
        self.use(self.guest | {"w": weights}, host, guest={"weight": "w"}, model={"l2": 0.05})
        self.run_job("fit")
        expected = self.pooled()
        for protocol in ("arbiter", "two_party"):
            self.job["protocol"] = protocol
            self.apart("guest.share_model=true", "privacy.policy=warn", "hosts.0.disclose=sums")
            self.assert_near(self.pooled(), expected)
            columns = self.read("host", "model.json")["preprocessing"]["columns"]
            self.assert_near(columns[0]["mean"], plain.mean(), 1e-9)

    def test_a_sparse_host_is_scaled_too_in_folds_and_beside_a_closed_one(self):
        plain, weights = self.host["plain"], 1 + 5 * (self.host["plain"] > 1)
        lines = (f"{i} 1:{max(x, 0)} 2:{i % 3 // 2}\n" for i, x in enumerate(plain))
        keys = {"model": {"l2": 0.05}, "guest": {"weight": "w"}}
        # Signs have the same deviation under any weights that leave their mean at 0.
        signs = np.zeros(700)
        for weight in (1, 6):
            alike = np.flatnonzero(weights == weight)
            signs[alike] = np.resize([1, -1], len(alike))
        self.use(self.guest | {"w": weights}, {"plain": plain}, {"sign": signs}, **keys)
        self.job["hosts"][0] = {"data": self.write("s.txt", "".join(lines)), "disclose": "sums"}
        self.run_job("fit")
        expected = self.pooled()
        self.apart("guest.share_model=true", "privacy.policy=warn", "validation.folds=2")
        self.assert_near(self.pooled(), expected)

    def test_what_a_host_writes_is_the_same_for_any_labels_and_weights(self):
        written = []
        for y, weights in ((self.y, 1 + self.y), (1 - self.y, self.draw.integers(3, size=700))):
            host = self.keys | {"binning": "woe", "min_iv": 0.02, "monotone": {"age": "up"}}
            keys = {"guest": {"weight": "w", "share_model": False}, "model": {"l2": 0.01}}
            self.use(self.guest | {"y": y, "w": weights}, self.host, host=host, **keys)
            self.run_job("train")
            encoder = self.read("host", "model.json")["preprocessing"]
            written.append((encoder, self.rows("host", "bins.csv")))
            self.assert_near(self.column("events", "host_bins.csv").sum(), 4 * weights @ y)
        self.assertEqual(*written)

    def test_a_closed_host_s_bins_are_not_counted(self):
        self.use(self.guest, self.host, guest={"bins": 3}, host=self.keys | {"disclose": "nothing"})
        self.run_job("train", "guest.share_model=false")
        self.assertEqual(self.column("events", "bins.csv").sum(), self.y.sum())
        self.assertEqual({row["events"] for row in self.rows("host", "bins.csv")}, {""})
        self.assertFalse((self.out / "guest/host_bins.csv").exists())


class Weights(TableTest):
    def test_a_row_of_weight_k_is_cut_and_clipped_as_k_rows(self):
        a, b = self.draw.normal(size=(2, 400)).round(2)
        kind = np.where(a > 0.5, "high", "low")
        weights = np.where(a + b > 0.5, 5, 1) * (a > -1.5)
        guest = {"y": logistic(self.draw, a - b), "a": a, "kind": kind}
        repeated = np.repeat(np.arange(400), weights)
        for keys in ({"bins": 4}, {"bins": 4, "binning": "lines"}, {"winsorise": 0.1}):
            longer = {name: cells[repeated] for name, cells in guest.items()}
            model = {"l2": 0.001}
            self.use(longer, {"b": b[repeated]}, guest=keys, host=keys, model=model)
            self.run_job("fit")
            expected = self.pooled()
            weighted = keys | {"weight": "w"}
            self.use(guest | {"w": weights}, {"b": b}, guest=weighted, host=keys, model=model)
            for command in ("fit", "train"):
                self.assertNotIn("quantiles", self.run_job(command))
                self.assert_near(self.pooled(), expected)
        for secret in ("guest.share_model=false", "hosts.0.disclose=nothing"):
            self.assertRegex(self.run_job("train", secret), "host: .*count each row once")

    def test_rates_give_the_model_of_counts_once_the_penalty_is_converted(self):
        x, z = self.draw.normal(size=(2, 500))
        days = self.draw.integers(30, 366, 500)
        claims = self.draw.poisson(days / 200 * np.exp(0.4 * x + 0.2 * z))
        guest = {"claims": claims, "rate": claims / days, "days": days, "x": x}

        def slopes(l2, **keys):
            model = {"family": "poisson", "l2": l2}
            self.use(guest, {"z": z}, guest=keys | {"columns": ["x"]}, model=model)
            self.run_job("fit")
            return self.pooled()

        counts, rates = {"label": "claims", "exposure": "days"}, {"label": "rate", "weight": "days"}
        self.assert_near(slopes(0, **rates), slopes(0, **counts), 1e-7)
        expected = slopes(0.01, **counts)
        self.assert_near(slopes(0.01 / days.mean(), **rates), expected, 1e-3)
        self.assertLess(slopes(0.01, **rates)["x"], expected["x"] / 2)
