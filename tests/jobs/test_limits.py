"""The limits that a shell, a container or a scheduler puts on the process."""

import os
import re
import subprocess
import unittest

from harness import VFL
from pooled import TrainingTest, synthetic

UNSHARE = ["unshare", "--map-root-user", "--mount"]


def can_mount():
    command = [*UNSHARE, "mount", "-t", "tmpfs", "none", "/sys/fs/cgroup"]
    return subprocess.run(command, capture_output=True).returncode == 0


class FileSize(TrainingTest):
    def limited(self, size, *arguments):
        return self.run_command(["prlimit", f"--fsize={size}", VFL, *arguments], status=1).stderr

    def outputs(self):
        files = [path for path in self.out.rglob("*") if path.is_file()]
        return {path: path.read_bytes() for path in files if "checkpoint" not in path.name}

    def test_a_write_past_the_limit_is_an_error_and_spoils_nothing(self):
        self.federate(synthetic())
        self.train()
        self.vfl(*self.arguments("hosts.0.allow_scoring=true", command="predict"))
        before = self.outputs()
        largest = max(map(len, before.values()))
        for command, size in [
            ("train", 0),
            ("train", largest // 2),
            ("fit", 900),
            ("predict", 900),
        ]:
            with self.subTest(command=command, size=size):
                arguments = self.arguments("hosts.0.allow_scoring=true", command=command)
                self.assertRegex(self.limited(size, *arguments), "cannot write .*: File too large")
                self.assertEqual(list(self.out.rglob("*.partial")), [])
                after = self.outputs()
                for path, content in before.items():
                    self.assertEqual(after[path], content, path)

    def test_the_audit_log_keeps_whole_lines(self):
        self.federate(synthetic())
        for size in (10, 100, 211):
            self.assertIn(
                "audit.csv: File too large", self.limited(size, *self.arguments("audit=true"))
            )
            for path in self.out.glob("*/audit.csv"):
                self.assertRegex(path.read_text(), r"\A(([^,\n]+,){4}(size|\d+)\n)*\Z")

    def test_no_part_of_a_key_is_left(self):
        for size in (0, 20):
            self.assertIn("File too large", self.limited(size, "identity", "guest.key"))
            self.assertFalse((self.folder / "guest.key").exists())

    def test_standard_output_that_is_cut_short_is_an_error(self):
        script = 'prlimit --fsize=20 "$0" --help >help.txt'
        done = self.run_command(["sh", "-c", script, VFL], status=1)
        self.assertIn("cannot write all of the standard output", done.stderr)


@unittest.skipUnless(can_mount(), "no mount namespaces")
class ControlGroups(TrainingTest):
    """The program sees a folder of ours as /sys/fs/cgroup, in a mount namespace of its own."""

    def within(self, limits, *command, status=0):
        (self.folder / "groups").mkdir(exist_ok=True)
        for name, text in limits.items():
            self.write(f"groups/{name}", text)
        groups = self.write("cgroup", "0::/\n")
        script = (
            'mount --bind groups /sys/fs/cgroup && mount --bind "$0" /proc/$$/cgroup && exec "$@"'
        )
        return self.run_command([*UNSHARE, "sh", "-c", script, groups, *command], status).stderr

    def threads(self, quota, *settings):
        environment = ["env", "-u", "OMP_NUM_THREADS", "OMP_DISPLAY_ENV=true", *settings]
        said = self.within({"cpu.max": f"{quota} 100000"}, *environment, VFL, "--version")
        return int(re.findall(r"OMP_NUM_THREADS *= *'(\d+)", said)[-1])

    def test_a_cpu_quota_limits_the_threads_unless_the_user_chose(self):
        processors = len(os.sched_getaffinity(0))
        self.assertEqual(self.threads(50000), 1)
        self.assertEqual(self.threads("max"), processors)
        self.assertEqual(self.threads(100000 * (processors + 5)), processors)
        self.assertEqual(self.threads(50000, "OMP_NUM_THREADS=3"), 3)

    def test_encrypted_rows_go_to_a_file_under_a_memory_limit(self):
        self.federate(synthetic(rows=400))
        command = [VFL, *self.arguments("crypto.layout=features")]
        self.within({"memory.max": "65536"}, *command)
        self.assert_optimal(self.model())
        # The file has no name, so it shows only when it may not grow.
        self.within({"memory.max": "max"}, "prlimit", "--fsize=60000", *command)
        said = self.within({"memory.max": "65536"}, "prlimit", "--fsize=60000", *command, status=1)
        self.assertIn("do not fit in memory", said)
