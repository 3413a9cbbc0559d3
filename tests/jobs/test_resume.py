"""Killing a rank at a seeded random moment, and going on with --resume.

VFL_TEST_KILLS sets how many kills; each role takes its turn."""

import contextlib
import os
import random
import signal
import subprocess
import time
from pathlib import Path

from harness import MPIRUN, VFL
from pooled import TrainingTest, synthetic

KILLS = int(os.environ.get("VFL_TEST_KILLS", "3"))


def rank_of(launcher, rank):
    """The process id of one of our own mpirun's ranks."""
    for child in Path(f"/proc/{launcher.pid}/task/{launcher.pid}/children").read_text().split():
        settings = Path(f"/proc/{child}/environ").read_bytes().split(b"\0")
        if f"OMPI_COMM_WORLD_RANK={rank}".encode() in settings:
            return int(child)
    raise ProcessLookupError(rank)


class Resume(TrainingTest):
    def setUp(self):
        super().setUp()
        self.federate(synthetic(rows=400, widths=(5, 5)))

    def kill(self, rank, after, delay, *settings):
        """Kill a rank `delay` seconds after the line that has `after`. True if the job failed."""
        command = [*MPIRUN, "-np", "3", str(VFL), *self.arguments(*settings)]
        with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as launcher:
            for line in launcher.stderr:
                if after in line:
                    break
            time.sleep(delay)
            with contextlib.suppress(OSError):  # the job may have finished
                os.kill(rank_of(launcher, rank), signal.SIGKILL)
            launcher.communicate(timeout=60)
        return launcher.returncode != 0

    def test_a_killed_job_resumes_to_the_same_model(self):
        self.train()
        whole, losses = self.model(), self.summary["loss"]
        pass_seconds = self.summary["seconds"]["pass"]
        draw = random.Random(6)
        kills = resumed = 0
        while kills < KILLS:
            number = draw.randrange(len(losses) + 1)
            after = f"pass {number}," if number else "the event is"
            if not self.kill(kills % 3, after, draw.uniform(0, 2 * pass_seconds)):
                continue
            kills += 1
            resumed += "resuming after pass" in self.train("--resume")
            self.assert_close(self.model(), whole, 1e-5)
            self.assertAlmostEqual(self.summary["loss"][1], losses[1], delta=1e-7)
            self.assertEqual(list(self.out.glob("*/checkpoint*")), [])
        self.assertGreater(resumed, KILLS // 2)

    def test_minibatches_resume_with_their_moments(self):
        settings = ("train.solver=adam", "train.max_passes=25", "model.sigmoid=taylor")
        self.train(*settings)
        whole = self.model()
        self.assertTrue(self.kill(1, "pass 2,", 0, *settings))
        self.assertEqual(self.model(), whole)  # the failed run left the previous model alone
        self.assertIn("resuming after pass", self.train(*settings, "--resume"))
        self.assert_close(self.model(), whole, 1e-7)

    def test_changes_are_refused_and_damage_is_passed_over(self):
        self.assertTrue(self.kill(2, "pass 3,", 0))
        self.assertIn("settings have changed", self.train("--resume", "model.l2=0.5", status=2))
        changed = self.table("changed.csv", self.parties[1] | {"p1x0": self.parties[0]["p0x0"]})
        self.assertIn("the data", self.train("--resume", f"hosts.0.data={changed}", status=2))

        for path in self.out.glob("host1/checkpoint.?"):
            self.assertEqual(path.stat().st_mode & 0o777, 0o600)
            path.write_bytes(path.read_bytes()[:-9] + b"damaged!!")
        said = self.train("--resume")
        self.assertIn("is damaged", said)
        self.assertIn("starts anew", said)
        self.assert_trained()

    def test_an_unwritable_folder_is_found_before_training(self):
        said = self.train(f"output={self.write('a file', '')}/out", status=1)
        self.assertIn("cannot write", said)
        self.assertNotIn("pass 1", said)
