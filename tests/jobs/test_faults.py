"""Whatever goes wrong at one rank, every rank ends, and the cause is printed once."""

import os
import re
import signal
import subprocess
import time
from pathlib import Path

from scenes import SCENES, SceneTest


class Faults(SceneTest):
    def tearDown(self):
        deadline = time.monotonic() + 30
        while self.processes_left() and time.monotonic() < deadline:
            time.sleep(0.05)
        self.assertEqual(self.processes_left(), [])

    def test_a_bad_job(self):
        printed = self.play("greet", "model.l3=1", ranks=3, status=2)
        self.assertIn('did you mean "model.l2"', printed)
        self.assertIn("no hosts", self.play("greet", "hosts=[]", status=2))

    def test_a_wrong_number_of_ranks(self):
        self.assertIn("needs 3 ranks, but has 1", self.play("greet", ranks=1, status=2))
        self.assertIn("-np 6", self.play("greet", "shards=2", ranks=4, status=2))

    def test_copies_may_differ_in_what_is_a_partys_own(self):
        arbiter = {"hosts": [{}], "device": "cpu", "train": {"max_passes": 5e2}}
        guest = {"hosts": [{}], "guest": {"data": "mine.csv"}, "timeout": 100}
        host = {"hosts": [{"data": "ours.csv", "allow_scoring": False}], "output": "elsewhere"}
        self.assertEqual(self.play_copies("greet", [arbiter, guest, host]).count("greeted"), 3)

    def test_a_difference_between_copies_is_named(self):
        job = {"hosts": [{}]}
        printed = self.play_copies("greet", [job, job, {**job, "train": {"max_passes": 7}}], 2)
        self.assertRegex(printed, "train.max_passes is (500 here, but 7 at host|7 here, but 500)")
        self.assertNotIn("greeted", printed)

    def test_a_failure_ends_ranks_that_are_busy(self):
        for ranks in [0, 3]:
            printed = self.play("bad-data", ranks=ranks, status=2)
            ours = re.findall(r"(?m)^(?:arbiter|guest|host): (?!the channels).*", printed)
            self.assertEqual(ours, ["host: error: line 7 is bad"])

    def test_a_failure_at_every_rank(self):
        for ranks in [0, 3]:
            self.assertIn("no GPU", self.play("all-fail", ranks=ranks, status=1))

    def test_ranks_that_are_out_of_step(self):
        for scene, words in [
            ("wrong-kind", 'host sent "stance" where "ready" was due'),
            ("wrong-count", "4 items of 8 bytes, where 3 of 8 bytes were due"),
            ("unsent", 'host sent "goodbye" where "ready" was due'),
            ("unread", 'host sent "ready" where "goodbye" was due'),
        ]:
            with self.subTest(scene):
                self.assertIn(words, self.play(scene, status=1))

    def test_an_audit_log_that_cannot_be_written(self):
        (self.out / "guest").mkdir(parents=True)
        (self.out / "guest" / "audit.csv").symlink_to("/dev/full")
        self.assertIn("No space left", self.play("greet", "audit=true", status=1))

    def test_a_killed_rank(self):
        self.assertIn("Killed", self.play("killed:guest", "timeout=1000", ranks=3, status=137))

    def test_a_frozen_rank_is_named(self):
        for party in ["arbiter", "host"]:
            with self.subTest(party):
                printed = self.play(f"frozen:{party}", "timeout=1", ranks=3, status=1)
                self.assertRegex(printed, rf"error: {party} has been silent for 1 s")

    def test_a_slow_rank_is_waited_for_without_spinning(self):
        self.assertEqual(self.play("slow", "timeout=1", ranks=3).count("greeted"), 3)

    def test_one_machine_needs_no_mpirun_port_or_shared_memory(self):
        command = [SCENES, "chatter", self.job]
        inherited = {"PATH": "", "PMI_RANK": "3", "PMIX_RANK": "3", "TMPDIR": "/nowhere"}
        for ending, status in [(signal.SIGINT, 1), (signal.SIGKILL, -signal.SIGKILL)]:
            with subprocess.Popen(
                command, stderr=subprocess.PIPE, text=True, env=os.environ | inherited
            ) as job:
                self.assertIn("chattering", job.stderr.readline())
                process = Path(f"/proc/{job.pid}")
                held = [str(path.readlink()) for path in (process / "fd").iterdir()]
                maps = (process / "maps").read_text()
                job.send_signal(ending)
                printed = job.stderr.read()
            self.assertEqual(job.returncode, status)
            self.assertEqual("interrupted" in printed, ending == signal.SIGINT)
            self.assertNotIn("socket:", "".join(held[3:]))
            self.assertNotIn("/dev/shm", maps)
