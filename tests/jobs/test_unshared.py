"""Models whose hosts have no coefficients: their files, warm starts, and scoring."""

import shutil

from parties import NAMES
from serving import ServingTest
from spied import GUEST, HOST, SpiedTest, integers
from tables import logistic

import numpy as np  # isort: skip (the harness finds it)

APART = ("guest.share_model=false", "hosts.0.disclose=nothing")
STEP = 1 / 32


def logit(p):
    return np.log(p / (1 - p))


def lattice_strength(scores, pattern):
    """Near 1 if the scores of people with one pattern lie whole multiples of some step apart."""
    steps = np.geomspace(0.01, 0.1, 8000)
    turns = np.exp(2j * np.pi * scores / steps[:, None])
    strengths = [abs(turns[:, pattern == one].mean(axis=1)) for one in set(pattern)]
    return np.mean(strengths, axis=0).max()


class UnsharedTest(SpiedTest):
    policy = "refuse"

    def make(self, rows=300, **keys):
        a, b, c = self.draw.normal(size=(3, rows)).round(4)
        self.guest = {"y": logistic(self.draw, a + b - c), "a": a}
        self.host = {"b": 10 * b + 50, "c": c + b / 2}
        self.use(self.guest, self.host, **keys)


class Files(UnsharedTest):
    def test_a_host_gets_nothing_of_the_fit(self):
        self.make(scorecard={"pdo": 20}, model={"standard_errors": True, "l2": 0.0123})
        self.run_job("train", *APART)
        self.assertEqual(
            set(self.read("host", "model.json")),
            {"format", "party", "run", "hosts", "family", "shared"}
            | {"blur", "basis", "preprocessing"},
        )
        self.assertFalse((self.out / "host/scorecard.csv").exists())
        self.assertNotRegex((self.out / "host/report.html").read_text(), "(?i)converged|0.0123")
        self.assertNotIn("host_models", self.read("guest", "model.json"))

    def test_a_disclosed_model_is_whole_in_the_guest_s_file(self):
        self.make()
        self.run_job("fit")
        fitted = self.read("host", "model.json")
        for command in ("fit", "train"):
            self.run_job(command, "guest.share_model=false")
            found = self.read("guest", "model.json")["host_models"]["host"]
            self.assert_near(found["coefficients"], fitted["coefficients"])
            self.assert_near(found["offset"], fitted["offset"])
            self.assertEqual(found["preprocessing"], fitted["preprocessing"])

    def test_a_warm_start_begins_at_the_optimum(self):
        self.make()
        for disclose in ("nothing", "sums"):
            with self.subTest(disclose):
                settings = (*APART, f"hosts.0.disclose={disclose}")
                self.run_job("train", *settings)
                cold = self.summary["loss"]
                shutil.copytree(self.out, self.folder / disclose)
                self.run_job("train", *settings, f"train.warm_start={disclose}")
                self.assert_near(self.summary["loss"][0], cold[-1], 1e-6)
                self.assertGreater(cold[0], cold[-1] + 0.01)


