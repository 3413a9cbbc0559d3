"""Whole jobs on files as organisations export them."""

import csv
import gzip
import io
import json
import math
import random

from harness import DATASETS, ROOT, JobTest


def table(rows, **dialect):
    text = io.StringIO()
    csv.writer(text, **{"lineterminator": "\n", **dialect}).writerows(rows)
    return text.getvalue()


def shipped(name):
    return list(csv.reader(io.StringIO((DATASETS / name).read_text())))


def sample(rows=200):
    """A guest's and a host's table, with their headers."""
    draw = random.Random(1)
    guest, host = [["id", "y", "a"]], [["id", "b", "c"]]
    for row in range(rows):
        a, b, c = (round(draw.gauss(0, 1), 4) for _ in range(3))
        guest.append([row, int(draw.random() < 1 / (1 + math.exp(b - a - c))), a])
        host.append([row, b, c])
    return guest, host


class InputTest(JobTest):
    def job(self, guest, host, guest_keys=None, host_keys=None):
        """Each file is given as rows, or as its contents."""
        paths = [
            self.write(name, table(data) if isinstance(data, list) else data)
            for name, data in (("guest.csv", guest), ("host.csv", host))
        ]
        return self.write_job(
            {
                "guest": {"data": paths[0], **(guest_keys or {})},
                "hosts": [{"data": paths[1], **(host_keys or {})}],
                "crypto": {"key_bits": 1024},
                "device": "cpu",
            }
        )

    def coefficients(self):
        return [self.read(party, "model.json")["coefficients"] for party in ("guest", "host")]

    def fit(self, *files, **keys):
        self.vfl("fit", self.job(*files, **keys))
        return self.coefficients()

    def predict(self, *files):
        self.log = self.vfl("predict", self.job(*files), ranks=3).stderr
        with open(self.out / "guest" / "predictions.csv", newline="") as file:
            return {row["id"]: float(row["prediction"]) for row in csv.DictReader(file)}

    def assert_close(self, got, expected, within=1e-9):
        self.assertEqual(got.keys(), expected.keys())
        for key, value in expected.items():
            self.assertAlmostEqual(got[key], value, delta=within, msg=key)


class Files(InputTest):
    def test_exports_give_the_clean_files_model(self):
        guest, host = shipped("breast_guest.csv"), shipped("breast_host.csv")
        clean = self.fit(guest, host)

        def commas(rows):
            return [[cell.replace(".", ",") for cell in row] for row in rows]

        def capitals(rows):
            return [[name.upper() if name in ("id", "y") else name for name in rows[0]], *rows[1:]]

        exports = {
            "Excel": lambda rows: "\ufeff" + table(rows, lineterminator="\r\n") + ",,,\r\n",
            "German Excel": lambda rows: table(commas(rows), delimiter=";"),
            "tabs and quotes": lambda rows: table(rows, delimiter="\t", quoting=csv.QUOTE_ALL),
            "a title": lambda rows: "Patients, 2024\n\n" + table(capitals(rows)),
            "typed": lambda rows: table(rows).replace(",", " , ").replace("\n", "\n\n"),
            "gzip": lambda rows: gzip.compress(table(rows).encode()),
            "reversed": lambda rows: table(row[::-1] for row in rows),
        }
        for name, export in exports.items():
            with self.subTest(name):
                for got, expected in zip(self.fit(export(guest), export(host)), clean, strict=True):
                    self.assert_close(got, expected, 1e-6)

    def test_two_parties_may_use_the_same_names(self):
        guest, host = sample()
        clean = self.fit(guest, host)
        host[0] = ["id", "a", "y"]
        expected = {"a": clean[1]["b"], "y": clean[1]["c"]}
        self.assertEqual(self.fit(guest, host), [clean[0], expected])

    def test_a_sparse_file_trains_to_the_model_of_its_table(self):
        guest, host = sample()
        host = [["id", "1", "2"]] + [[row, max(b, 0), min(c, 0)] for row, b, c in host[1:]]
        clean = self.fit(guest, host)
        lines = [
            " ".join([str(row[0]), *(f"{j}:{row[j]}" for j in (1, 2) if row[j])])
            for row in host[1:]
        ]
        self.vfl("train", self.job(guest, "\n".join(lines)), ranks=3)
        self.assert_close(self.coefficients()[1], clean[1], 1e-3)

    def test_a_repeated_id_ends_every_rank(self):
        job = self.job("id,y\n1,0\n2,1\n3,0\n", "id,x\n1,5\n2,6\n2,7\n3,8\n")
        log = self.vfl("train", job, ranks=3, status=2).stderr
        self.assertIn('host.csv: the id "2" is on line 3 and again on line 4', log)

    def test_ids_are_text(self):
        job = self.job("id,y\n007,0\n008,1\n", "id,x\n7,5\n8,6\n")
        for command, ranks in ("check", 0), ("fit", 0), ("train", 3):
            with self.subTest(command):
                self.assertIn("as text", self.vfl(command, job, ranks=ranks, status=2).stderr)


