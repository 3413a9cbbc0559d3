"""What a validator gets: the challengers, cut-offs, segments, stability, and the SQL."""

import csv
import sqlite3
from contextlib import closing, suppress

from outputs_page import Page
from tables import TableTest, logistic, np
from test_uplift import placements

HIDDEN = "hosts.0.allow_scoring=false"  # so that the host's scores must stay hidden


def auc(scores, y):
    return ((np.sign(scores[y == 1, None] - scores[y == 0]) + 1) / 2).mean()


class ValidationTest(TableTest):
    def held_out(self):
        return np.array([int(row["id"]) for row in self.rows("guest", "held_out.csv")])

    def page(self, party="guest"):
        text = Page(self.out / party / "report.html").text
        self.assertNotRegex(text, r"\bnan\b")
        return text

    def scores(self, **columns):
        model = self.pooled()
        return model["intercept"] + sum(model[name] * cells for name, cells in columns.items())


class Challengers(ValidationTest):
    def test_a_partner_does_not_get_the_credit_for_what_bins_would_do(self):
        a, b = self.draw.normal(size=(2, 2500))
        bend = 1.5 * a**2 - 1.5
        y = logistic(self.draw, bend + 0.7 * b)
        self.use({"y": y, "a": a}, {"b": b}, validation={"fraction": 0.4})
        for said in self.each_way():
            held, summary = self.held_out(), self.summary
            self.assertGreater(summary["uplift"]["low"], 0)
            self.assertEqual(
                summary["challengers"]["guest"], summary["baseline_validation_metrics"]
            )
            self.assertEqual(summary["advantage"]["challenger"], "guest_binned")
            self.assertLess(summary["advantage"]["high"], 0)
            binned = summary["challengers"]["guest_binned"]["auc"]
            self.assertEqual(summary["advantage"]["without"], binned)
            self.assertAlmostEqual(binned, auc(bend[held], y[held]), delta=0.015)
            for text in (said, self.page()):
                self.assertIn("the joint model loses to the guest's own binned model", text)
                self.assertIn("Set guest.bins", text)
            coarse = summary.get("protocol") == "two_party"
            self.assertEqual("chosen before rounding" in self.page(), coarse)
        self.assertIn("the joint model beats", self.run_job("fit", "guest.bins=16"))
        self.assertNotIn("What to try", self.page())

    def test_the_interval_is_paired_with_an_incumbent_on_any_scale(self):
        a, b, c = self.draw.normal(size=(3, 2000))
        y, old = logistic(self.draw, a + b + c - 1), a + 0.8 * c
        guest = {"y": y, "a": a, "points": 600 - 40 * old, "percent": np.exp(2 * old)}
        self.use(guest, {"b": b}, guest={"columns": ["a"]}, validation={"fraction": 0.5})
        for column in ("points", "percent"):
            for _ in self.each_way(f"guest.incumbent={column}"):
                held, found = self.held_out(), self.summary["advantage"]
                joint, ones = self.scores(a=a, b=b)[held], np.ones(len(held))
                gains = placements(joint, y[held], ones) - placements(old[held], y[held], ones)
                self.assertEqual(found["challenger"], "incumbent")
                self.assertAlmostEqual(found["without"], auc(old[held], y[held]), delta=0.005)
                reach = found["high"] - found["gain"]
                self.assertAlmostEqual(reach / np.linalg.norm(gains), 1.96, delta=0.08)

    def test_an_incumbent_is_no_feature_and_scoring_does_not_need_it(self):
        a, b = self.draw.normal(size=(2, 400))
        guest = {"y": logistic(self.draw, a + b), "a": a, "old": np.where(a > 1, np.nan, b)}
        self.use(guest, {"b": b}, guest={"incumbent": "old"})
        self.assertIn("this job has none", self.run_job("fit"))
        self.assertFalse({"challengers", "advantage", "stability"} & self.summary.keys())
        self.assertIn("have no incumbent score", self.run_job("fit", "validation.fraction=0.5"))
        self.assertEqual(self.pooled().keys(), {"a", "b", "intercept"})
        self.table("guest.csv", {"a": a})
        self.run_job("predict")

    def test_an_incumbent_s_grades_must_be_numbered_and_may_be_segments(self):
        a, b = self.draw.normal(size=(2, 600))
        guest = {"y": logistic(self.draw, a + b), "a": a, "grade": np.where(a > 0, "B", "AA")}
        keys = {"incumbent": "grade", "segments": ["grade"]}
        self.use(guest, {"b": b}, guest=keys, validation={"fraction": 0.5})
        self.assertIn("Number them in the order", self.run_job("fit", status=2))
        self.table("guest.csv", guest | {"grade": np.where(a > 0, 2, 1)})
        self.run_job("fit")
        self.assertEqual(list(self.summary["by_segment"]["grade"]), ["1", "2"])

    def test_counts_and_classes_have_challengers_too(self):
        a, b = self.draw.normal(size=(2, 1500))
        years = self.draw.uniform(0.5, 2, 1500)
        counts = {"y": self.draw.poisson(years * np.exp(np.abs(a) + 0.1 * b)), "years": years}
        classes = {"y": np.digitize(2 * a**2 + self.draw.logistic(size=1500), [1, 3])}
        for columns, keys in (
            (counts, {"guest": {"exposure": "years"}, "model": {"family": "poisson"}}),
            (classes, {"guest": {}}),
        ):
            keys["guest"]["segments"] = ["side"]
            guest = columns | {"a": a, "side": np.where(b > 0, "east", "west")}
            self.use(guest, {"b": b}, validation={"fraction": 0.4}, **keys)
            found = []
            for _ in self.each_way():
                advantage, figure = self.summary["advantage"], self.summary["advantage"]["figure"]
                self.assertEqual(advantage["challenger"], "guest_binned")
                self.assertLess(advantage["high"], 0)
                east = self.summary["by_segment"]["side"]["east"]["metrics"][figure]
                found.append([advantage["low"], advantage["high"], east])
                self.assert_near(found[-1], found[0], 0.02)

    def test_a_validation_file_has_its_own_incumbent_and_segments(self):
        a, b = self.draw.normal(size=(2, 900))
        y, zone = logistic(self.draw, a + b), np.arange(900) % 2
        guest = {"id": np.arange(900), "y": y, "a": a, "old": b, "zone": zone}
        keys = {"incumbent": "old", "segments": ["zone"], "exclude": ["zone"]}
        self.use({k: v[:500] for k, v in guest.items()}, {"b": b}, guest=keys)
        self.job["guest"]["validation"] = self.table(
            "v.csv", {k: v[500:] for k, v in guest.items()}
        )
        for _ in self.each_way():
            found = self.summary["by_segment"]["zone"]["1"]["challengers"]["incumbent"]
            self.assertAlmostEqual(found["auc"], auc(b[501::2], y[501::2]), delta=0.01)
        for lost, key in (("old", "incumbent"), ("zone", "segments")):
            self.table("v.csv", {k: v[500:] for k, v in guest.items() if k != lost})
            self.assertIn(f'"{lost}", which "{key}" names', self.run_job("fit", status=2))