class Predictions(UnsharedTest):
    def scores(self, *settings):
        self.run_job("predict", *settings)
        predictions = self.column("prediction")
        return predictions if "model" in self.job else logit(predictions)

    def fitted_scores(self):
        self.run_job("fit")
        return self.scores()

    def test_the_blur_is_uniform_within_its_step_and_the_same_each_time(self):
        self.make()
        exact = self.fitted_scores()
        for disclose in ("nothing", "sums"):
            with self.subTest(disclose):
                self.run_job("train", *APART, f"hosts.0.disclose={disclose}")
                blur = self.scores() - exact
                self.assertLess(abs(blur).max(), STEP / 2 + 1e-4)
                self.assert_near(blur.std() / STEP, 12**-0.5, 0.03)
                self.assert_near(self.scores("hosts.0.lookups=logged") - exact, blur, 1e-7)
                self.assert_near(self.scores("hosts.0.score_rounding=0"), exact)
        self.assert_near(abs(self.scores("hosts.0.score_rounding=1") - exact).max(), 0.5, 0.02)
        self.host["b"][0] += 0.01
        self.table("host0.csv", self.host)
        moved = abs(self.scores() - exact - blur)
        self.assertLess(moved[1:].max(), 1e-7)

    def test_a_gaussian_blur_is_in_proportion(self):
        self.make(model={"family": "gaussian"})
        for scale in (1e-6, 1e9):
            y = self.guest["a"] + self.host["c"] + self.draw.normal(size=300)
            self.table("guest.csv", self.guest | {"y": scale * y})
            exact = self.fitted_scores()
            self.run_job("train", *APART)
            self.assert_near(abs(self.scores() - exact).max() / scale / STEP, 0.55, 0.1)
            given = self.scores(f"hosts.0.score_rounding={scale}")
            self.assert_near(abs(given - exact).max() / scale, 0.5, 0.02)

    def test_each_class_is_scored_and_counted(self):
        self.make()
        self.table("guest.csv", self.guest | {"y": self.guest["y"] + (self.host["b"] > 55)})
        found = []
        for command in ("fit", "train"):
            self.run_job(command, *APART)
            self.run_job("predict", "hosts.0.max_scores=3600")
            found.append([logit(self.column(f"probability_{k}")) for k in range(3)])
        self.assertLess(abs(np.subtract(*found)).max(), STEP / 2 + 1e-3)
        self.assertEqual(self.query("SELECT sum(count) FROM scores"), [(1800,)])

    def test_several_hosts_may_come_in_any_order(self):
        self.make()
        self.job["hosts"] = [
            {"name": name, "data": self.table(f"{name}.csv", {name: self.host[name][:rows]})}
            for name, rows in (("b", 300), ("c", 280))
        ]
        exact = self.fitted_scores()
        self.run_job("train", *APART, "hosts.1.disclose=nothing")
        self.job["hosts"].reverse()
        self.assertLess(abs(self.scores("guest.reasons=2") - exact).max(), STEP + 1e-4)
        reasons = {
            row[f"reason_{k}"] for row in self.rows("guest", "predictions.csv") for k in "12"
        }
        self.assertEqual(reasons - {""}, {"a", "(hosts)"})

    def test_the_guest_learns_only_the_sum_of_several_hosts_scores(self):
        self.make()
        self.use(
            self.guest, {"b": self.host["b"]}, {"c": self.host["c"]}, host={"lookups": "logged"}
        )
        self.job["hosts"][1]["lookups"] = "logged"
        self.run_job("fit")
        self.spy(command="predict", VFL_SPY_ONE_MACHINE="")
        sent = self.messages()
        first, second = (integers(sent[host, GUEST, "records"][1:]) for host in (HOST, HOST + 1))

        def is_a_score(number):
            return (number + 2**70) % 2**128 < 2**71

        self.assertEqual(len(first), 300)
        self.assertFalse(any(map(is_a_score, first + second)))
        self.assertTrue(all(is_a_score(a + b) for a, b in zip(first, second, strict=True)))

    def test_a_host_is_told_who_was_scored_only_if_it_logs_them(self):
        self.make()
        self.run_job("train", *APART)
        lowest = np.argsort(self.host["b"])[:120]
        self.table("guest.csv", {"id": [*lowest, "stranger"], "a": self.guest["a"][:121]})
        self.spy(command="predict")
        self.assertNotIn("ids", self.view().received)
        self.assertLess(self.column("stability_index", "drift.csv", "host").max(), 0.01)
        self.assertFalse((self.out / "host/lookups.csv").exists())
        self.scores("hosts.0.lookups=logged")
        self.assertGreater(self.column("stability_index", "drift.csv", "host").max(), 1)
        logged = [(row["id"], row["found"]) for row in self.rows("host", "lookups.csv")]
        self.assertEqual(logged, [*((str(i), "true") for i in lowest), ("stranger", "false")])

    def test_faulty_files_are_named(self):
        self.make()
        self.run_job("train", *APART)
        self.table("host0.csv", self.host | {"c": [1e12, *self.host["c"][1:]]})
        self.assertIn("far outside", self.run_job("predict", status=2))
        self.table("host0.csv", {"id": [f"{i:03}" for i in range(300)]} | self.host)
        self.assertIn("lost its leading zeros", self.run_job("predict", status=2))

    def test_flags_cannot_be_read_off_the_last_digits_of_a_gaussian_score(self):
        """The noise is a column too, so its values lie whole steps of a cell's last place apart."""
        flags = self.draw.integers(2, size=(2, 300))
        y = flags[0] + flags[1] / 2 + self.draw.normal(size=300)
        self.use({"y": y}, {"b": flags[0], "c": flags[1]}, model={"family": "gaussian"})
        self.run_job("train", *APART)
        model = self.read("guest", "model.json")
        unit = np.linalg.norm(model["host_coefficients"]["host"])
        step = round(1 / unit * 2**28) / 2**28 * unit / 2**24
        turns = np.exp(2j * np.pi * self.scores("hosts.0.score_rounding=1") / step)
        for pattern in range(4):
            self.assertLess(abs(turns[flags[0] + 2 * flags[1] == pattern].mean()), 0.5)

    def test_flags_cannot_be_read_off_a_score_beside_an_age(self):
        rows = 600
        flags, age = self.draw.integers(2, size=(3, rows)), self.draw.integers(18, 80, rows)
        z = np.array([0.9, 0.5, -0.7]) @ (flags - 0.5) + 0.03 * (age - 49)
        self.use(
            {"y": logistic(self.draw, z), "a": self.draw.normal(size=rows)},
            {"age": age} | {f"flag{k}": flag for k, flag in enumerate(flags)},
        )
        self.run_job("train", *APART)
        self.table("guest.csv", {"a": np.zeros(rows)})
        pattern = np.array([1, 2, 4]) @ flags
        self.assertGreater(lattice_strength(self.scores("hosts.0.score_rounding=0"), pattern), 0.99)
        self.assertLess(lattice_strength(self.scores(), pattern), 0.3)


