"""The Python package: frames in, frames out."""

import contextlib
import io
import os
import shutil
import signal
import subprocess
import sys
import time
import warnings
from concurrent.futures import ThreadPoolExecutor

from harness import BUILD, PACKAGES, PROXY, ROOT, VFL
from parties import PartyTest
from tables import TableTest, logistic, np

os.environ["VFL_PROGRAM"] = str(VFL)
sys.path.insert(0, str(ROOT / "fl/python"))

import pandas as pd  # noqa: E402
import polars as pl  # noqa: E402
import pyarrow as pa  # noqa: E402
import vfl  # noqa: E402

QUICK = {"crypto": {"key_bits": 1024}, "device": "cpu", "quiet": True}
ROWS = 1200


class Frames(PartyTest, TableTest):
    def setUp(self):
        super().setUp()
        ids = [f"{i:05}" for i in range(ROWS)]
        a, b = self.draw.normal(size=(2, ROWS))
        zone = pd.Categorical(self.draw.choice([1, 2, 3], ROWS))
        self.guest = pd.DataFrame({"id": ids, "y": logistic(self.draw, a + b) == 1, "a": a})
        self.host = pd.DataFrame({"b": np.where(a > 2, np.nan, b), "zone": zone}, index=ids)
        self.host.index.name = "id"

    def test_a_frame_means_what_its_file_would(self):
        with contextlib.redirect_stderr(io.StringIO()) as shown:
            run = vfl.train(
                self.guest, [self.host], label="y", model={"l2": 0.001}, **QUICK | {"quiet": False}
            )
        self.assertIn("pass 1", shown.getvalue())
        self.assertTrue(run.summary["converged"])
        self.guest.to_csv(self.folder / "g.csv", index=False)
        self.host.to_csv(self.folder / "h.csv")
        host = {"data": self.folder / "h.csv", "categorical": ["zone"]}
        filed = vfl.fit(
            self.folder / "g.csv", [host], model={"l2": 0.001}, output=self.out, quiet=True
        )
        self.assert_near(run.model("host")["coefficients"], filed.model("host")["coefficients"])
        self.assertIn("zone=2", run.model("host")["coefficients"])

        scored = run.predict(guest=self.guest, hosts=[self.host[::-1]], quiet=True)
        self.assertEqual(list(scored["id"]), list(self.guest["id"]))
        again = vfl.load(self.out).predict(self.guest, [self.host], quiet=True)
        self.assert_near(scored["prediction"], again["prediction"], 0.02)
        self.assertEqual(list(run.drift["host"]["column"]), ["b", "zone"])
        self.assertRegex(run._repr_html_(), "^<iframe sandbox .*&lt;")
        cell = repr(float(self.guest["a"][7])).encode()
        self.assertFalse(
            [p for p in run.output.rglob("*") if p.is_file() and cell in p.read_bytes()]
        )

    def test_the_guest_alone_fits_and_predicts(self):
        scored = vfl.fit(self.guest, quiet=True).predict(self.guest, quiet=True)
        self.assert_near(scored["prediction"].mean(), self.guest["y"].mean(), 1e-6)

    def test_exceptions_carry_the_programs_messages(self):
        with self.assertRaisesRegex(vfl.InputError, 'frame of the guest has no column "default"'):
            vfl.train(self.guest, [self.host], label="default", **QUICK)
        with self.assertRaisesRegex(vfl.InputError, "modle"):
            vfl.train(self.guest, [self.host], modle={}, **QUICK)
        with self.assertRaisesRegex(vfl.NotConverged, "max_passes") as caught:
            vfl.train(self.guest, [self.host], train={"max_passes": 1}, **QUICK)
        self.assertEqual(caught.exception.run.summary["passes"], 1)

    def fit(self, guest, host, **keys):
        return vfl.fit(guest, [host], output=self.out, quiet=True, model={"l2": 0.001}, **keys)

    def test_a_key_that_blanks_have_made_a_float_still_matches(self):
        numbers = np.arange(len(self.guest))
        keys = {"match": [{"column": "account"}]}
        guest = self.guest.assign(account=np.where(numbers % 4 == 0, np.nan, numbers))
        host = pd.DataFrame({"id": numbers, "account": numbers, "b": numbers % 3})
        run = self.fit({"data": guest} | keys, {"data": host} | keys)
        self.assertEqual(run.summary["rows"], guest["account"].count())

    def test_float_ids_join_as_integers_or_are_refused_if_rounded(self):
        expected = self.fit(self.guest, self.host).model("host")["coefficients"]
        kinds = [("float64", 53), ("float32", 24), ("Float64", 53), ("Float32", 24)]
        kinds += [("object", 53), ("category", 53), ("Sparse[float32]", 24)]
        for dtype, bits in kinds:
            with self.subTest(dtype):
                ids = pd.Series(range(2**bits - ROWS, 2**bits))
                floats = ids.astype(float).astype(dtype)
                guest = self.guest.assign(id=floats).rename(columns={"id": "ID"})
                host = self.host.reset_index().assign(id=ids)
                run = self.fit(guest, host)
                self.assert_near(run.model("host")["coefficients"], expected, 1e-6)

                rounded = (ids + 1).astype(float).astype(dtype)
                for bad in guest.assign(ID=rounded), self.guest.assign(id=rounded).set_index("id"):
                    with self.assertRaisesRegex(vfl.InputError, rf"the guest: .* 2\^{bits} on"):
                        self.fit(bad, host)
                with self.assertRaisesRegex(vfl.InputError, "line 7: the row has no id"):
                    self.fit(guest.assign(ID=floats.where(ids.index != 5)), host)
        grouped = {"data": self.guest.assign(firm=2.0**60), "group": "firm"}
        with self.assertRaisesRegex(vfl.InputError, 'column "firm" holds ids as float64'):
            self.fit(grouped, self.host)

    def test_any_text_in_a_cell_is_a_level(self):
        levels = ["a", "b\rc", "d\ne", "f\r\ng", 'h,"i"']
        host = self.host.assign(note=self.draw.choice(levels, ROWS))
        run = self.fit(self.guest.astype({"y": "category"}), host)
        found = [name for name in run.model("host")["coefficients"] if name.startswith("note")]
        self.assertEqual(found, [f"note={level}" for level in levels[1:]])

    def test_what_cannot_be_passed_on_is_an_input_error(self):
        guest = self.guest
        undecoded = pd.Series(["Z\udcfcrich"] * ROWS, dtype=object)
        for bad, cause in (
            ({"data": guest, "bins": {"a": [0, np.inf]}}, r"guest.bins.a\[1\] is inf.*Leave"),
            ({"data": guest, "bins": {"a": np.array([-np.inf, 0])}}, r"bins.a\[0\] is -inf"),
            ({"data": guest, "winsorise": np.float32("nan")}, "guest.winsorise is nan"),
            ({"data": guest, "exclude": print}, "guest.exclude is a builtin_function"),
            (guest["a"], "the data of the guest is a pandas.*Series"),
            (guest[["id", "y", "a", "id"]], 'two columns are called "id"'),
            (pd.concat({"top": guest}, axis=1), "several levels of column names"),
            (guest.assign(town=undecoded), "frame of the guest has text that was not decoded"),
            (guest.assign(town="a\0b"), "frame of the guest"),
        ):
            with self.subTest(cause), self.assertRaisesRegex(vfl.InputError, cause):
                self.fit(bad, self.host)
        with self.assertRaisesRegex(vfl.InputError, "model.l1 is inf"):
            self.fit(guest, self.host, **{"model.l1": np.inf})

    def test_outputs_name_a_frame_by_its_party(self):
        host = {"data": self.host, "name": "bureau"}
        run = vfl.train(self.guest, [host], output=self.out, **QUICK)
        for party in "guest", "bureau":
            name = self.read(party, "record.json")["data"]["file"]
            self.assertRegex(name, f"^the data frame of .*{party}$")
            self.assertNotIn("/dev/fd", run.report(party))
        self.assertNotIn("/dev/fd", str(run.summary))

    def test_results_are_read_exactly_and_without_warnings(self):
        guest = self.guest.assign(id=pd.array(range(2**62, 2**62 + ROWS), dtype="Int64"))
        host = self.host.reset_index().assign(id=guest["id"])
        with warnings.catch_warnings():
            warnings.simplefilter("error")
            run = self.fit({"data": guest, "bins": 4}, host)
            scored = run.predict(guest, [host], quiet=True, predictions=self.out)
            self.assertEqual(set(run.bins()["column"]), {"a"})
        self.assertEqual(list(scored["prediction"]), list(self.column("prediction")))
        self.assertTrue(scored["id"].equals(guest["id"]))

    def test_polars_and_arrow_tables_mean_what_frames_do(self):
        ids = [2**62 + i for i in range(ROWS)]
        count = pd.array([None if i % 9 == 0 else i % 5 for i in range(ROWS)], dtype="Int64")
        guest = self.guest.assign(id=ids, count=count)
        host = self.host.reset_index().assign(id=ids)
        host["zone"] = host["zone"].cat.rename_categories(str)
        run = self.fit(guest, host)
        expected, scores = self.pooled(), run.predict(guest, [host], quiet=True)
        self.assertIn("zone=2", run.model("host")["coefficients"])
        for table in (
            lambda frame: pa.table(frame).replace_schema_metadata(),
            lambda frame: pa.table(frame).to_reader(),
            pl.from_pandas,
            lambda frame: pl.from_pandas(frame).lazy(),
        ):
            run = self.fit({"data": table(guest)}, table(host))
            self.assertEqual(self.pooled(), expected)
            self.assertTrue(run.predict(table(guest), [table(host)], quiet=True).equals(scores))

    def test_predictions_lie_on_the_inputs_index(self):
        run = self.fit(self.guest, self.host)
        whole = run.predict(self.guest, [self.host], quiet=True)
        some = self.guest.sample(600, random_state=1)
        expected = whole["prediction"][some.index].mask(some["id"] < "00100")
        for frame, keys in (
            (some, {}),
            (some.set_axis(["same"] * 600), {"id_zeros": "ignore"}),
            (some.set_index("id"), {}),
        ):
            host = {"data": self.host[100:]} | keys
            scored = run.predict({"data": frame} | keys, [host], quiet=True)
            self.assertTrue(scored.index.equals(frame.index))
            np.testing.assert_allclose(scored["prediction"], expected, atol=0.02)
            self.assertEqual(list(scored.reset_index()["id"]), list(some["id"]))

    def test_each_party_runs_its_own_side(self):
        def side(name, frame):
            own = {"data": frame, "identity_file": self.folder / f"{name}.key"}
            guest = self.job["guest"] | (own if name == "guest" else {})
            host = self.job["hosts"][0] | (own if name == "host" else {})
            run = vfl.train(
                guest, [host], party=name, protocol="two_party", output=self.out, **QUICK
            )
            if name == "host":
                self.assertNotIn("coefficients", run.model())
                self.assertRaisesRegex(vfl.InputError, "share_model", run.scorecard)
            return run.predict(*([frame] if name == "guest" else [None, [frame]]), quiet=True)

        with ThreadPoolExecutor() as pool:
            scored, nothing = pool.map(side, ("guest", "host"), (self.guest, self.host))
        self.assertEqual((len(scored), len(nothing)), (ROWS, 0))

    def test_an_interrupt_stops_the_program(self):
        keys = {"guest": self.job["guest"] | {"data": "g.csv"}, "hosts": self.job["hosts"]}
        self.guest.to_csv(self.folder / "g.csv", index=False)
        script = (
            f"import vfl; vfl.train(**{keys!r}, party='guest', protocol='two_party', output='o')"
        )
        path = os.pathsep.join([str(PACKAGES), str(ROOT / "fl/python")])
        with subprocess.Popen(
            [sys.executable, "-c", script],
            cwd=self.folder,
            env=os.environ | {"PYTHONPATH": path},
            stderr=subprocess.PIPE,
            text=True,
        ) as process:
            next(line for line in process.stderr if "waiting for" in line)
            with open(f"/proc/{process.pid}/task/{process.pid}/children") as file:
                (child,) = file.read().split()
            start = time.monotonic()
            process.send_signal(signal.SIGINT)
            self.assertIn("KeyboardInterrupt", process.stderr.read())
        self.assertLess(time.monotonic() - start, 10)
        self.assertFalse(os.path.exists(f"/proc/{child}"))


