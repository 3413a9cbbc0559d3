"""The files that whole jobs write: metrics, models, predictions and reports."""

import csv
import io
import itertools
import json
import math
import random

from harness import JobTest
from outputs_cases import CASES, EXPECTED, tables
from outputs_page import Page

SMALL_KEY = {"key_bits": 1024}


class OutputTest(JobTest):
    def write_rows(self, name, rows):
        text = io.StringIO()
        writer = csv.DictWriter(text, rows[0])
        writer.writeheader()
        writer.writerows(rows)
        return self.write(name, text.getvalue())

    def job(self, rows, guest=(), host=(), **more):
        """`rows` is by party, and then by "data" or "validation"."""
        files = {
            party: {part: self.write_rows(f"{party}_{part}.csv", parts[part]) for part in parts}
            for party, parts in rows.items()
        }
        parties = {"guest": files["guest"] | dict(guest), "hosts": [files["host"] | dict(host)]}
        settings = {"crypto": SMALL_KEY, "privacy": {"policy": "warn"}, "device": "cpu"}
        return self.write_job(parties | settings | more)

    def case_job(self, case, rows=None, **more):
        _, family, _, weighted = CASES[case]
        guest = {"weight": "w"} if weighted else {}
        return self.job(rows or tables(case), guest, model={"family": family, "l2": 0.01}, **more)

    def run_job(self, command, job, status=0):
        return self.vfl(command, job, status=status)

    def read_csv(self, name):
        with (self.out / "guest" / name).open(newline="") as file:
            return list(csv.DictReader(file))

    def page(self, party):
        page = Page(self.out / party / "report.html")
        self.assertFalse({"script", "img", "link", "iframe"} & set(page.tags))
        self.assertNotRegex(" ".join([*page.values, page.text]), r"\b(nan|inf)\b|https?:")
        return page

    def assert_figures(self, found, expected, tolerance, where):
        if isinstance(expected, dict):
            for key, value in expected.items():
                self.assert_figures(found[key], value, tolerance, f"{where}.{key}")
        elif isinstance(expected, list):
            items = found.values() if isinstance(found, dict) else found
            for i, (one, value) in enumerate(zip(items, expected, strict=True)):
                self.assert_figures(one, value, tolerance, f"{where}.{i}")
        else:
            delta = tolerance * max(1, abs(expected))
            self.assertAlmostEqual(found, expected, delta=delta, msg=where)


class Metrics(OutputTest):
    expected = json.loads(EXPECTED.read_text())

    def check(self, command, tolerance):
        for case in CASES:
            with self.subTest(case):
                self.run_job(command, self.case_job(case))
                summary = self.read("guest", "summary.json")
                for key in ("metrics", "validation_metrics"):
                    for name in (key, f"baseline_{key}"):
                        expected = self.expected[f"{case}.{name}"]
                        self.assert_figures(summary[name], expected, tolerance, name)
                self.assertTrue(summary["converged"])
                self.assertEqual(len(summary["loss"]), summary["passes"])
                self.assertLessEqual({"total", "pass"}, summary["seconds"].keys())
                self.assertIn("the joint model", self.page("guest").text)

    def test_a_plaintext_fit_agrees_with_scikit_learn(self):
        self.check("fit", 1e-6)

    def test_an_encrypted_fit_agrees_with_scikit_learn(self):
        self.check("train", 3e-4)

    def test_training_measures_its_model_though_a_host_refuses_scoring(self):
        for case in CASES:
            with self.subTest(case):
                rows = {party: {"data": parts["data"]} for party, parts in tables(case).items()}
                self.run_job("train", self.case_job(case, rows, host={"allow_scoring": False}))
                found = self.read("guest", "summary.json")["metrics"]
                # Two nearly equal scores may change places, which moves a Gini by just over 1e-4.
                self.assert_figures(found, self.expected[f"{case}.metrics"], 3e-4, case)

    def test_a_class_absent_from_validation_has_no_auc(self):
        rows = tables("classes")
        rows["guest"]["validation"] = [row for row in rows["guest"]["validation"] if row["y"] != 1]
        self.run_job("fit", self.case_job("classes", rows))
        classes = self.read("guest", "summary.json")["validation_metrics"]["classes"]
        self.assertEqual([one["auc"] is None for one in classes.values()], [False, True, False])
        self.assertIn("undefined", self.page("guest").text)


