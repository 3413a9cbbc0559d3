"""Today's program opens every format that a93e7dc stored: see tests/released/README.md."""

import json
import shutil
import time

from harness import ROOT
from tables import TableTest

RELEASED = ROOT / "tests/released/a93e7dc"
MODELS = ("scorecard", "errors", "classes", "poisson", "two_party", "hosts", "noisy")


class ReleasedTest(TableTest):
    def setUp(self):
        super().setUp()
        shutil.copytree(RELEASED, self.folder, dirs_exist_ok=True)

    def run_on(self, command, name, *options, status=0):
        self.out = self.folder / name
        return self.vfl(command, f"{name}.json", *options, status=status).stderr

    def train(self, name, *options, status=0):
        return self.run_on("train", name, *options, status=status)

    def predict(self, name):
        return self.run_on("predict", name, "--set=guest.data=applicants.csv")

    def assert_same_cells(self, ours, stored):
        """Later versions may add columns."""
        for our_row, stored_row in zip(ours, stored, strict=True):
            for key, cell in stored_row.items():
                if our_row[key] != cell:
                    self.assert_near(float(our_row[key]), float(cell), 1e-12)


class Models(ReleasedTest):
    def test_they_score_as_they_did(self):
        for name in MODELS:
            with self.subTest(name):
                self.out = self.folder / name
                predictions = self.rows("guest", "predictions.csv")
                drift = self.rows("guest", "drift.csv")
                measured = self.read("guest", "prediction_summary.json")
                for stored in ("predictions.csv", "drift.csv", "prediction_summary.json"):
                    (self.out / "guest" / stored).unlink()

                self.predict(name)
                self.assertEqual(len(predictions), 40)
                self.assert_same_cells(self.rows("guest", "predictions.csv"), predictions)
                self.assert_same_cells(self.rows("guest", "drift.csv"), drift)
                again = self.read("guest", "prediction_summary.json")
                self.assertEqual(again["run"], self.read("guest", "record.json")["run"])
                figure = "deviance" if name == "poisson" else "log_loss"
                self.assert_near(again["metrics"][figure], measured["metrics"][figure], 1e-9)

    def test_their_jobs_train_to_the_same_results_and_keep_their_keys(self):
        for name in ("poisson", "two_party", "hosts"):
            with self.subTest(name):
                self.out = self.folder / name
                model, summary = self.pooled(), self.summary
                record = self.read("guest", "record.json")

                self.train(name)
                self.assertNotEqual(self.summary["run"], summary["run"])
                self.assert_near(self.pooled(), model)
                self.assert_near(self.summary["loss"][-1], summary["loss"][-1], 1e-6)
                self.assertLessEqual(summary.keys(), self.summary.keys())
                self.assertLessEqual(summary["metrics"].keys(), self.summary["metrics"].keys())
                for key in ("command", "seed", "data", "job", "set"):
                    self.assertEqual(self.read("guest", "record.json")[key], record[key])

    def test_one_is_a_warm_start(self):
        self.out = self.folder / "hosts"
        model, passes = self.pooled(), self.summary["passes"]
        self.train("hosts", "--set=train.warm_start=hosts")
        self.assertLess(self.summary["passes"], passes)
        self.assert_near(self.pooled(), model)


class Checkpoints(ReleasedTest):
    def test_they_resume_to_the_optimum(self):
        self.out = self.folder / "two_party"  # the same data and model, trained to the end
        optimum = self.pooled()
        for name in ("stopped", "stopped_two_party"):
            with self.subTest(name):
                self.assertRegex(self.train(name, "--resume"), "resuming after pass [23]")
                self.assert_near(self.pooled(), optimum)


class Ledgers(ReleasedTest):
    def test_spent_epsilon_still_counts(self):
        self.train("noisy", "--set=privacy.label_epsilon=1")
        self.assertEqual(self.summary["label_privacy"]["epsilon_spent"], 3)

    def score_under(self, cap, status=0):
        cap = f"--set=hosts.0.max_scores={cap}"
        data = "--set=guest.data=applicants.csv"
        return self.vfl("predict", "two_party.json", data, cap, status=status).stderr

    def test_the_count_of_scored_rows_is_taken_over_once(self):
        path = self.folder / "two_party/host/scored.json"
        today = time.strftime("%Y-%m-%d", time.gmtime())
        path.write_text(path.read_text().replace("2026-12-31", today))
        self.assertIn("40 scores have been given today", self.score_under(79, status=2))
        self.score_under(80)
        path.unlink()
        self.assertIn("80 scores have been given today", self.score_under(119, status=2))

    def test_a_damaged_count_is_named_and_does_not_start_again(self):
        path = self.folder / "two_party/host/scored.json"
        whole = path.read_text()
        for text in ("", whole[:30], whole.replace("40", "-1")):
            path.write_text(text)
            self.assertIn("scored.json is damaged", self.score_under(1000, status=2))
        path.write_text(whole)
        self.score_under(1000)
        self.assertEqual(self.query("SELECT sum(count) FROM scores"), [(80,)])


class Keys(ReleasedTest):
    def test_an_identity_has_the_same_public_half(self):
        printed = self.vfl("identity", "keys/identity.key").stdout
        self.assertEqual(printed, (self.folder / "keys/identity.txt").read_text())

    def test_a_paillier_key_opens_old_and_new_ciphertexts(self):
        def decrypt(name):
            printed = self.vfl("paillier", "decrypt", "keys/paillier.json", name).stdout
            return [json.loads(line) for line in printed.split()]

        self.assertEqual(decrypt("keys/encrypted.jsonl"), [0, -7, 2.5, 123456789])
        self.write("new.jsonl", self.vfl("paillier", "encrypt", "keys/public.json", 42).stdout)
        self.assertEqual(decrypt("new.jsonl"), [42])