class Cutoffs(ValidationTest):
    def test_they_count_the_rows_that_predict_puts_in_each_band(self):
        a, b = self.draw.normal(size=(2, 2000))
        y = logistic(self.draw, a + b - 1)
        self.use({"y": y, "a": a}, {"b": b}, validation={"fraction": 0.5})
        self.job["guest"]["event_rate"] = 0.1
        for key, settings in (("points", ["scorecard.pdo=40"]), ("prediction", [])):
            for _ in self.each_way(*settings):
                self.run_job("predict", *settings)
                held, bands = self.held_out(), self.rows("guest", "cutoffs.csv")
                score = self.column(key)[held]
                slack = 15 if self.summary.get("protocol") == "two_party" else 0
                self.assertGreater(len(bands), 7)
                self.assertEqual(sum(float(band["rows"]) for band in bands), len(held))
                for band in bands:
                    low, high = float(band["from"] or "-inf"), float(band["to"] or "inf")
                    inside = (score >= low) & (score < high)
                    taken = score >= low if key == "points" else score < high
                    self.assertAlmostEqual(float(band["rows"]), inside.sum(), delta=slack)
                    self.assertAlmostEqual(float(band["events"]), y[held] @ inside, delta=slack)
                    found = [float(band["accepted"]), float(band["event_rate"])]
                    expected = [taken.mean(), y[held][taken].mean()]
                    self.assert_near(found, expected, slack / 1000 + 1e-9)