class Columns(InputTest):
    def test_scales_and_constants_change_no_prediction(self):
        guest, host = sample()
        self.fit(guest, host)
        by_hand = self.predict(guest, host)
        host = [["id", "income", "ratio", "constant"]] + [
            [row, 1e6 + 1e5 * b, 1e-6 + 1e-7 * c, 7] for row, b, c in host[1:]
        ]
        log = self.vfl("train", self.job(guest, host), ranks=3).stderr
        self.assertIn("coefficient of 0: constant", log)
        self.assertEqual(self.coefficients()[1]["constant"], 0)
        self.assert_close(self.predict(guest, host), by_hand, 1e-4)

    def test_a_blank_at_prediction_gets_the_training_mean(self):
        guest, host = sample()
        self.fit(guest, host)
        mean = sum(row[1] for row in host[1:]) / len(host[1:])
        scores = self.predict("id,a\n1,0.1\n2,0.1\n", f"id,b,c\n1,,0.2\n2,{mean},0.2\n")
        self.assertAlmostEqual(scores["1"], scores["2"], delta=1e-6)
        self.assertIn("filled with the training mean: b (1)", self.log)

    def test_later_columns_are_matched_by_name(self):
        guest, host = sample()
        self.fit(guest, host)
        scores = self.predict(guest, host)
        self.assertEqual(self.predict(guest, [["note", *row[::-1]] for row in host]), scores)
        job = self.job(guest, [row[:2] for row in host])
        self.assertIn('no column "c"', self.vfl("predict", job, ranks=3, status=2).stderr)

    def test_the_later_label_is_the_event(self):
        guest, host = sample()
        clean = self.fit(guest, host)

        def relabel(*names):
            return [guest[0]] + [[row, names[y], a] for row, y, a in guest[1:]]

        for other, event in (1, 2), (-1, 1), ("no", "yes"):
            with self.subTest(event):
                log = self.vfl("fit", self.job(relabel(other, event), host)).stderr
                self.assertIn(f"the event is y = {event}, against {other}", log)
                self.assertEqual(self.coefficients(), clean)
        self.assertEqual(self.fit(relabel("ok", "bad"), host, guest_keys={"event": "bad"}), clean)
        log = self.vfl("train", self.job(relabel(0, 0), host), ranks=3, status=2).stderr
        self.assertIn("only one class", log)

    def test_credit_data_fits_with_its_missing_cells(self):
        job = [ROOT / "configs/credit_data.json", "--set", f"output={self.out}"]
        for rule, words in ("mean", "the training mean"), ("low_rank", "low-rank estimates"):
            with self.subTest(rule):
                log = self.vfl("fit", *job, "--set", f"hosts.0.missing={rule}").stderr
                self.assertIn(f"{words}: Income (381), Assets (47), Debt (18)", log)
                self.assertGreater(self.read("guest", "summary.json")["metrics"]["auc"], 0.82)
        page = (self.out / "host" / "report.html").read_text(encoding="utf-8")
        self.assertIn("base level: Records=no, Job=(missing).", page)
        log = self.vfl("fit", *job, "--set", "hosts.0.missing=refuse", status=2).stderr
        self.assertIn('column "Income" has no value', log)

    def test_ids_and_classes_cannot_become_formulas(self):
        guest, host = sample()
        for row, name in enumerate(["=1+1", "+A1", "-A1", "@SUM(A1)", 'a",=1'], 1):
            guest[row][0] = host[row][0] = name
        for row in guest[1:]:
            row[1] = ["=no", "=yes"][row[1]]
        self.fit(guest, host)
        self.assertEqual(len(self.predict(guest, host)), len(guest) - 1)
        with open(self.out / "guest" / "predictions.csv", newline="") as file:
            cells = [cell for row in csv.reader(file) for cell in row]
        self.assertEqual([cell for cell in cells if cell.startswith(tuple("=+-@"))], [])


class Check(InputTest):
    def test_every_shipped_job_passes(self):
        for name in "breast", "credit_data", "lending_club", "randhie":
            with self.subTest(name):
                done = self.vfl("check", ROOT / "configs" / f"{name}.json")
                self.assertIn("of its ids are the guest's too", done.stdout)

    def test_it_shows_what_was_read_and_writes_nothing(self):
        guest, _ = sample(40)
        rows = [f"{i};{i if i else ''};{'ab'[i % 2]};2024-01-31;{int(i == 7)}\n" for i in range(40)]
        done = self.vfl("check", self.job(guest, "id;n;t;day;flag\n" + "".join(rows)))
        self.assertIn('40 rows; header on line 1; separator ";"', done.stdout)
        self.assertRegex(done.stdout, r"n +number +1 +1 to 39, mean 20\n")
        self.assertRegex(done.stdout, r"t +text +0 +2 levels: a, b\n")
        self.assertRegex(done.stdout, r"day +date +0 +left out\n")
        self.assertFalse(self.out.exists())

    def test_a_party_checks_alone(self):
        job = self.job(*sample())
        (self.folder / "guest.csv").unlink()
        self.assertNotIn("guest.csv", self.vfl("check", job, "--party", "host").stdout)
        done = self.vfl("check", job, status=2)
        self.assertIn("guest.csv: No such file", done.stderr)
        self.assertIn("host.csv", done.stdout)
        self.assertIn("bank", self.vfl("check", job, "--party", "bank", status=2).stderr)

        own = self.write("own.json", json.dumps({"hosts": [{"data": "host.csv"}], "output": "o"}))
        self.assertIn("200 rows", self.vfl("check", own).stdout)
