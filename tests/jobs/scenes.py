"""Running tests/net/scenes.c, whose ranks use the real channels but do no training."""

import os
import subprocess
from pathlib import Path

from harness import BUILD, MPIRUN, JobTest

SCENES = BUILD / "tests" / "net" / "scenes"


class SceneTest(JobTest):
    def setUp(self):
        super().setUp()
        self.job = self.write_job({"hosts": [{}]})

    def run_scene(self, command, status):
        """Give what it printed. A failure must be reported exactly once."""
        # As a user would start it: the program sees to the waiting policy itself.
        env = {key: value for key, value in os.environ.items() if key != "OMP_WAIT_POLICY"}
        done = subprocess.run(
            [*map(str, command)],
            cwd=self.folder,
            env=env,
            capture_output=True,
            text=True,
            timeout=120,
        )
        self.assertEqual(done.returncode, status, done.stderr)
        self.assertEqual(done.stderr.count(": error: "), status in (1, 2), done.stderr)
        return done.stderr

    def play(self, scene, *settings, ranks=0, status=0):
        """Under a bare mpirun if `ranks` is given; otherwise on threads."""
        launcher = [*MPIRUN, "-np", ranks] if ranks else []
        options = [f"--set={setting}" for setting in settings]
        return self.run_scene([*launcher, SCENES, scene, self.job, *options], status)

    def play_copies(self, scene, jobs, status=0):
        """Start each party from its own job."""
        command = [*MPIRUN]
        for rank, job in enumerate(jobs):
            command += ["-np", 1, SCENES, scene, self.write_job(job, f"job{rank}.json"), ":"]
        return self.run_scene(command[:-1], status)

    def processes_left(self):
        """The live processes that name a file of this test."""
        left = []
        for entry in Path("/proc").glob("[0-9]*/cmdline"):
            try:
                if str(self.folder).encode() in entry.read_bytes():
                    left.append(entry.parent.name)
            except OSError:
                continue
        return left
