"""Everything that the parties send in a job, held against docs/security.md.

tests/transcript/spy.c records the messages and the private key, and can leave a protection out."""

import csv
import os
import re
import subprocess
from collections import defaultdict

from harness import BUILD, MPIRUN, ROOT
from pooled import TrainingTest, synthetic

ROLES = {"arbiter": {"arbiter"}, "guest": {"guest"}, "host": {"host"}, "hosts": {"host"}}
ROLES |= {"data parties": {"guest", "host"}, "all": {"arbiter", "guest", "host"}}
ARBITER, GUEST, HOST, LAST_HOST = range(4)


def documented():
    """(kind, sender's role, receiver's role) for each row of the table of messages."""
    text = (ROOT / "docs/security.md").read_text().split("## Every message")[1].split("\n## ")[0]
    allowed = set()
    for kinds, senders, receivers in re.findall(r"^\| (`.*?) \| (.*?) \| (.*?) \|", text, re.M):
        ends = [set().union(*map(ROLES.get, end.split(", "))) for end in (senders, receivers)]
        allowed |= {
            (k, s, r) for k in re.findall("`(.*?)`", kinds) for s in ends[0] for r in ends[1]
        }
    return allowed


class Transcript:
    def __init__(self, folder):
        p, q = map(int, (folder / "primes").read_text().split())
        self.n = p * q
        self.sent = defaultdict(list)  # (sender, receiver, kind): every item, as an integer
        for path in folder.glob("sent.*"):
            with path.open("rb") as file:
                for head in file:
                    peer, kind, count, size = head.decode().split()
                    self.sent[int(path.suffix[1:]), int(peer), kind] += [
                        int.from_bytes(file.read(int(size)), "little") for _ in range(int(count))
                    ]

    def items(self, *kinds):
        return [(key, items) for key, items in self.sent.items() if key[2] in kinds]

    def leaks(self):
        """The names of the protections that the messages show to be missing."""
        found = set()
        for _, values in self.items("decrypted-sums"):
            if any(min(value, self.n - value) < self.n >> 60 for value in values):
                found.add("decryption masks")
        for _, angles in self.items("masked-angles"):
            far = sum(1 << 30 <= angle < 3 << 30 for angle in angles)
            if not 0.35 < far / len(angles) < 0.65:
                found.add("angle masks")
        for _, values in self.items("masked-losses", "masked-scores"):
            if any(min(value, (1 << 128) - value) < 1 << 80 for value in values):
                found.add("sum masks")

        # Modulo n a ciphertext is its randomiser alone. None may be 1, or be seen twice, but for
        # the copies that the guest sends to each host.
        seen = set()
        for key, ciphertexts in self.items(
            "encrypted-shares", "encrypted-residuals", "masked-sums"
        ):
            if key[:2] != (GUEST, LAST_HOST):
                for randomiser in (ciphertext % self.n for ciphertext in ciphertexts):
                    if randomiser == 1 or randomiser in seen:
                        found.add("guest's randomisers")
                    seen.add(randomiser)

        # A Poisson host's first factors are all e^0, which is 2^32 in fixed point.
        passed = self.sent[HOST, LAST_HOST, "encrypted-rows"][:5]
        for before, after in zip(
            passed, self.sent[LAST_HOST, GUEST, "encrypted-shares"], strict=False
        ):
            if pow(before, 1 << 32, self.n**2) == after:
                found.add("re-randomising")
        return found


class Transcripts(TrainingTest):
    def spy(self, family, *settings, fault="", hosts=2, command="train"):
        self.federate(synthetic(family, rows=100, widths=(1,) + (1,) * hosts))
        for path in [*self.folder.glob("sent.*"), *self.folder.glob("primes")]:
            path.unlink()
        settings = (f"model.family={family}", "train.max_passes=3", "device=cpu", *settings)
        launch = [*MPIRUN, "-np", str(2 + hosts), BUILD / "tests/spied-vfl"]
        return subprocess.run(
            [*launch, *self.arguments(*settings, command=command)],
            cwd=self.folder,
            env=os.environ | {"VFL_SPY_FAULT": fault},
            capture_output=True,
            text=True,
            timeout=300,
        )

    def audited(self):
        messages = set()
        for path in self.out.glob("*/audit.csv"):
            with path.open() as file:
                for row in csv.DictReader(file):
                    ends = (path.parent.name.rstrip("12"), row["peer"].rstrip("12"))
                    messages.add((row["kind"], *ends[:: 1 if row["direction"] == "sent" else -1]))
        return messages

    def test_whole_jobs_send_what_is_documented_and_leak_nothing(self):
        errors, small = "model.standard_errors=true", "guest.allow_small_batches=true"
        jobs = [
            ("binomial", errors, "align=psi", "--resume", "model.class_weight=balanced"),
            ("binomial", "model.l1=0.01", "validation.folds=2", small),
            ("poisson", errors),
            ("gaussian", errors, "train.solver=adam"),
        ]
        for job in jobs:
            done = self.spy(*job, "audit=true")
            self.assertEqual(done.returncode, 0, done.stderr)
            self.assertEqual(Transcript(self.folder).leaks(), set(), job)
        self.assertEqual(self.spy("gaussian", "audit=true", command="predict").returncode, 0)
        self.assertEqual(self.audited() - documented(), set())
        kinds = [{kind for kind, _, _ in table} for table in (documented(), self.audited())]
        self.assertEqual(kinds[0] - kinds[1], {"class"})  # of one-vs-rest alone

    def test_the_arbiter_decrypts_one_value_a_column_and_pass(self):
        self.spy("binomial")
        decrypted = Transcript(self.folder).items("decrypted-sums")
        anchors_and_passes = 1 + 3
        self.assertEqual(sum(len(values) for _, values in decrypted), 4 * anchors_and_passes)

    def test_a_missing_protection_shows(self):
        for fault in ("decryption masks", "angle masks", "sum masks", "guest's randomisers"):
            self.spy("binomial", fault=fault, hosts=1)
            self.assertEqual(Transcript(self.folder).leaks(), {fault})
        self.spy("poisson", fault="re-randomising")
        self.assertEqual(Transcript(self.folder).leaks(), {"re-randomising"})

    def test_a_wrong_key_or_a_garbled_ciphertext_never_becomes_a_model(self):
        for fault in (
            "wrong key",
            "public-key",
            "encrypted-shares",
            "encrypted-residuals",
            "masked-sums",
        ):
            done = self.spy("binomial", fault=fault, hosts=1)
            self.assertEqual(done.returncode, 1, fault)
            self.assertRegex(done.stderr, "error: .*(garbled|key)", fault)
            self.assertEqual(list(self.out.glob("*/model.json")), [], fault)
