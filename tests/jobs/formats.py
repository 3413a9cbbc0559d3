"""One made-up loan book, and the ways to save it."""

import bz2
import datetime
import gzip
import io
import lzma
import os
import sys
import zipfile

from tables import TableTest, logistic, np

import openpyxl  # isort: skip (the harness finds these)
import pyarrow as pa

os.environ["VFL_PYTHON"] = sys.executable  # the libraries in build/python are for this one
ROWS = 240


def zipped(files, method=zipfile.ZIP_DEFLATED):
    archive = io.BytesIO()
    with zipfile.ZipFile(archive, "w", method) as writer:
        for name, content in files.items():
            writer.writestr(name, content)
    return archive.getvalue()


PACKINGS = {
    "gzip": gzip.compress,
    "zip": lambda content: zipped({"export/loans": content}),
    "zstd": lambda content: pa.compress(content, "zstd", asbytes=True),
    "xz": lambda content: lzma.compress(content, preset=0),
    "bzip2": lambda content: bz2.compress(content, 1),
}


def workbook(**sheets):
    book = openpyxl.Workbook()
    book.remove(book.active)
    for title, rows in sheets.items():
        sheet = book.create_sheet(title)
        for row in rows:
            sheet.append(row)
    return book


def saved(book):
    file = io.BytesIO()
    book.save(file)
    return file.getvalue()


class FormatTest(TableTest):
    """The host's file stays CSV, so any id that is spelt otherwise fails to match."""

    ids = ["id"]

    def setUp(self):
        super().setUp()
        x, z = self.draw.normal(size=(2, ROWS))
        self.book = {
            "id": [f"{i:06}" for i in range(ROWS)],
            "y": logistic(self.draw, x + z).tolist(),
            "x": [None if i % 17 == 3 else float(v) for i, v in enumerate(x)],
            "amount": [float(f"{v:.3f}") for v in self.draw.uniform(1, 900, ROWS)],
            "owner": (self.draw.random(ROWS) < 0.5).tolist(),
            "town": self.draw.choice(["Zürich", 'a, "b"', "Bern", None], ROWS).tolist(),
            "day": [datetime.date(2024, 1 + i % 6, 1 + i % 5) for i in range(ROWS)],
        }
        self.host = {"id": self.book["id"], "z": z}

    def cells(self):
        return [list(self.book), *map(list, zip(*self.book.values(), strict=True))]

    def fit_clean(self, **guest):
        """Fit the book as CSV, for `assert_as_clean` to compare with."""
        self.use(self.book, self.host, guest={"date": "day"} | guest, model={"l2": 0.01})
        for party in self.job["guest"], *self.job["hosts"]:
            party["id"] = self.ids
        self.job["validation"] = {"after": "2024-05-31"}
        self.run_job("fit")
        self.clean = self.result()
        return (self.folder / "guest.csv").read_bytes()

    def result(self):
        model = self.read("guest", "model.json")
        return self.pooled(), model["preprocessing"]["columns"]

    def give(self, content):
        """A file is known by its bytes, so its name says nothing."""
        self.job["guest"]["data"] = self.write("loans.dat", content)

    def assert_as_clean(self, content, *settings):
        """The model must be the same to the last bit."""
        self.give(content)
        said = self.run_job("fit", *settings)
        self.assertEqual(self.result(), self.clean)
        return said

    def assert_refused(self, content, cause, *settings):
        self.give(content)
        self.assertRegex(self.vfl(*self.words("check", *settings), status=2).stderr, cause)

    def assert_predicts_as_clean(self, content, *settings):
        """With the model that was fitted last."""
        self.give((self.folder / "guest.csv").read_bytes())
        self.run_job("predict")
        expected = self.column("prediction")
        self.give(content)
        self.run_job("predict", *settings)
        np.testing.assert_array_equal(self.column("prediction"), expected)
