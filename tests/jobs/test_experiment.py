"""vfl experiment: a grid of jobs into one table and one page."""

import csv
import json

from harness import ROOT, JobTest
from outputs_page import Page

BREAST = str(ROOT / "configs/breast.json")
QUICK = {"crypto.key_bits": 1024, "train.max_passes": 3, "device": "cpu"}


class Experiments(JobTest):
    def experiment(self, plan, status=0):
        text = (
            plan if isinstance(plan, str) else json.dumps({"output": "out", "repeats": 1, **plan})
        )
        return self.vfl("experiment", self.write("plan.json", text), status=status).stderr

    def results(self):
        with (self.out / "results.csv").open(newline="") as file:
            return list(csv.DictReader(file))

    def test_a_failed_cell_does_not_stop_the_rest(self):
        odd = "=<script>"
        grid = {"job": [BREAST], "model.sigmoid": ["exact", odd, "taylor", "skipped"]}
        skip = [{"model.sigmoid": "skipped"}]
        self.experiment({"title": "<i>Links", "set": QUICK, "grid": grid, "skip": skip})

        exact, failed, taylor = self.results()
        self.assertEqual(failed["model.sigmoid"], "'" + odd)
        self.assertIn("model.sigmoid", failed["error"])
        self.assertEqual((taylor["error"], taylor["compared_with"]), ("", "exact"))
        self.assertEqual(float(exact["coefficient_gap"]), 0)
        self.assertGreater(float(taylor["coefficient_gap"]), 0.01)
        self.assertAlmostEqual(float(exact["mean_label"]), 212 / 569)
        summary = self.read(f"{taylor['cell']}/guest", "summary.json")
        self.assertEqual(float(taylor["auc"]), summary["metrics"]["auc"])
        self.assertAlmostEqual(
            float(taylor["speedup_total"]),
            float(exact["seconds_total"]) / summary["seconds"]["total"],
        )

        page = Page(self.out / "results.html")
        self.assertNotIn("script", page.tags)
        for text in ("<i>Links", odd, "2 of 3 cells ran", "Calibration"):
            self.assertIn(text, page.text)

    def test_it_fails_if_every_cell_does(self):
        self.experiment({"job": BREAST, "grid": {"modle.l2": [1]}}, status=1)
        self.assertIn("modle", self.results()[0]["error"])

    def test_a_bad_file_is_refused_before_anything_runs(self):
        good = {"job": BREAST, "grid": {"device": ["cpu"]}}
        for plan, words in (
            ("{", "line 1"),
            ('{"grid": 1, "grid": 2}', "twice"),
            (good | {"gird": {}}, 'did you mean "grid"'),
            (good | {"grid": {"device": "cpu"}}, "grid.device"),
            (good | {"job": "nowhere.json"}, "nowhere.json"),
            (good | {"set": {"device": "gpu"}}, "both"),
            (good | {"skip": [{"device": "tpu"}]}, "tpu"),
            ({"grid": good["grid"]}, '"job"'),
        ):
            with self.subTest(words):
                self.assertIn(words, self.experiment(plan, status=2))
                self.assertFalse(self.out.exists())

    def test_the_shipped_experiments_name_real_jobs_and_keys(self):
        """Each one's last cell, cut down to one pass over the smallest set."""
        paths = sorted((ROOT / "configs/experiments").glob("*.json"))
        self.assertTrue(paths)
        for path in paths:
            with self.subTest(path.name):
                plan = json.loads(path.read_text())
                for job in plan["grid"].pop("job"):
                    self.assertTrue((path.parent / job).is_file(), job)
                last = {key: values[-1] for key, values in plan["grid"].items()}
                fixed = plan.get("set", {}) | last | QUICK | {"train.max_passes": 1}
                self.experiment({"set": fixed, "grid": {"job": [BREAST]}})
                self.assertEqual(self.results()[0]["passes"], "1")
