"""Files as users save them read as clean ones do, and a model reads later files as its own."""

import datetime
import gzip
import shutil
import unicodedata

from harness import ROOT
from tables import TableTest, logistic, np

RELEASED = ROOT / "tests/released"


def grouped(value, mark, point="."):
    return f"{value:,.2f}".translate(str.maketrans({",": mark, ".": point}))


def indian(value):
    whole, cents = f"{abs(value):.2f}".split(".")
    pairs = [whole[max(at - 2, 0) : at] for at in range(len(whole) - 3, 0, -2)]
    return "-" * int(value < 0) + ",".join([*pairs[::-1], whole[-3:]]) + "." + cents


NUMBERS = [
    "{:.2f}".format,
    lambda v: f"{round(v * 100)}%",
    lambda v: "-" * int(v < 0) + f"${grouped(abs(v), ',')}",
    lambda v: f"{grouped(v, '.', ',')} €",
    lambda v: f"({grouped(-v, ',')})" if v < 0 else grouped(v, ","),
    lambda v: grouped(v, "’"),
    lambda v: grouped(v, "\u00a0", ","),
    indian,
]
BLANKS = ["", "NA", "\\N", "<NA>", "None", ".", "-", "#NV", "NULL", "nan", "#N/A"]
CHARSETS = [("utf-8", None), ("utf-8-sig", None), ("utf-16", None), ("cp1252", "windows-1252")]


