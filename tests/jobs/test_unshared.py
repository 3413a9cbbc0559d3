"""Models whose hosts have no coefficients: their files, warm starts, and scoring."""

import shutil

from tables import TableTest, logistic

import numpy as np  # isort: skip (the harness finds it)

APART = ("guest.share_model=false", "hosts.0.disclose=nothing")


class UnsharedTest(TableTest):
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
