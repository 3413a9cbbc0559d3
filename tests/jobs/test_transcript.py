"""Everything that the parties send in a job, held against docs/security.md."""

import csv
import re

from harness import ROOT
from spied import ARBITER, SpiedTest
from tables import logistic, np

ROLES = {"arbiter": {"arbiter"}, "guest": {"guest"}, "host": {"host"}, "hosts": {"host"}}
ROLES |= {"data parties": {"guest", "host"}, "all": {"arbiter", "guest", "host"}}
RESIDUALS, TWO_PARTY = "crypto.layout=residuals", "protocol=two_party"
ROWS = 400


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


def integers(messages):
    return [int.from_bytes(item.tobytes(), "little") for items in messages for item in items]


class Transcripts(SpiedTest):
    def federate(self, hosts=1, **keys):
        a, b, c = self.draw.normal(size=(3, ROWS))
        y = logistic(self.draw, a + b + c)
        guest = {
            "y": y,
            "a": a,
            "w": self.draw.integers(1, 4, ROWS),
            "firm": np.arange(ROWS) // 2,
            "class": self.draw.integers(3, size=ROWS),
        }
        self.use(guest, *[{"b": b}, {"c": c}][:hosts], **keys)
        self.job["crypto"]["layout"] = "features"

    def leaks(self):
        """The names of the protections that the messages show to be missing."""
        moduli = [int(n) for n in (self.folder / "moduli").read_text().split()]
        found, seen = set(), set()
        for (sender, receiver, kind), messages in self.messages().items():
            if kind == "decrypted-sums":
                if any(
                    min(abs(v - n) for n in [0, *moduli]) >> 960 == 0 for v in integers(messages)
                ):
                    found.add("decryption masks")
            elif kind == "masked-angles":
                far = np.mean([1 << 30 <= angle < 3 << 30 for angle in integers(messages)])
                found |= set() if 0.35 < far < 0.65 else {"angle masks"}
            elif kind.startswith("masked") and messages[0].shape[1] == 16 and receiver == ARBITER:
                if any(min(v, (1 << 128) - v) < 1 << 80 for v in integers(messages)):
                    found.add("sum masks")
            elif kind.startswith("transfer"):
                shares = np.unpackbits(np.concatenate([m.ravel() for m in messages])).mean()
                found |= set() if abs(shares - 0.5) < 0.01 else {"pads"}
            elif kind.startswith("encrypted") or kind in ("masked-sums", "rotated-hessian"):
                # Modulo n a ciphertext is its randomiser alone. None may be 1, or come twice.
                for key in [(receiver, n, c % n) for c in integers(messages) for n in moduli]:
                    if key[2] == 1 or (key in seen and sender != ARBITER):
                        found.add("randomisers")
                    seen.add(key)
        return found

    def audited(self):
        messages = set()
        for path in self.out.glob("*/audit.csv"):
            with path.open() as file:
                for row in csv.DictReader(file):
                    ends = (path.parent.name.rstrip("12"), row["peer"].rstrip("12"))
                    messages.add((row["kind"], *ends[:: 1 if row["direction"] == "sent" else -1]))
        return messages

    def test_whole_jobs_send_what_is_documented_and_leak_nothing(self):
        errors, sent = "model.standard_errors=true", set()
        jobs = [
            (
                errors,
                "align=same_order",
                "--resume",
                "guest.weight=w",
                "hosts.0.disclose_columns=true",
            ),
            ("model.l1=0.01", "validation.folds=2", "guest.label=class", "guest.exclude=firm"),
            (errors, "model.family=poisson", "guest.group=firm", "validation.fraction=0.3"),
            (errors, "model.family=gaussian", "train.solver=adam", "train.max_passes=2"),
            ("privacy.label_epsilon=4", "model.max_vif=10"),
            ("guest.group=firm", "validation.fraction=0.3"),
            ("hosts.0.bins=3", "guest.reasons=1", "hosts.0.disclose_reasons=true"),
        ]
        for hosts, way in ((2, "protocol=arbiter"), (2, RESIDUALS), (1, TWO_PARTY)):
            self.federate(hosts, audit=True)
            for job in jobs:
                self.spy(way, *job)
                self.assertEqual(self.leaks(), set(), (way, job))
                sent |= self.audited()
            self.spy(way, *jobs[-1], command="predict")
            sent |= self.audited()
        self.assertEqual(sorted(sent - documented()), [])
        kinds = [{kind for kind, _, _ in table} for table in (documented(), sent)]
        self.assertEqual(kinds[0] - kinds[1], {"sample-verdict"})  # of large jobs alone

    def test_the_arbiter_decrypts_nothing_or_one_value_a_column_and_pass(self):
        self.federate(2)
        self.spy()
        self.assertEqual(
            [key for key in self.messages() if "crypted" in key[2] and ARBITER in key[:2]], []
        )
        self.federate()
        self.spy(RESIDUALS)
        decrypted = [sent for key, sent in self.messages().items() if key[2] == "decrypted-sums"]
        self.assertEqual(sum(len(integers(sent)) for sent in decrypted), 6 * self.summary["passes"])

    def test_a_missing_protection_shows(self):
        self.federate()
        for fault, shown, *settings in (
            ("decryption masks", "decryption masks", RESIDUALS),
            ("angle masks", "angle masks"),
            ("sum masks", "sum masks"),
            ("randomisers", "randomisers"),
            ("randomisers", "randomisers", TWO_PARTY),
            ("sealing", "randomisers", RESIDUALS),
            ("pads", "pads", TWO_PARTY),
        ):
            with self.subTest(fault):
                self.spy("train.max_passes=3", *settings, fault=fault, status=None)
                self.assertIn(shown, self.leaks())

    def test_impossible_counts_from_a_peer_are_refused(self):
        self.federate()
        for kind in ("exposure", "dispersion", "stance"):
            with self.subTest(kind):
                said = self.spy("model.standard_errors=true", fault=f"all ones in {kind}", status=1)
                self.assertIn(f'"{kind}" message with a value out of range', said)

    def test_a_wrong_key_or_a_garbled_ciphertext_never_becomes_a_model(self):
        self.federate()
        for fault, *settings in (
            ("wrong key",),
            ("public-key",),
            ("encrypted-rows",),
            ("encrypted-gradient", TWO_PARTY),
            ("wrong key", RESIDUALS),
            ("encrypted-shares", RESIDUALS),
            ("encrypted-residuals", RESIDUALS),
            ("masked-sums", RESIDUALS),
        ):
            with self.subTest(fault):
                self.assertRegex(
                    self.spy(*settings, fault=fault, status=1), "error: .*(garbled|key|ciphertext)"
                )
                self.assertEqual(list(self.out.glob("*/model.json")), [])