def made_up(guest_names, host_names, labels=("no", "yes"), count=120):
    """Rows whose label follows the first column of each party."""
    draw, guest, host = random.Random(1).gauss, [], []
    for i in range(count):
        ours = {name: round(draw(0, 1), 4) for name in guest_names}
        theirs = {name: round(draw(0, 1), 4) for name in host_names}
        score = ours[guest_names[0]] + theirs[host_names[0]] + draw(0, 1)
        place = int(len(labels) / (1 + math.exp(-score)))
        guest.append({"id": f"r{i}", "y": labels[place], **ours})
        host.append({"id": f"r{i}", **theirs})
    return {"guest": {"data": guest}, "host": {"data": host}}


class Predictions(OutputTest):
    def predict(self, guest, host, status=0, **keys):
        job = self.job({"guest": {"data": guest}, "host": {"data": host}}, host=keys)
        done = self.run_job("predict", job, status)
        return done.stderr if status else self.read_csv("predictions.csv")

    def by_hand(self, guest_row, host_row, label=None):
        score = 0
        for party, row in (("guest", guest_row), ("host", host_row)):
            model = self.read(party, "model.json")
            model = model["classes"][label] if label else model
            score += model["intercept" if party == "guest" else "offset"]
            score += sum(row[name] * value for name, value in model["coefficients"].items())
        return 1 / (1 + math.exp(-score))

    def train(self, rows, command="fit"):
        self.run_job(command, self.job(rows))
        return rows["guest"]["data"], rows["host"]["data"]

    def test_they_are_the_saved_model_applied_by_hand(self):
        rows = made_up(["income", "flat"], ["ratio"])
        for ours, theirs in zip(rows["guest"]["data"], rows["host"]["data"], strict=True):
            ours.update(income=1e6 + 1e3 * ours["income"], flat=7)
            theirs["ratio"] *= 1e-6
        guest, host = self.train(rows, "train")
        summary = self.read("guest", "summary.json")
        self.assertEqual(self.read("guest", "model.json")["coefficients"]["flat"], 0)
        self.assertIn("flat", " ".join(summary["notes"] + summary["warnings"]))

        found = self.predict(guest, host[::-1])
        for row, ours, theirs in zip(found, guest, host, strict=True):
            self.assertEqual((row["id"], row["label"]), (ours["id"], ours["y"]))
            self.assertAlmostEqual(float(row["prediction"]), self.by_hand(ours, theirs), delta=1e-6)
        again = self.read("guest", "prediction_summary.json")["metrics"]
        del summary["metrics"]["bins"]  # training widens those of so few rows
        self.assert_figures(again, summary["metrics"], 1e-5, "metrics")
        self.assertEqual(self.predict(guest, host), found)

    def test_columns_are_matched_by_name(self):
        guest, host = self.train(made_up(["a"], ["b", "c"]))
        found = self.predict(guest, host)
        shuffled = [{"extra": "x", **dict(reversed(row.items()))} for row in host]
        self.assertEqual(self.predict(guest, shuffled), found)
        lacking = [{"id": row["id"], "b": row["b"]} for row in host]
        self.assertIn('"c"', self.predict(guest, lacking, status=2))
        self.assertEqual(self.read_csv("predictions.csv"), found)

    def test_new_rows_without_labels(self):
        guest, host = self.train(made_up(["a"], ["b"]))
        mean = sum(row["a"] for row in guest) / len(guest)
        far = 800 / self.read("host", "model.json")["coefficients"]["b"]
        cells = {"blank": ("", 1), "-17": (0, far), "=1+1": (0, -far), "@lost": (1, None)}
        found = self.predict(
            [{"id": name, "a": a} for name, (a, _) in cells.items()],
            [{"id": name, "b": b} for name, (_, b) in cells.items() if b is not None],
            allow_unknown=["b"],
        )
        self.assertEqual([list(row) for row in found], [["id", "prediction"]] * 3)
        self.assertEqual([row["id"] for row in found], ["blank", "-17", "'=1+1"])
        expected = [self.by_hand({"a": mean}, {"b": 1}), 1, 0]
        self.assert_figures([float(row["prediction"]) for row in found], expected, 1e-6, "new")
        self.assertEqual(self.read_csv("unmatched.csv"), [{"id": "'@lost"}])
        self.assertFalse((self.out / "guest/prediction_summary.json").exists())

    def test_a_confident_mistake_has_a_finite_log_loss(self):
        self.train(made_up(["a"], ["b"]))
        far = 800 / self.read("host", "model.json")["coefficients"]["b"]
        guest = [{"id": 1, "y": "no", "a": 0}, {"id": 2, "y": "yes", "a": 0}]
        self.predict(guest, [{"id": 1, "b": far}, {"id": 2, "b": -far}], allow_unknown=["b"])
        metrics = self.read("guest", "prediction_summary.json")["metrics"]
        self.assertAlmostEqual(metrics["log_loss"], 800, delta=1e-3)

    def test_one_vs_rest(self):
        labels = ("low", "mid", "top")
        guest, host = self.train(made_up(["a"], ["b"], labels))
        for row, ours, theirs in zip(self.predict(guest, host), guest, host, strict=True):
            expected = {f"probability_{k}": self.by_hand(ours, theirs, k) for k in labels}
            self.assert_figures({key: float(row[key]) for key in expected}, expected, 1e-6, "row")
            self.assertEqual(f"probability_{row['prediction']}", max(expected, key=expected.get))


