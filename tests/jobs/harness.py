"""Running the built program on jobs in a temporary folder."""

import json
import os
import sqlite3
import subprocess
import sys
import tempfile
import unittest
from contextlib import closing
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
BUILD = ROOT / os.environ.get("BUILD", "build")
VFL = BUILD / "vfl"
PACKAGES = ROOT / os.environ.get("VFL_TEST_PACKAGES", BUILD / "python")  # see run.sh
sys.path.append(str(PACKAGES))
DATASETS = ROOT / "datasets"
MPIRUN = ["mpirun", "--allow-run-as-root", "--oversubscribe", "--bind-to", "none"]
MPIRUN += ["--mca", "pml", "ob1", "--mca", "btl", "self,vader"]
STATE = tempfile.TemporaryDirectory()  # no test may write to the ledger of whoever runs it
os.environ["XDG_STATE_HOME"] = STATE.name
# Nor may any dial through their proxy. Only pip gets these back.
PROXY = {
    name: os.environ.pop(name)
    for name in ("https_proxy", "HTTPS_PROXY", "no_proxy", "NO_PROXY")
    if name in os.environ
}


class JobTest(unittest.TestCase):
    def setUp(self):
        folder = tempfile.TemporaryDirectory()
        self.addCleanup(folder.cleanup)
        self.folder = Path(folder.name)
        self.out = self.folder / "out"
        self.state = self.folder / "state" / "vfl"
        os.environ["XDG_STATE_HOME"] = str(self.state.parent)
        self.addCleanup(os.environ.update, XDG_STATE_HOME=STATE.name)

    def write(self, name, text):
        path = self.folder / name
        path.write_bytes(text if isinstance(text, bytes) else text.encode())
        return str(path)

    def write_job(self, job, name="job.json"):
        return self.write(name, json.dumps({"output": str(self.out), **job}))

    def vfl(self, *arguments, ranks=0, status=0):
        """Run vfl, under mpirun if `ranks` is given, and check its exit status."""
        launcher = [*MPIRUN, "-np", str(ranks)] if ranks else []
        return self.run_command([*launcher, VFL, *map(str, arguments)], status)

    def run_command(self, command, status=0, **environment):
        done = subprocess.run(
            command,
            cwd=self.folder,
            env=os.environ | environment,
            capture_output=True,
            text=True,
            errors="replace",
            timeout=600,
        )
        if status is not None:
            self.assertEqual(done.returncode, status, done.stderr)
        return done

    def read(self, party, name):
        return json.loads((self.out / party / name).read_text())

    def query(self, statement, state=None):
        """The rows that a statement gives from the state's database."""
        path = (state or self.state) / "state.db"
        with closing(sqlite3.connect(path, timeout=60, isolation_level=None)) as database:
            return database.execute(statement).fetchall()
