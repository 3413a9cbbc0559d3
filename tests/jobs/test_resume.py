"""Killing a rank at a seeded random moment, and going on with --resume.

VFL_TEST_KILLS sets how many kills; each role takes its turn."""

import contextlib
import os
import random
import re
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


def last_number(words, text):
    """The number after the last of these words, or 0."""
    return int([0, *re.findall(rf"{words} (\d+)", text)][-1])


class Resume(TrainingTest):
    def setUp(self):
        super().setUp()
        self.federate(synthetic(rows=400, widths=(5, 5)))

    def kill(self, rank, after, delay, *settings):
        """Kill a rank `delay` seconds after the line that has `after`. Give the last pass that the
        guest reported, or None if the job had finished."""
        command = [*MPIRUN, "-np", "3", str(VFL), *self.arguments(*settings)]
        said = ""
        with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as launcher:
            for line in launcher.stderr:
                said += line
                if after in line:
                    break
            self.assertIn(after, said)
            time.sleep(delay)
            with contextlib.suppress(OSError):  # the job may have finished
                os.kill(rank_of(launcher, rank), signal.SIGKILL)
            said += launcher.stderr.read()
        self.assertIn(launcher.returncode, (0, 128 + signal.SIGKILL), said)
        return last_number("guest: pass", said) if launcher.returncode else None

    def interrupt(self, rank, *settings):
        """Kill a rank early in training, trying again if a busy machine made the kill late.
        The failed run must leave the previous model alone."""
        for _ in range(10):
            before = self.models()
            if self.kill(rank, "pass 3,", 0, *settings) in range(3, 6):
                self.assertEqual(self.models(), before)
                return
        self.fail("every kill came too late")

    def models(self):
        return {path: path.read_bytes() for path in self.out.glob("*/model.json")}

    def test_a_killed_job_resumes_to_the_same_model(self):
        self.train()
        whole, losses = self.model(), self.summary["loss"]
        pass_seconds = self.summary["seconds"]["pass"]
        draw = random.Random(6)
        kills = 0
        while kills < KILLS:
            number = draw.randrange(len(losses))
            after = f"pass {number}," if number else "the event is"
            reached = self.kill(kills % 3, after, draw.uniform(0, 2 * pass_seconds))
            if reached is None:
                continue
            kills += 1
            said = self.train("--resume")
            self.assert_close(self.model(), whole, 5e-5)
            self.assertAlmostEqual(self.summary["loss"][1], losses[1], delta=1e-3)
            self.assertEqual(list(self.out.glob("*/checkpoint*")), [])

            # Whoever took part in a pass had saved the one before. The last pass is followed by the
            # outputs, which replace the checkpoints.
            if reached < len(losses) - 1:
                resumed = last_number("resuming after pass", said)
                self.assertGreaterEqual(resumed, reached - 1, said)
                self.assertEqual(said.count("guest: pass"), self.summary["passes"] - resumed, said)

    def test_minibatches_resume_with_their_moments(self):
        settings = ("train.solver=adam", "train.max_passes=25", "model.sigmoid=taylor")
        self.train(*settings)
        whole = self.model()
        self.interrupt(1, *settings)
        self.assertIn("resuming after pass", self.train(*settings, "--resume"))
        self.assert_close(self.model(), whole, 1e-7)

    def test_changes_are_refused_and_damage_is_passed_over(self):
        self.interrupt(2)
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