class Companies(ServingTest):
    """Each party is started on its own, with the default settings."""

    policy = "refuse"

    def together(self, command, status=0):
        parties = [self.start(name, command) for name in NAMES]
        return [party.ends(status) for party in parties]

    def train_apart(self, **keys):
        arbiter = self.job["arbiter"]
        self.train(**keys)
        self.run_job("predict")
        self.exact = logit(self.column("prediction"))
        self.job |= {"protocol": "arbiter", "arbiter": arbiter}
        self.together("train")

    def test_they_train_predict_and_serve(self):
        self.train_apart(guest={"reasons": 2})
        self.assertNotIn("coefficients", self.read("host", "model.json"))
        self.together("predict")
        expected = self.rows("guest", "predictions.csv")
        self.assertLess(abs(logit(self.column("prediction")) - self.exact).max(), STEP / 2 + 1e-4)
        for lookups in ("anonymous", "logged"):
            self.job["hosts"][0]["lookups"] = lookups
            parties = self.serve()
            found = self.score(*range(400))
            self.assert_near(
                [row["prediction"] for row in found[:360]], self.column("prediction"), 1e-7
            )
            self.assertEqual([row["matched"] for row in found], [True] * 360 + [False] * 40)
            self.assertEqual(
                [row["reason_1"] for row in found[:360]], [row["reason_1"] for row in expected]
            )
            self.assertIn("(host)", {row["reason_1"] for row in expected})
            for party in parties:
                party.kill()

    def test_a_new_table_and_a_new_guest_get_the_same_scores(self):
        self.train_apart()
        guest, _ = self.serve()
        before = self.score(5)[0]["prediction"]
        self.table("host0.csv", {"b": [*self.host["b"], *[50] * 40]})
        self.until(lambda: self.score(399)[0]["matched"])
        self.assert_near(self.score(5)[0]["prediction"], before, 1e-7)
        guest.kill()
        self.serve_guest().says("ready to score")
        self.assert_near(self.score(5)[0]["prediction"], before, 1e-7)

    def test_a_shared_model_is_rounded_by_its_flags_whatever_else_it_has(self):
        self.train_apart(guest={"share_model": True})
        self.assertLess(self.read("host", "model.json")["score_rounding"], 1e-4)
        flag = (self.guest["y"] + self.draw.normal(size=400) > 0.5)[:360].astype(int)
        self.table("host0.csv", self.host | {"flag": flag})
        self.together("train")
        model = self.read("host", "model.json")
        self.assertGreater(model["score_rounding"], model["coefficients"]["flag"] / 5)

    def test_the_cap_counts_across_models(self):
        self.train_apart()
        self.job["hosts"][0]["max_scores"] = 700
        self.together("predict")
        self.job["output"] = str(self.folder / "second")
        self.together("train")
        parties = [self.start(name, "predict") for name in NAMES]
        self.assertIn("360 scores have been given today", parties[2].ends(2))
        self.assertIn("in a day", parties[1].ends(2))