class Spellings(TableTest):
    def test_any_table_in_any_spelling_reads_back_the_same(self):
        for seed in range(60):
            draw = np.random.default_rng(seed)
            x = (draw.normal(size=60) * 10 ** draw.uniform(2, 7)).round(2)
            x[draw.integers(1, 60, 4)] = np.nan
            kinds = draw.choice(["Zürich", "a, b", 'say "x"', "two\nlines", "x;y"], 60)
            y = np.arange(60) % 2
            self.use({"y": y, "x": x, "kind": kinds})
            self.run_job("fit")
            expected = self.pooled()

            def pick(choices, draw=draw):
                return choices[draw.integers(len(choices))]

            number, blank, separator, end = map(pick, (NUMBERS, BLANKS, ",;\t|", ["\n", "\r\n"]))
            charset, key = pick(CHARSETS)
            if key is None:
                kinds = [
                    unicodedata.normalize(pick(["NFC", "NFD"]), k) + pick(["", "\u200b"])
                    for k in kinds
                ]
            rows = [["id", "Y", "x", "kind"]]
            rows += [
                [i, y[i], blank if np.isnan(v) else number(v), kinds[i]] for i, v in enumerate(x)
            ]
            lines = [
                separator.join('"' + str(c).replace('"', '""') + '"' for c in row) for row in rows
            ]
            lines.insert(30, pick(["", lines[0]]))
            text = (
                pick(["", "Loan book" + end])
                + end.join(lines)
                + pick(["", end, end + "\x1a", end * 2 + "(60 rows affected)" + end])
            )
            self.write("guest.csv", pick([bytes, gzip.compress])(text.encode(charset)))
            with self.subTest(seed=seed):
                self.run_job("fit", *([f"guest.charset={key}"] if key else []))
                self.assert_near(self.pooled(), expected, 1e-9)

    def test_what_would_lose_or_misread_rows_is_refused(self):
        self.use({"y": [0, 1]})
        rows = [f"{i},{i % 2},{i}.5,n{i % 3}" for i in range(40)]
        whole = "\n".join(["id,y,x,note", *rows, ""])
        stray = whole.replace("\n5,1,5.5,", '\n5,1,5.5,"').replace("\n31,", '"\n31,')
        for content, cause in (
            (stray, "line 7: a quote .* line 32"),
            (gzip.compress(whole.encode()) + b"40,0,1.5,n1\n", "gzip"),
            (whole + "Summe,20,800,\n", "line 42: this is a row of totals"),
            (whole.encode() + b"40,0,1,\xf4\x90\x80\x80\n", "not UTF-8"),
            (whole.encode() + b"40,0,1,Z\xfcrich\n", "charset"),
            ('id,y,x,list\n1,0,"2,236","1,2"\n2,1,"4,100","3,4,5"\n', 'Set "decimal"'),
            (whole.replace("\n3,1,3.5", "\n3,1,3.5%"), 'column "x"'),
            (whole + "40,0,1," + "a" * 5000, "limit|4096"),
            ("id,y," + ",".join(f"c{k}" for k in range(50001)) + "\n", "50000"),
        ):
            self.write("guest.csv", content)
            for command in ("check", "fit"):
                self.assertRegex(self.run_job(command, status=2), cause)

    def test_a_small_gzip_file_cannot_fill_the_memory(self):
        self.use({"y": [0, 1]})
        rows = b"".join(b"%d,%d,%s\n" % (i, i % 2, b" " * 4000) for i in range(10000))
        self.write("guest.csv", gzip.compress(b"id,y,x\n" + rows))
        self.assertIn("limit of 16 MB plus 200 times", self.run_job("check", status=2))

    def test_months_do_not_make_decimals_of_thousands(self):
        amounts = self.draw.integers(1000, 9999, 100)
        rows = [f"{i};{i % 2};{i % 12 + 1:02}.2023;{v / 1000:.3f}" for i, v in enumerate(amounts)]
        self.use({"y": [0, 1]})
        self.write("guest.csv", "\n".join(["id;y;period;amount", *rows]))
        self.assertIn('Set "decimal"', self.run_job("fit", status=2))
        self.assertIn("left out: period", self.run_job("fit", "guest.decimal=,"))
        (column,) = self.read("guest", "model.json")["preprocessing"]["columns"]
        self.assert_near(column["mean"], amounts.mean(), 1e-12)

    def test_each_date_format_holds_out_the_later_rows(self):
        after, day = datetime.date(2024, 8, 31), datetime.timedelta(days=1)
        days = [after + int(k) * day for k in self.draw.integers(-500, 120, 400)]
        a = self.draw.normal(size=400)
        columns = {"y": logistic(self.draw, a), "a": a}
        self.use(columns | {"day": days}, guest={"date": "day"}, validation={"after": str(after)})
        self.run_job("fit")
        expected = self.summary["validation_metrics"]
        self.assertEqual(expected["rows"], sum(d > after for d in days))
        for name, write in (
            ("%y/%m/%d", "{:%y/%m/%d}".format),
            ("%d%m%Y", "{:%d%m%Y}".format),
            ("excel", lambda d: (d - datetime.date(1899, 12, 30)).days),
            ("epoch", lambda d: (d - datetime.date(1970, 1, 1)).days * 86400 + 86399),
        ):
            with self.subTest(name):
                self.table("guest.csv", columns | {"day": [write(d) for d in days]})
                self.assertIn("guest.date_format", self.run_job("fit", status=2))
                self.run_job("fit", f"guest.date_format={name}")
                self.assertEqual(self.summary["validation_metrics"], expected)

    def test_codes_are_categories_and_r_s_row_names_are_skipped(self):
        codes = ["4010-01", "10.1.2", "2:1"]
        rows = [f'"{i + 1}",{i},{i % 2},"{codes[i % 3]}"' for i in range(30)]
        self.use({"y": [0, 1]})
        self.write("guest.csv", "\n".join(['"id","y","code"', *rows]))
        self.run_job("fit")
        self.assertEqual(set(self.pooled()), {"intercept", "code=2:1", "code=4010-01"})