class Stability(ValidationTest):
    def test_it_finds_the_column_that_moved(self):
        a, still, b = self.draw.normal(size=(3, 4000))
        a[2000:] += 0.8
        days = np.repeat(["2025-01-15", "2025-02-15"], 2000)
        guest = {"y": logistic(self.draw, a + b), "a": a, "still": still, "day": days}
        self.use(guest, {"b": b}, guest={"date": "day"}, validation={"after": "2025-01"})
        for _ in self.each_way():
            score = self.scores(a=a, still=still, b=b)
            edges = np.quantile(score[:2000], np.arange(1, 10) / 10)
            later = np.bincount(np.digitize(score[2000:], edges)) / 2000
            found = {
                row["column"]: float(row["psi"]) for row in self.rows("guest", "stability.csv")
            }
            self.assertAlmostEqual(found["(score)"], (later - 0.1) @ np.log(later * 10), delta=0.04)
            self.assertGreater(found["a"], 0.4)
            self.assertLess(found["still"], 0.03)
            self.assert_near(self.summary["stability"]["score"], found["(score)"])

    def test_a_score_of_few_values_is_counted_or_called_an_estimate(self):
        flags = (self.draw.random((4, 6000)) < [[0.15], [0.2], [0.35], [0.45]]).astype(int)
        y = logistic(self.draw, [1.2, 0.9, 0.5, 0.3] @ flags - 2)
        columns = dict(zip("abcd", flags, strict=True))
        guest = {"y": y} | {name: columns[name] for name in "abc"}
        self.use(guest, {"d": columns["d"]}, validation={"fraction": 0.3})
        for seed in range(5):
            self.run_job("fit", f"train.seed={seed}")
            self.assertLess(self.summary["stability"]["score"], 0.02)  # nothing has moved
        self.assertNotIn("estimated from its bands", self.page())
        self.run_job("train")
        self.assertIn("estimated from its bands", self.page())


