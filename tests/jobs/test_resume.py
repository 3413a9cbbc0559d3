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
from parties import NAMES, PartyTest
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
        self.assert_close(self.model(), whole, 1e-4)

    def test_a_resumed_job_keeps_its_noise(self):
        settings = ("privacy.label_epsilon=2", "model.l2=0.01")
        self.interrupt(1, *settings)
        draws = self.query("SELECT mark FROM noise")
        self.assertIn("resuming after pass", self.train(*settings, "--resume"))
        self.assertEqual(self.summary["label_privacy"]["runs"], len(draws))
        self.train(*settings, "--resume")
        self.assertEqual(self.summary["label_privacy"]["runs"], len(draws) + 1)

    def test_changes_are_refused_and_damage_is_passed_over(self):
        self.interrupt(2)
        self.assertIn("settings have changed", self.train("--resume", "model.l2=0.5", status=2))
        changed = self.table("changed.csv", self.parties[1] | {"p1x0": self.parties[0]["p0x0"]})
        self.assertIn("party's data", self.train("--resume", f"hosts.0.data={changed}", status=2))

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


class Restarts(PartyTest):
    """One party of a real job is killed and started again, while the others keep running."""

    table = TrainingTest.table

    def setUp(self):
        super().setUp()
        guest, host = synthetic(widths=(3, 3))
        data = {
            "guest": {"data": self.table("guest.csv", guest), "share_model": True},
            "hosts": [{"data": self.table("host.csv", host), "disclose": "sums"}],
        }
        self.use(TrainingTest.common | data | {"align": "same_order"})

    def train(self, victims, status=0):
        """Kill each victim in turn, after two more passes."""
        self.relay(delay=0.015)  # so that the passes are slower than this test
        names = NAMES[1:] if self.job.get("protocol") == "two_party" else NAMES
        parties = {name: self.start(name, "train") for name in names}
        reached = 0
        for victim in victims:
            parties["guest"].says(f"pass {reached + 2},")
            parties[victim].kill()
            reached = last_number("guest: pass", parties["guest"].printed())
            parties[victim] = self.start(victim, "train", "--resume")
        printed = {
            name: party.ends(status * (name != "arbiter")) for name, party in parties.items()
        }
        self.assertIn("resuming after pass", printed["guest"])
        return printed

    def assert_same_as_undisturbed(self):
        models = {name: self.read(name, "model.json") for name in NAMES[1:]}
        self.vfl("train", self.write_job(self.job))
        for name, model in models.items():
            for column, value in self.read(name, "model.json")["coefficients"].items():
                self.assertAlmostEqual(model["coefficients"][column], value, delta=1e-3)

    def test_every_party_succeeds(self):
        self.train(["guest"])
        self.assert_same_as_undisturbed()

    def test_both_of_two_parties_succeed(self):
        self.job["protocol"] = "two_party"
        self.train(["host"])
        self.assert_same_as_undisturbed()

    def test_a_fit_that_does_not_converge_still_says_so(self):
        self.job["train"] = {"max_passes": 4}
        self.train(["arbiter"], status=3)

    def test_progress_allows_any_number_of_restarts(self):
        self.job["train"] = {"solver": "adam", "max_passes": 30}
        self.job["model"] = self.job["model"] | {"sigmoid": "taylor"}
        printed = self.train(["host"] * 7)
        for name in ["arbiter", "guest"]:
            self.assertEqual(printed[name].count("so we start again too"), 7)
        self.assert_same_as_undisturbed()
