"""Parquet, Arrow, xlsx, SAS, Stata and SPSS files give the model that their clean CSV gives."""

import datetime
import os
import re
import shutil
import sys
import zipfile
from decimal import Decimal

from formats import PACKINGS, ROWS, FormatTest, saved, workbook, zipped
from harness import BUILD, VFL
from tables import np

import pandas as pd  # isort: skip (the harness finds these)
import pyarrow as pa
import pyarrow.parquet
import pyreadstat

LIMIT = "limit of 16 MB plus 200 times"


def parquet(columns, **options):
    sink = pa.BufferOutputStream()
    pyarrow.parquet.write_table(pa.table(columns), sink, **options)
    return sink.getvalue().to_pybytes()


def arrow(columns, opener=pa.ipc.new_file):
    table, sink = pa.table(columns), pa.BufferOutputStream()
    with opener(sink, table.schema, options=pa.ipc.IpcWriteOptions(compression="zstd")) as writer:
        writer.write_table(table, max_chunksize=100)
    return sink.getvalue().to_pybytes()


class Arrow(FormatTest):
    def test_each_container_gives_the_csvs_model(self):
        self.fit_clean()
        self.assert_as_clean(arrow(self.book, pa.ipc.new_stream))
        self.assert_as_clean(PACKINGS["zip"](parquet(self.book, row_group_size=70)))
        # These keys describe the job's other files, which are text.
        keys = ["separator=;", "decimal=,", "header_line=3", "charset=latin1", "quotes=none"]
        self.assert_as_clean(parquet(self.book), *(f"guest.{key}" for key in keys))
        self.assert_predicts_as_clean(parquet(self.book))

    def test_parties_train_on_typed_training_and_validation_files(self):
        self.use(self.book, self.host, guest={"exclude": ["day"]}, model={"l2": 0.01})
        guest, host = self.job["guest"], self.job["hosts"][0]
        later = {"id": [f"v{i}" for i in range(ROWS)]}
        guest["validation"] = self.table("later_guest.csv", self.book | later)
        host["validation"] = self.table("later_host.csv", self.host | later)
        self.run_job("fit")
        expected = self.pooled()
        guest["data"] = self.write("guest.parquet", parquet(self.book))
        guest["validation"] = self.write("later.parquet", parquet(self.book | later))
        host["data"] = self.write("host.arrow", arrow(self.host))
        host["validation"] = self.write("host.xz", PACKINGS["xz"](parquet(self.host | later)))
        self.vfl(*self.words("train"), ranks=3)
        self.assert_near(self.pooled(), expected)

    def test_a_host_matches_on_a_typed_key_in_a_zip_of_several_files(self):
        cards = np.arange(ROWS) + 10.0**14
        keys = {"match": [{"column": "card", "kind": "code"}]}
        self.book["card"] = self.host["card"] = cards.astype("int64")
        self.use(self.book, self.host, guest=keys | {"exclude": ["day"]}, host=keys)
        self.run_job("fit")
        expected = self.pooled()
        files = {"notes.csv": "column,meaning\nid,person\n"}
        for scale, status in (1, 0), (100, 2):
            packed = zipped(files | {"rows": parquet(self.host | {"card": cards * scale})})
            self.job["hosts"][0]["data"] = self.write("host.zip", packed)
            said = self.run_job("train", status=status)
            self.assert_near(self.pooled(), expected)
        self.assertIn("could join another person", said)

    def test_each_type_means_what_its_csv_would(self):
        zone = self.draw.choice([10, 20, 30], ROWS)
        rate = self.draw.normal(size=ROWS).astype("float32")
        self.book |= {"zone": zone, "rate": rate, "wait": np.arange(ROWS) % 7 * 1.5}
        self.book["id"] = self.host["id"] = [2**63 + i for i in range(ROWS)]
        self.fit_clean(categorical=["zone"])
        del self.job["guest"]["categorical"]
        late = [datetime.datetime.combine(day, datetime.time(0, 30)) for day in self.book["day"]]
        typed = self.book | {
            "id": pa.array(map(Decimal, self.book["id"]), pa.decimal128(38, 10)),
            "y": pa.array(self.book["y"], pa.int8()).dictionary_encode(),
            "amount": pa.array(
                [Decimal(str(v)) for v in self.book["amount"]], pa.decimal128(20, 8)
            ),
            "town": pa.array(self.book["town"], pa.string_view()),
            "day": pa.array(pd.DatetimeIndex(late).tz_localize("Asia/Tokyo")),
            "zone": pa.array(zone).dictionary_encode(),
            "wait": pa.array(pd.to_timedelta(self.book["wait"], "s")),
        }
        self.assert_as_clean(arrow(typed))
        frame = pd.DataFrame(self.book).astype({"zone": "category"}).set_index("id")
        self.assert_as_clean(frame.to_parquet())

    def test_ids_keep_their_digits_or_are_refused(self):
        self.book["id"] = self.host["id"] = range(10**14, 10**14 + ROWS)
        self.fit_clean()
        ids = np.array(self.book["id"], float)
        self.assert_as_clean(parquet(self.book | {"id": ids}))
        self.assert_as_clean(parquet(self.book | {"id": [b"%d" % i for i in self.book["id"]]}))
        frame = pd.DataFrame(self.book).drop(columns="id")
        self.assert_as_clean(frame.set_axis(pd.RangeIndex(self.book["id"], name="id")).to_parquet())
        self.assert_refused(parquet(self.book | {"id": ids * 100}), "64-bit floats.*another person")
        self.assert_refused(parquet(self.book | {"id": ids.astype("float32")}), "32-bit floats")
        self.assert_refused(frame.to_parquet(), 'no id column "id".*It has: y, x, amount')

    def test_a_large_file_whose_last_row_changes_a_kind_is_read_again(self):
        rows = 2500
        columns = {"id": range(rows), "y": np.arange(rows) % 2, "note": ["n" * 4000] * rows}
        self.use({"y": [0, 1]}, guest={"exclude": ["note"]})
        self.give(parquet(columns | {"kind": [None] * (rows - 2) + ["a", "b"]}))
        self.assertRegex(self.run_job("check"), r"(?s)2500 rows; a Parquet file.*kind +text +2498")

    def test_damaged_and_inflating_files_are_refused(self):
        self.fit_clean()
        self.assert_refused(parquet(self.book)[:-9], "Parquet file that cannot be read")
        stream = arrow(self.book, pa.ipc.new_stream)
        self.assert_refused(stream[: len(stream) - 200], "Arrow stream that cannot be read")
        self.use({"y": [0, 1]}, guest={"exclude": ["note"]})
        note = pa.DictionaryArray.from_arrays(np.zeros(6000, "int8"), [" " * 5000])
        self.assert_refused(parquet({"id": ["a"] * 6000, "y": [0] * 6000, "note": note}), LIMIT)