class Failures(OutputTest):
    def test_no_party_replaces_its_model_unless_all_can(self):
        job = self.job(made_up(["a"], ["b"]), model={"l2": 0.1})
        self.run_job("fit", job)
        before = [self.read(party, "model.json") for party in ("guest", "host")]
        for command, party in itertools.product(("train", "fit"), ("guest", "host")):
            with self.subTest(command=command, party=party):
                obstacle = self.out / party / "model.json.partial"
                obstacle.unlink(missing_ok=True)
                obstacle.mkdir()
                self.assertIn("cannot write", self.run_job(command, job, status=1).stderr)
                obstacle.rmdir()
                self.assertEqual([self.read(p, "model.json") for p in ("guest", "host")], before)


class Reports(OutputTest):
    def test_names_stay_text_and_with_their_owner(self):
        ours, theirs = "<script>alert(1)</script>", "'\"><img src=x>&amp;"
        labels = ("<b>", "</svg>", "é & ü")
        job = self.job(made_up([ours], [theirs], labels), model={"standard_errors": True})
        self.run_job("train", job)
        guest, host = self.page("guest").text, self.page("host").text
        for text in (ours, *labels, "Converged", "ROC", "95% interval", "who learned what"):
            self.assertIn(text, guest)
        self.assertIn(theirs, host)
        self.assertIn("who learned what", host)
        self.assertNotIn(theirs, guest)
        for text in (ours, "AUC", "ROC"):
            self.assertNotIn(text, host)

    def test_a_wide_model_lists_every_column_once(self):
        names = [f"column{j}x" for j in range(500)]
        self.run_job("fit", self.job(made_up(["a"], names)))
        words = self.page("host").text.split()
        self.assertEqual(sorted(word for word in words if word in names), sorted(names))

    def test_a_fit_cut_short_says_so_first(self):
        self.run_job("train", self.job(made_up(["a"], ["b"]), train={"max_passes": 1}), 3)
        self.assertIn("Not converged", self.page("guest").text[:200])
        summary = self.read("guest", "summary.json")
        self.assertFalse(summary["converged"])
        self.assertIn("max_passes", " ".join(summary["warnings"]))

    def test_cross_validation_marks_its_choice(self):
        validation = {"folds": 3, "l2": [10, 0.01]}
        rows = made_up(["a"], ["b"])
        self.run_job("fit", self.job(rows, validation=validation))
        tried = self.read("guest", "summary.json")["cross_validation"]
        self.assertEqual({one["l2"]: one["chosen"] for one in tried}, {10: False, 0.01: True})
        self.assertIn("l2 = 0.01, l1 = 0 (chosen)", self.page("guest").text)
