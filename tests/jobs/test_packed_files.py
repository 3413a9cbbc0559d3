"""A packed file reads as the plain one does, or is refused: no row is lost on the way."""

import os
import subprocess
import zipfile

from formats import PACKINGS, FormatTest, saved, workbook, zipped
from harness import VFL

STREAMS = {name: pack for name, pack in PACKINGS.items() if name != "zip"}


class Packed(FormatTest):
    def test_every_packing_gives_the_plain_files_model(self):
        plain = self.fit_clean()
        for name, pack in PACKINGS.items():
            with self.subTest(name):
                self.assert_as_clean(pack(plain))
                self.assert_as_clean(pack(plain.decode().encode("utf-16")))
        for name, pack in STREAMS.items():
            with self.subTest(name, streams=2):  # as parallel packers write them
                self.assert_as_clean(pack(plain[:5000]) + pack(plain[5000:]))
        self.assert_predicts_as_clean(PACKINGS["zstd"](plain))

    def test_damage_is_refused(self):
        plain = self.fit_clean()
        for name, pack in PACKINGS.items():
            whole = pack(plain)
            with self.subTest(name):
                self.assert_refused(whole[: len(whole) // 2], "damaged or cut short")
                self.assert_refused(pack(b""), "empty")
                self.assert_refused(pack(zipped({"a.csv": plain})), "packed twice")
        for name, pack in STREAMS.items():
            with self.subTest(name):
                self.assert_refused(pack(plain)[:-2], "damaged or cut short")
                self.assert_refused(pack(plain) + b"999,1,2,3,True,Bern,\n", "damaged|follows")
                cut = pack(plain[:5000]) + pack(plain[5000:])[:9]
                self.assert_refused(cut, "damaged|follows")
        stored = zipped({"loans.csv": plain}, zipfile.ZIP_STORED)
        self.assert_refused(stored.replace(b"Bern", b"Genf", 1), "damaged.*CRC")
        locked = bytearray(stored)
        locked[6] |= 1
        locked[stored.index(b"PK\1\2") + 8] |= 1
        self.assert_refused(bytes(locked), "has a password")

    def test_no_packing_can_fill_the_memory(self):
        self.fit_clean()
        start = b"id,y,day,x\n1,0,2024-01-01,"
        for name, pack in STREAMS.items():
            with self.subTest(name):
                bomb = pack(start) + pack((b" " * 4000 + b"\n") * 250) * 100
                self.assert_refused(bomb, "limit of 16 MB plus 200 times")
        for content in start, b"PAR1\x15":
            bomb = zipped({"loans": content + (b" " * 4000 + b"\n") * 10000})
            self.assert_refused(bomb, "limit of 16 MB plus 200 times")

    def test_one_file_of_a_zip_must_fit(self):
        plain = self.fit_clean()
        extras = {
            "__MACOSX/._prêts.csv": plain,
            "README.txt": "The id is the customer's number.\n",
            "dictionary.csv": "column,meaning\nid,customer\n",
            "logo.png": b"\x89PNG\r\n\x1a\n\0\0",
            "folder/": "",
        }
        said = self.assert_as_clean(zipped(extras | {"prêts.csv": plain}))
        self.assertRegex(said, "only prêts.csv has .* skipped: README.txt, dictionary.csv, logo")
        self.assert_predicts_as_clean(zipped(extras | {"prêts.csv": plain}))
        self.assert_refused(zipped(extras), "no table with the job's columns .id, y.*README.txt")
        self.assert_refused(
            zipped({"a.csv": plain, "b.csv": plain}), "several tables.*a.csv, b.csv"
        )
        self.assert_refused(zipped({"a.csv": plain, "b": b"PAR1\x15"}), "loans.dat/b is a Parquet")
        self.assert_refused(zipped({"a.csv": plain + b"1,2\n"}), "loans.dat/a.csv, line 242")
        self.assert_refused(zipped({"folder/": ""}), "no files")
        self.assert_refused(zipped({f"{k}.csv": "" for k in range(101)}), "more than 100 files")

        # A workbook is a zip archive too, and the names of its parts show in one that stores it.
        book = saved(workbook(notes=[["id is the customer's number"]]))
        self.assert_as_clean(zipped({"notes.xlsx": book, "a.csv": plain}, zipfile.ZIP_STORED))

    def test_without_libarchive_the_program_starts_and_says_what_to_install(self):
        plain = self.fit_clean()
        self.assertNotIn("libarchive", subprocess.check_output(["ldd", VFL], text=True))
        self.write("libarchive.so.13", "a file that is found first, and does not load")
        path = os.pathsep.join([str(self.folder), os.environ.get("LD_LIBRARY_PATH", "")])
        for name, pack in PACKINGS.items():
            self.give(pack(plain))
            status = 0 if name == "gzip" else 2
            done = self.run_command([VFL, *self.words("check")], status, LD_LIBRARY_PATH=path)
            if status:
                self.assertRegex(done.stderr, f"is an? {name} .* apt-get install libarchive13")