class Statistical(FormatTest):
    def setUp(self):
        super().setUp()
        self.book["owner"] = [int(owns) for owns in self.book["owner"]]  # they have no booleans

    def written(self, kind, columns, **options):
        path = self.folder / "written"
        getattr(pyreadstat, f"write_{kind}")(pd.DataFrame(columns), path, **options)
        return path.read_bytes()

    def test_each_format_gives_the_csvs_model(self):
        self.fit_clean()
        for kind in "sas7bdat", "xport", "dta", "sav":
            with self.subTest(kind):
                content = self.written(kind, self.book)
                self.assert_as_clean(PACKINGS["gzip"](content))
                self.assert_refused(content[: len(content) * 2 // 3 + 1], "damaged or cut short")

    def test_special_missing_values_are_missing_and_formats_keep_zeros(self):
        self.fit_clean()
        numbered = self.book | {"id": range(ROWS)}
        for kind, tag, zeros in ("sas7bdat", "A", "Z6."), ("dta", "z", "%06.0f"):
            x = pd.Series([tag if v is None else v for v in self.book["x"]], dtype=object)
            options = {"missing_user_values": {"x": [tag]}, "variable_format": {"id": zeros}}
            with self.subTest(kind):
                self.assert_as_clean(self.written(kind, numbered | {"x": x}, **options))

    def test_dates_in_any_display_format_are_dates(self):
        """Here they are part of the id, so each must be spelt as the host's CSV has it."""
        months = [day.replace(day=1) for day in self.book["day"]]
        self.book["day"] = self.host["day"] = months
        self.ids = ["id", "day"]
        self.fit_clean()
        for kind, display, counts in (
            ("sas7bdat", "YYMMN6.", [(day - datetime.date(1960, 1, 1)).days for day in months]),
            ("dta", "%tmMon_CCYY", [(day.year - 1960) * 12 + day.month - 1 for day in months]),
        ):
            columns = self.book | {"day": counts}
            self.assert_as_clean(self.written(kind, columns, variable_format={"day": display}))

    def test_labels_replace_the_codes_of_categories_only(self):
        codes = self.draw.choice([1, 2, 3, 9], ROWS)
        homes = {1: "rents", 2: "owns", 3: "other"}
        self.book |= {"home": [homes.get(code, 9) for code in codes], "age": codes + 30}
        self.fit_clean(missing_values=["9"])
        labels = {"home": homes | {9: "refused"}, "age": {39: "or more"}, "y": {0: "ok", 1: "bad"}}
        content = self.written("dta", self.book | {"home": codes}, variable_value_labels=labels)
        self.assertIn('only some values have labels in "age"', self.assert_as_clean(content))
        self.assert_predicts_as_clean(content)

        # A later file's new code does not change how the others are read.
        codes[0] = 4
        self.give(self.written("dta", self.book | {"home": codes}, variable_value_labels=labels))
        before = self.column("prediction")
        self.run_job("predict")
        np.testing.assert_array_equal(self.column("prediction")[1:], before[1:])

    def test_statas_short_floats(self):
        self.book["amount"] = np.array(self.book["amount"], "float32")
        self.book["id"] = self.host["id"] = range(ROWS)
        self.fit_clean()
        frame = pd.DataFrame(self.book).astype({"day": "datetime64[ns]"})
        path = self.folder / "old.dta"
        frame.to_stata(path, write_index=False, convert_dates={"day": "td"}, version=114)
        self.assert_as_clean(path.read_bytes())
        frame["id"] = (frame["id"] * 2 + 2**24).astype("float32")
        frame.to_stata(path, write_index=False)
        self.assert_refused(path.read_bytes(), "another person")


class Workbooks(FormatTest):
    def setUp(self):
        super().setUp()
        self.book["x"] = [v and float(f"{v:.15g}") for v in self.book["x"]]  # as Excel keeps them
        self.fit_clean()

    def test_titles_margins_gaps_and_remarks_are_skipped(self):
        rows = [[None, *row] for row in self.cells()]
        rows[100:100] = [[], [None, " "]]
        book = workbook(Loans=[["Loan book,\nby id"], [], *rows, [], [None, "Source: the ledger"]])
        for cell in book["Loans"]["B"]:
            if str(cell.value).isdigit():
                cell.value, cell.number_format = int(cell.value), "000000"
        book["Loans"]["D400"].number_format = "0.00"  # an empty cell that is stored
        self.assertIn("header is in row 3", self.assert_as_clean(saved(book)))
        self.assert_predicts_as_clean(saved(book))
        book["Loans"]["D50"] = "much"
        self.assert_refused(saved(book), 'line 50: column "x" holds numbers')

    def test_one_sheet_must_fit(self):
        rows, notes = self.cells(), [["column", "meaning"], ["id", "the customer"]]
        said = self.assert_as_clean(saved(workbook(Notes=notes, Loans=rows)))
        self.assertIn('the sheet "Loans" is read, and not "Notes"', said)
        self.assert_predicts_as_clean(saved(workbook(Notes=notes, Loans=rows)))
        two = saved(workbook(Old=rows[:50], New=rows))
        self.assert_refused(two, 'several sheets .* "Old", "New". Set "sheet"')
        self.assert_as_clean(two, "guest.sheet=new")
        self.assert_refused(two, 'its sheets are "Old", "New"', "guest.sheet=Next")
        self.assert_refused(saved(workbook(A=[["key", "y"]])), 'no header names the id .* "A"')

    def test_what_would_be_misread_is_refused(self):
        for place, value, cause in (
            ("A9", 4111111111111110, "ids as numbers.*another person"),
            ("C9", "=D9*2", "formula in C9 has no saved value"),
            ("D9", "1,234", 'Set "decimal"'),
            ("J9", 5, "J9 has a value"),
        ):
            book = workbook(Loans=self.cells())
            book["Loans"][place] = value
            self.assert_refused(saved(book), cause)

    def changed(self, change):
        with zipfile.ZipFile(self.write("whole", saved(workbook(Loans=self.cells())))) as whole:
            parts = {name: whole.read(name) for name in whole.namelist()}
        sheet = "xl/worksheets/sheet1.xml"
        return zipped(parts | {sheet: change(parts[sheet])})

    def test_a_sheets_declared_size_is_not_trusted(self):
        self.assert_as_clean(self.changed(lambda xml: xml.replace(b"A1:G241", b"A1:B9")))
        self.assert_refused(self.changed(lambda xml: xml + b" " * 40_000_000), LIMIT)
        self.assert_refused(self.changed(lambda xml: xml[:-900]), "damaged or cut short")


class Missing(FormatTest):
    def test_a_missing_library_is_named_with_the_command_that_adds_it(self):
        self.fit_clean()
        program = shutil.copy(VFL, self.folder)  # away from the tests' libraries
        os.symlink(BUILD / "tools", self.folder / "tools")
        self.run_command([sys.executable, "-m", "venv", "--without-pip", "bare"])
        bare = {"VFL_PYTHON": str(self.folder / "bare/bin/python"), "PYTHONPATH": ""}
        command = [program, *self.words("check", "guest.data=loans.dat")]
        for content, kind, library in (
            (parquet(self.book), "a Parquet file", "pyarrow"),
            (b"<stata_dta>", "a Stata file", "pyreadstat"),
            (saved(workbook(Loans=self.cells())), "an Excel workbook", "openpyxl"),
        ):
            self.give(content)
            said = self.run_command(command, 2, **bare).stderr
            remedy = re.escape(f"{bare['VFL_PYTHON']} -m pip install {library}")
            self.assertRegex(said, f"is {kind}.* Add it with: {remedy}\n")
        said = self.run_command(command, 2, VFL_PYTHON="python0").stderr
        self.assertIn("apt-get install python3", said)