class LaterFiles(TableTest):
    def setUp(self):
        super().setUp()
        self.a, self.c = self.draw.normal(size=(2, 300))
        self.kind = self.draw.choice(["4", "5", "True", "Zürich", "NA", ""], 300)
        self.guest = {"y": logistic(self.draw, self.a + self.c), "a": self.a, "w": [1] * 300}
        self.host = {"pay": [grouped(8000 + 900 * c, ".", ",") for c in self.c], "kind": self.kind}
        self.use(
            self.guest,
            self.host,
            guest={"weight": "w"},
            host={"not_missing": ["NA"], "categorical": ["kind"]},
        )
        self.run_job("fit")
        self.job["hosts"][0].pop("not_missing")

    def predict(self, *settings, status=0, **columns):
        self.table("host0.csv", self.host | columns)
        said = self.run_job("predict", *settings, status=status)
        return said if status else self.column("prediction")

    def test_the_model_remembers_how_its_file_was_written(self):
        self.assertIn("kind=NA", self.pooled())
        whole = np.round(8000 + 900 * self.c)
        expected = self.predict(pay=[f"{v:.0f}" for v in whole])
        respelt = {"4": "4.0", "True": "TRUE", "Zürich": "Zu\u0308rich"}
        self.table("guest.csv", self.guest | {"w": ["", 0] * 150})
        found = self.predict(
            pay=[f"{v / 1000:.3f}" for v in whole], kind=[respelt.get(k, k) for k in self.kind]
        )
        self.assertEqual(list(found), list(expected))

    def test_a_blank_recoded_or_rescaled_column_stops_the_scoring(self):
        for columns, cause in (
            ({"pay": [""] * 300}, 'column "pay" is blank'),
            (
                {"kind": [f"k{k}" for k in self.kind]},
                'column "kind" has a level that training never',
            ),
            ({"pay": np.round(8e5 + 9e4 * self.c).astype(int)}, 'column "pay" are about 100 times'),
        ):
            self.assertIn(cause, self.predict(status=2, **columns))
            self.predict(f"hosts.0.allow_unknown={next(iter(columns))}", **columns)

    def test_drift_goes_by_column_to_its_owner_and_in_sum_to_the_guest(self):
        self.predict(pay=np.round(9000 + 900 * self.c).astype(int))
        pay, kind = self.column("stability_index", "drift.csv", "host")
        self.assertGreater(pay, 0.5)
        self.assertEqual(kind, 0)
        self.assert_near(
            self.read("guest", "prediction_record.json")["stability_index"],
            {"guest": 0, "host": pay},
            1e-3,
        )

    def test_shifted_sparse_indices_and_a_host_of_ids_alone_are_refused(self):
        def sparse(first):
            lines = [
                f"{i} {first}:{a:.3f} {first + 1}:{c:.3f}"
                for i, (a, c) in enumerate(zip(self.a, self.c, strict=True))
            ]
            self.write("host0.csv", "\n".join(lines))

        del self.job["hosts"][0]["categorical"]
        sparse(1)
        self.run_job("fit")
        sparse(0)
        self.assertIn("start at 0", self.run_job("predict", status=2))
        self.table("host0.csv", {"id": range(300)})
        self.assertIn("no column to learn from", self.run_job("train", status=2))


class Released(TableTest):
    """Files that the first release wrote: tests/released/README.md."""

    def setUp(self):
        super().setUp()
        shutil.copytree(RELEASED, self.folder, dirs_exist_ok=True)

    def test_its_models_score_as_they_did(self):
        for name in ("binary", "classes"):
            self.out = self.folder / name
            expected = self.rows("guest", "predictions.csv")
            self.vfl("predict", f"{name}.json")
            for ours, theirs in zip(self.rows("guest", "predictions.csv"), expected, strict=True):
                self.assertEqual(ours.keys(), theirs.keys())
                for key, cell in theirs.items():
                    if ours[key] != cell:
                        self.assert_near(float(ours[key]), float(cell), 1e-12)

    def test_its_checkpoints_are_warm_starts(self):
        for name in ("stopped", "stopped_adam"):
            self.out = self.folder / name
            words = ["train", f"{name}.json"]
            self.assertRegex(self.vfl(*words, "--resume").stderr, "resuming after pass [1-9]")
            resumed, losses = self.pooled(), self.summary["loss"]
            self.vfl(*words)
            self.assertLess(losses[0], self.summary["loss"][2])
            if "adam" in name:  # which then takes all its passes again
                self.assertLess(losses[-1], self.summary["loss"][-1])
            else:
                self.assert_near(resumed, self.pooled())