class Segments(ValidationTest):
    def setUp(self):
        super().setUp()
        self.a, self.b = self.draw.normal(size=(2, 2400))
        self.y = logistic(self.draw, self.a + self.b)

    def divide(self, **columns):
        keys = {"columns": ["a"], "segments": list(columns)}
        guest = {"y": self.y, "a": self.a} | columns
        self.use(guest, {"b": self.b}, guest=keys, validation={"fraction": 0.5})

    def shown(self):
        return {name: list(levels) for name, levels in self.summary["by_segment"].items()}

    def test_each_level_has_the_metrics_of_its_rows(self):
        region = self.draw.choice(["=north", "<i>south", ""], 2400)
        term = np.where(self.b > 0, 36, 60)
        self.divide(region=region, term=term)
        self.job["guest"]["columns"].append("term")
        for _ in self.each_way(HIDDEN):
            held, score = self.held_out(), self.scores(a=self.a, b=self.b, term=term)
            levels = {"region": ["<i>south", "=north", "(missing)"], "term": ["36", "60"]}
            self.assertEqual(self.shown(), levels)
            for name, cells in (("region", region), ("term", term.astype(str))):
                for level, found in self.summary["by_segment"][name].items():
                    rows = held[cells[held] == level.replace("(missing)", "")]
                    self.assertEqual(found["metrics"]["rows"], len(rows))
                    self.assert_near(found["metrics"]["auc"], auc(score[rows], self.y[rows]), 0.01)
                    (band,) = found["metrics"]["bins"]
                    self.assert_near(band["observed"], self.y[rows].mean())
            self.assertEqual(self.rows("guest", "segments.csv")[1]["level"], "'=north")
            self.assertIn("<i>south", self.page())

    def test_no_difference_of_segments_is_a_few_people(self):
        row = np.arange(2400)
        self.divide(
            size=np.select([row < 10, row < 400], ["tiny", "small"], "large"),
            half=row // 1200,
            near=row // 1210,  # the same but for ten people
            twin=row // 1200,
        )
        self.run_job("fit")  # one person has all the files
        self.assertEqual(self.shown()["size"], ["large", "small"])
        self.assertIn("near", self.shown())
        for said in self.each_way(HIDDEN):
            self.assertEqual(
                self.shown(), {"size": ["large"], "half": ["0", "1"], "twin": ["0", "1"]}
            )
            self.assertIn('these segments of "near" get no figures', said)

    def test_between_two_parties_a_segment_needs_a_crowd_of_each_class(self):
        self.policy = "refuse"
        few = (np.arange(2400) < 600) & ((self.y == 0) | (np.arange(2400) < 30))
        self.divide(kind=np.where(few, "safe", "usual"))
        said = self.run_job("train", "protocol=two_party", "guest.share_model=false")
        found = self.summary["by_segment"]["kind"]
        self.assertIsNone(found["safe"]["metrics"]["auc"])
        self.assertGreater(found["usual"]["metrics"]["auc"], 0.7)
        self.assertIn("in each month or segment", said)
        held, safe = self.held_out(), self.rows("guest", "segments.csv")[0]
        self.assert_near(float(safe["observed"]), self.y[held][few[held]].mean())
        self.assertEqual(safe["predicted"], "")

    def test_what_cannot_divide_the_rows_is_refused(self):
        self.divide(zone=np.arange(2400) % 2)
        for names, words in (
            ('["a"]', "over 120 levels"),
            ('["y"]', "cannot be divided"),
            ('["zoen"]', 'no column "zoen"'),
            ('["zone","zone"]', "twice"),
        ):
            self.assertIn(words, self.run_job("fit", f"guest.segments={names}", status=2))