class Installing(TableTest):
    def test_an_editable_install_runs_the_checkouts_own_code(self):
        checkout = self.folder / "checkout"  # its run.sh is a link, so it uses the existing build
        shutil.copytree(ROOT / "fl/python", checkout / "fl/python")
        for name in ("setup.py", "pyproject.toml", "README.md"):
            shutil.copy(ROOT / name, checkout)
        for name in ("run.sh", "core"):
            (checkout / name).symlink_to(ROOT / name)
        self.run_command([sys.executable, "-m", "venv", "--without-pip", "venv"])
        python = self.folder / "venv/bin/python"
        pip = [sys.executable, "-m", "pip", "--quiet", "--python", python]
        self.run_command([*pip, "install", "--no-deps", "-e", checkout], BUILD=str(BUILD), **PROXY)
        outside = {"PYTHONPATH": str(PACKAGES), "VFL_PROGRAM": ""}
        script = "import vfl; print(vfl.__file__)"
        self.assertIn(str(checkout), self.run_command([python, "-c", script], **outside).stdout)
        self.assertEqual(
            self.run_command(["venv/bin/vfl", "--version"], **outside).stdout,
            self.vfl("--version").stdout,
        )

    def test_a_wheel_works_outside_the_checkout(self):
        pip = [sys.executable, "-m", "pip", "--quiet"]
        self.write(
            "scratch.cfg",
            f"[build]\nbuild_base={self.folder}\n[egg_info]\negg_base={self.folder}\n",
        )
        self.run_command(
            [*pip, "wheel", "--no-deps", ROOT],
            BUILD=os.path.relpath(BUILD, ROOT),
            DIST_EXTRA_CONFIG=str(self.folder / "scratch.cfg"),
            **PROXY,
        )
        (wheel,) = self.folder.glob(f"vfl-*-py3-none-linux_{os.uname().machine}.whl")
        self.run_command([*pip, "install", "--no-deps", "--target", "site", wheel])
        site = self.folder / "site"
        self.assertEqual(
            (site / "vfl/bin/libvfl_gpu.so").exists(), (BUILD / "libvfl_gpu.so").exists()
        )
        outside = {"PYTHONPATH": f"{site}{os.pathsep}{PACKAGES}", "VFL_PROGRAM": ""}
        self.run_command([site / "bin/vfl", "train", ROOT / "configs/credit_data.json"], **outside)
        script = "import vfl; print(vfl.load('out/credit_data').summary['converged'], vfl.__file__)"
        self.assertIn(
            f"True {site}", self.run_command([sys.executable, "-c", script], **outside).stdout
        )
        timed = [site / "bin/vfl", "benchmark", ROOT / "configs/breast.json", "--repeats=1"]
        self.assertIn("bytes a row", self.run_command(timed, **outside).stdout)