class Sql(ValidationTest):
    NAME = 'it\'s "x"; DROP TABLE guest; --'
    LEVELS = ("O'Brien", "'); DROP TABLE guest; --", "a\\", "é", "")

    def setUp(self):
        super().setUp()
        a, b, c = self.draw.normal(size=(3, 800)).round(3)
        self.guest = {"y": logistic(self.draw, a + b), self.NAME: a, "plain": c}
        self.host = {"b": b, "level": self.draw.choice(self.LEVELS, 800).astype(object)}
        a[::9], a[1::11], b[::7], c[::13], self.host["level"][:3] = np.nan, -99, np.nan, np.nan, "z"
        keys = {"bins": {self.NAME: 5}, "special_values": {self.NAME: [-99]}, "winsorise": 0.05}
        self.use(self.guest, self.host, guest=keys, host={"bins": 4}, scorecard={"pdo": 30})

    def points_by_sql(self, load=lambda cell: cell or None):
        with closing(sqlite3.connect(":memory:")) as database:
            for table, name in (("guest", "guest.csv"), ("host", "host0.csv")):
                with open(self.folder / name, newline="") as file:
                    header, *rows = csv.reader(file)
                columns = ", ".join('"{}"'.format(one.replace('"', '""')) for one in header)
                database.execute(f"CREATE TABLE {table} ({columns})")
                database.executemany(
                    f"INSERT INTO {table} VALUES ({', '.join('?' * len(header))})",
                    [[row[0], *map(load, row[1:])] for row in rows],
                )
            found = dict(database.execute((self.out / "guest/scorecard.sql").read_text()))
        return [found[row["id"]] for row in self.rows("guest", "predictions.csv")]

    def test_it_gives_the_points_of_predict(self):
        later = self.host["level"].copy()
        later[10:13] = "unseen", "o'brien", " é "
        for command, *settings in (
            ("train", "guest.event_rate=0.05"),
            ("fit", "guest.binning=lines", "hosts.0.binning=lines", "hosts.0.min_level_rows=10"),
            ("fit", "guest.binning=woe", "hosts.0.binning=woe", "guest.min_iv=0.1"),
            ("fit", "guest.bins=auto", "hosts.0.bins=auto", "hosts.0.min_iv=0.1"),
            ("fit", "hosts.0.bins=auto"),
            ("fit", "guest.offset=shift", "hosts.0.bins=null"),
        ):
            with self.subTest(settings):
                self.table("guest.csv", self.guest | {"shift": np.arange(800) / 800})
                self.table("host0.csv", self.host)
                self.run_job(command, *settings)
                self.table("host0.csv", self.host | {"level": later})
                self.run_job("predict", *settings)
                self.assert_near(self.points_by_sql(), self.column("points"), 1e-6)

    def test_it_reads_the_cells_as_a_database_holds_them(self):
        def typed(cell):
            with suppress(ValueError):
                return float(cell)
            return cell

        self.guest["plain"][5::13] = -999
        self.host["b"] = np.where(np.arange(800) % 7 == 3, "Refused", self.host["b"].astype(object))
        self.host["level"][5::17] = "refused"
        self.host["branch"] = self.draw.choice(["007", "8", "9.0", "", "-1"], 800)
        self.table("guest.csv", self.guest)
        self.table("host0.csv", self.host)
        self.job["guest"]["missing_values"] = ["-999"]
        self.job["hosts"][0] |= {"missing_values": ["refused", "-1"], "categorical": ["branch"]}
        self.run_job("fit")
        self.run_job("predict")
        for load in (str, typed):
            self.assert_near(self.points_by_sql(load), self.column("points"), 1e-6)

    def test_it_scores_the_people_that_a_host_lacks_if_predict_does(self):
        self.table("guest.csv", self.guest | {"shift": np.arange(800) / 800})
        self.table("host0.csv", {name: cells[:600] for name, cells in self.host.items()})
        self.job["guest"] |= {"unmatched": "guest_only", "offset": "shift", "event_rate": 0.05}
        for command in ("fit", "train"):
            self.run_job(command)
            self.run_job("predict")
            self.assertEqual(len(self.column("points")), 800)
            self.assert_near(self.points_by_sql(), self.column("points"), 1e-6)

    def test_no_backslash_can_escape_a_quote(self):
        self.run_job("fit")
        query = (self.out / "guest/scorecard.sql").read_text()
        self.assertIn("\\", query)
        self.assertNotIn("\\", query.replace("\\\\", ""))

    def test_the_guest_has_a_host_s_points_only_if_it_discloses_them(self):
        self.run_job("train")
        own = self.rows("host", "scorecard.csv")
        self.assert_near(
            self.column("points", "host_scorecard.csv"), [float(row["points"]) for row in own]
        )
        page = self.page()
        for row in own:
            self.assertIn(f"{row['bin'].lstrip(chr(39))}", page)
            self.assertIn(f"{float(row['points']):.1f}".lstrip("-"), page)
        self.assertIn(self.read("guest", "record.json")["data"]["sha256"], page)
        self.assertRegex(page, r"\d{4}-\d\d-\d\d \d\d:\d\d UTC")
        self.assertRegex(page, r" 2 guest’s columns +7 bins")

        self.run_job("train", "hosts.0.disclose=sums")
        self.assertNotIn("O'Brien", self.page())
        for name in ("scorecard.sql", "host_scorecard.csv"):
            self.assertFalse((self.out / "guest" / name).exists())

    def test_ids_that_the_job_does_not_match_on_are_not_joined(self):
        codes = {"code": [f"c{row}" for row in range(800)]}
        self.table("guest.csv", self.guest | codes)
        self.table("host0.csv", {"id": range(799, -1, -1)} | self.host | codes)
        for party in (self.job["guest"], *self.job["hosts"]):
            party["match"] = [{"column": "code", "kind": "code"}]
        self.run_job("fit")
        self.run_job("predict")
        with self.assertRaisesRegex(sqlite3.OperationalError, "guest_id"):
            self.points_by_sql()
        self.table("host0.csv", self.host | {"guest_id": range(800)})
        self.assert_near(self.points_by_sql(), self.column("points"), 1e-6)
