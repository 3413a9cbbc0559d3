"""Each party's whole view of a job between companies. A host's must be distributed alike whatever
the labels, weights and dates: what it can read is equal, and the rest is uniform."""

import base64
import json
import re

from spied import ARBITER, GUEST, HOST, SpiedTest, integers
from tables import logistic, np

FEATURES, RESIDUALS = "crypto.layout=features", "crypto.layout=residuals"
TWO_PARTY = "protocol=two_party"
LATTICE = "crypto.cipher=lattice"
WAYS = (FEATURES, RESIDUALS, TWO_PARTY)
ROWS = 240
WIDE = 80  # columns, whose sums take enough ciphertexts for a test of their seals

# Shares that are integers, and so are uniform in all but their highest bits.
INTEGERS = {"remainders", "penalty-shares"}
# Ciphertexts that go back to their key's owner.
RETURNED = {"masked-sums", "masked-hessian", "encrypted-scores", "encrypted-gradient"}
RETURNED |= {"rotated-hessian", "encrypted-variances", "encrypted-step", "encrypted-counts"}
# What the guest and the arbiter are meant to learn something from. A host has no such list.
OPENED = {
    GUEST: {
        "loss-shares",
        "encrypted-gradient",
        "encrypted-counts",
        "encrypted-step",
        "rotated-hessian",
        "encrypted-variances",
    },
    ARBITER: {"shuffled-scores"},
}


def is_uniform(pieces):
    """By a chi-squared test of the bytes, at ten deviations, and by no word coming twice."""
    data = np.concatenate([piece.ravel() for piece in pieces])
    mean = max(len(data), 1) / 256
    words = data[: len(data) // 8 * 8].view(np.uint64)
    squares = np.sum((np.bincount(data, minlength=256) - mean) ** 2) / mean
    return squares < 480 and len(np.unique(words)) == len(words)


def random_part(kind, items):
    """The first and last bytes of a point, or of a number under a modulus, are not uniform."""
    if kind in INTEGERS:
        return items[:, :8]
    if kind == "lattice-shares":
        return items[:, 6:]
    return items[:, 1:-1] if items.shape[1] >= 32 else items


def decrypted(view, kind):
    """Some of each message, as the party's own key opens it. An inverse's shares are integers."""
    ciphertexts = integers([items[:4] for items in view.received[kind][:8]])
    length = 16 if kind == "masked-hessian" else 127
    plaintexts = [view.decrypt(c).to_bytes(128, "little")[:length] for c in ciphertexts]
    return [np.frombuffer(plaintext, np.uint8) for plaintext in plaintexts]


def is_sealed(view, ciphertexts):
    """A product of the owner's ciphertexts has a Jacobi symbol of 1, and r^n makes that random."""
    p, q = view.primes
    ones = [(pow(c, p // 2, p) == 1) == (pow(c, q // 2, q) == 1) for c in ciphertexts[:40]]
    return len(ones) < 24 or not all(ones)


def has_fresh_randomisers(view, kind):
    """Modulo n a ciphertext is its randomiser alone. None may be 1, or one that was seen before."""
    sent = [
        m for k, all_sent in view.sent.items() if view.forms[k] == "encrypted" for m in all_sent
    ]
    for n in view.moduli:
        known = {1} | {c % n for c in integers(sent)}
        found = [c % n for c in integers(view.received[kind])]
        if len(set(found) - known) < len(found):
            return False
    return True


def lattice_flaws(view):
    """In the replies that a party has made, and in those that it has decrypted."""
    found = set()
    added = view.own.get("lattice-randomisers")
    if added and not is_uniform([items[:, :6] for items in added]):
        found.add("lattice randomisers")
    if "lattice-plaintexts" in view.own:
        fractions = np.concatenate(view.own["lattice-plaintexts"])
        if not is_uniform([fractions[:, 6:]]):
            found.add("lattice masks")
        # A sum of labels ends in zeros, so without a flood only the noise lies below its share.
        below = fractions[:, 4:6].copy().view(np.int16)
        if np.sum((below == 0) | (below == -1)) > 5:
            found.add("floods")
    return found


CLOCK = re.compile(r"\d{4}-\d\d-\d\d(T[\d:]+Z| \d\d:\d\d UTC)|[\d.]+ m?s\b")


def flaws(view, opened):
    """What is not as random as it should be, in all that a party has and cannot read."""
    found = lattice_flaws(view)
    for kind, messages in view.received.items():
        if view.forms[kind] == "plain" or kind == "public-key":
            continue
        encrypted = view.forms[kind] == "encrypted"
        if kind not in opened and not is_uniform([random_part(kind, m) for m in messages]):
            found.add(kind)
        if encrypted and not has_fresh_randomisers(view, kind):
            found.add(f"randomisers of {kind}")
        if not encrypted or view.primes is None:
            continue
        if kind not in opened and not is_uniform(decrypted(view, kind)):
            found.add(f"plaintexts of {kind}")
        if kind in RETURNED and not is_sealed(view, integers(messages)):
            found.add(f"seals of {kind}")
    # A sigmoid is under 1, so the bytes above a share's point must be its mask's.
    for kind, part in (("shares", slice(4, 8)), ("angles", slice(4))):
        if kind in view.own and not is_uniform([items[:, part] for items in view.own[kind]]):
            found.add(kind)
    return found


def readable(view):
    """All that a host can read, less what is drawn afresh for every run."""
    run = view.received["run-id"][0].tobytes().rstrip(b"\0")
    plain = {
        kind: [items.tobytes() for items in messages]
        for kind, messages in view.received.items()
        if view.forms[kind] == "plain" and kind not in ("run-id", "id-digest", "common-ids")
    }
    files = {name: text.replace(run, b"").decode() for name, text in view.files.items()}
    model = json.loads(files["model.json"])
    model.get("blur", {}).pop("key", None)
    if "basis" in model:  # it is B = W R for a fresh rotation R, which B B' leaves out
        basis = np.frombuffer(base64.b64decode(model["basis"]))
        basis = basis.reshape(round(len(basis) ** 0.5), -1)
        model["basis"] = (basis @ basis.T).round(6).tolist()
    files["model.json"] = model
    for name in ("record.json", "report.html"):
        files[name] = CLOCK.sub("", files[name])
    files["audit.csv"] = sorted(files["audit.csv"].splitlines())  # greetings come in any order
    lines = [items.tobytes() for items in view.own["lines"]]
    return plain | files | {"order": view.order, "lines": lines}


class Transcripts(SpiedTest):
    def setUp(self):
        super().setUp()
        self.a, self.c = self.draw.normal(size=(2, ROWS))
        self.b = self.draw.normal(size=(3, ROWS))

    def federate(self, second=False, hosts=1, columns=3, **keys):
        """The second set of labels, weights and dates has little in common with the first."""
        z = 1.5 * self.b[1] - self.a - 1 if second else self.a + self.b[0] + self.c
        months = np.where(self.b[2] > 0.3, 6, 1) if second else self.draw.integers(1, 7, ROWS)
        guest = {
            "y": logistic(self.draw, z),
            "a": self.a,
            "w": self.draw.choice([0, 1, 1, 1.5] if second else [1, 2], ROWS),
            "day": [f"2024-{month:02}-05" for month in months],
            "firm": np.arange(ROWS) // 2,
        }
        more = np.random.default_rng(2).normal(size=(columns - 3, ROWS))
        host = {f"b{j}": column for j, column in enumerate([*self.b, *more])}
        self.use(guest, *[host, {"c": self.c}][:hosts], audit=True, **keys)
        self.job["guest"]["columns"] = ["a"]

    def views(self):
        last = HOST + len(self.job["hosts"])
        return {party: self.view(party) for party in range(ARBITER, last)}

    def flaws(self):
        found = set()
        for party, view in self.views().items():
            found |= {(party, flaw) for flaw in flaws(view, OPENED.get(party, ()))}
        return found

    def on_schedule(self, *settings, fault=""):
        """It gives what the hosts print."""
        said = self.spy(
            "train.max_passes=3", *settings, fault=fault, status=None, VFL_SPY_SCHEDULE=""
        )
        self.assertNotIn("error", said)
        return sorted(line for line in said.splitlines() if line.startswith("host"))

    def differences(self, *settings, hosts=1, columns=3):
        """The parts of the hosts' views that the labels, weights and dates change."""
        seen = []
        for second in (False, True):
            self.federate(second, hosts, columns)
            printed = self.on_schedule(*settings)
            self.assertEqual(self.flaws(), set())
            views = self.views()
            seen.append({"printed": printed})
            for host in range(HOST, HOST + hosts):
                seen[-1] |= {f"{host} {key}": part for key, part in readable(views[host]).items()}
        return {key for key in seen[0] | seen[1] if seen[0].get(key) != seen[1].get(key)}

    def assert_blind(self, *settings, **shape):
        for way in WAYS:
            with self.subTest(way):
                hosts = 1 if way == TWO_PARTY else shape.get("hosts", 1)
                found = self.differences(way, *settings, **shape | {"hosts": hosts})
                self.assertEqual(found, set())

    def test_a_hosts_view_is_alike_for_other_labels(self):
        self.assert_blind("validation.fraction=0.3")

    def test_a_hosts_view_is_alike_for_other_labels_weights_and_dates(self):
        self.assert_blind(
            "guest.weight=w", "guest.date=day", "validation.after=2024-04-30", hosts=2
        )

    def test_a_hosts_view_is_alike_for_other_counts_in_batches(self):
        self.assert_blind("model.family=poisson", "train.solver=sgd", "train.batch_size=120")

    def test_an_open_hosts_view_is_alike_although_the_guest_bins_it_by_the_labels(self):
        self.assert_blind("hosts.0.disclose=sums", "hosts.0.bins=3", "hosts.0.binning=woe")

    def test_an_open_hosts_view_is_alike_although_the_guest_merges_and_drops_its_bins(self):
        self.assert_blind("hosts.0.disclose=sums", "hosts.0.bins=auto", "hosts.0.min_iv=0.1")

    def test_a_host_is_not_told_which_rows_of_a_validation_file_were_trained_on(self):
        self.federate()
        y, told = logistic(self.draw, self.a), []
        for changed in (np.arange(ROWS) < 100, self.b[0] > 0):
            later = self.table("later.csv", {"y": y, "a": self.a + changed})
            for way in (FEATURES, TWO_PARTY):
                self.spy(way, f"guest.validation={later}")
                self.assertEqual(self.summary["validation_metrics"]["rows"], changed.sum())
                told.append(readable(self.view())["rows"])
        self.assertEqual(told, told[:1] * 4)

    def test_label_noise_is_not_bypassed_by_an_earlier_fit(self):
        noisy = "privacy.label_epsilon=1"
        self.federate()
        self.spy("output=exact")
        self.assertIn("warm_start is not used", self.spy(noisy, "train.warm_start=exact"))
        self.assertNotIn("start-size", self.view().received)

        self.spy("hosts.0.max_passes=3", status=2)
        self.assertIn("settings have changed", self.spy(noisy, "--resume", status=2))
        self.assertIn("resuming after pass", self.spy("--resume"))

    def test_a_shared_model_shows_as_a_difference(self):
        found = self.differences("guest.share_model=true")
        self.assertLessEqual({f"{HOST} shared-model", f"{HOST} model.json"}, found)

    def test_whole_jobs_leave_every_view_random(self):
        errors = "model.standard_errors=true"
        jobs = [
            (errors, "guest.weight=w", "guest.group=firm", "validation.fraction=0.3"),
            (errors, "model.family=gaussian", "model.l2=auto"),
            ("model.l1=0.01", "hosts.0.disclose=sums", "align=same_order"),
        ]
        for way in WAYS:
            self.federate(hosts=1 if way == TWO_PARTY else 2)
            if way != TWO_PARTY:
                self.job["hosts"][1]["disclose"] = "sums"
            for job in jobs:
                with self.subTest(way=way, job=job):
                    self.spy(way, *job)
                    self.assertEqual(self.flaws(), set())

    def test_what_the_guest_and_the_arbiter_can_read(self):
        everyone = {"hello", "settings", "stance", "ready", "goodbye"}
        guest = {
            "tag-count",
            "id-digest",
            "exposure",
            "column-outline",
            "row-lengths",
            "device-speed",
        }
        guest |= {"null-direction", "newton-step", "metrics"}
        arbiter = {"run-id", "row-counts", "checkpoints", "request", "column-counts", "layout"}
        arbiter |= {"hessian-scale", "hidden-gradient", "list-outline", "shuffled-labels"}
        self.federate(hosts=2)
        for way in (FEATURES, RESIDUALS):
            self.spy(way)
            for party, allowed in ((GUEST, guest), (ARBITER, arbiter)):
                view = self.view(party)
                plain = {kind for kind in view.received if view.forms[kind] == "plain"}
                self.assertEqual(plain - everyone, allowed)
                plain.discard("shuffled-labels")
                sizes = [len(items) for kind in plain for items in view.received[kind]]
                self.assertLess(max(sizes), 10)  # nothing with a number for each row

    def test_the_arbiter_ranks_shuffled_rows_under_fresh_masks(self):
        self.federate()
        orders = []
        for _ in range(2):
            self.spy()
            received = self.view(ARBITER).received
            guests, hosts = received["shuffled-scores"]
            self.assertTrue(is_uniform([guests]) and is_uniform([hosts]))
            orders.append((guests.view(np.int64) + hosts.view(np.int64)).ravel() / 2**32)
        self.assert_near(*np.sort(orders), 1e-3)
        self.assertLess(abs(np.corrcoef(orders)[0, 1]), 0.4)

    def test_a_missing_protection_shows(self):
        for fault, way, *shown in (
            ("guest's masks modulo n", FEATURES, (HOST, "plaintexts of masked-sums")),
            ("guest's masks modulo n", TWO_PARTY, (HOST, "plaintexts of masked-sums")),
            ("guest's masks modulo n", RESIDUALS, (ARBITER, "plaintexts of masked-sums")),
            ("host's masks modulo n", TWO_PARTY, (GUEST, "plaintexts of encrypted-scores")),
            ("guest's r^n", FEATURES, (HOST, "seals of masked-sums")),
            ("host's r^n", TWO_PARTY, (GUEST, "seals of encrypted-scores")),
            ("guest's randomisers", RESIDUALS, (HOST, "randomisers of encrypted-residuals")),
            ("guest's randomisers", TWO_PARTY, (HOST, "randomisers of encrypted-coefficients")),
            ("host's randomisers", FEATURES, (GUEST, "randomisers of encrypted-rows")),
            ("masks on coefficients", FEATURES, (ARBITER, "masked-coefficients")),
            ("masks on rows", FEATURES, (GUEST, "masked-rows")),
            ("masks on angles", FEATURES, (ARBITER, "angles")),
            ("masks from seeds", FEATURES, (ARBITER, "masked-factors")),
            ("pads", TWO_PARTY, (HOST, "transfer-answer"), (HOST, "shares")),
        ):
            with self.subTest(fault=fault, way=way):
                self.federate(columns=WIDE if fault == "guest's r^n" else 3)
                self.spy(way, "train.max_passes=4", fault=fault, status=None)
                self.assertLessEqual(set(shown), self.flaws())

    def test_a_hosts_view_is_alike_under_the_lattice_cipher(self):
        self.assertEqual(self.differences(LATTICE, TWO_PARTY), set())
        self.assertEqual(self.differences(LATTICE, hosts=2), set())

    def test_a_missing_protection_of_a_lattice_reply_shows(self):
        self.federate(columns=12)
        for fault, party in (
            ("lattice randomisers", HOST),
            ("lattice masks", GUEST),
            ("floods", GUEST),
        ):
            with self.subTest(fault):
                self.spy(LATTICE, TWO_PARTY, "train.max_passes=2", fault=fault, status=None)
                self.assertEqual(lattice_flaws(self.view(party)), {fault})

    def test_packed_residuals_between_two_parties_are_masked_and_sealed(self):
        self.assertEqual(self.differences(TWO_PARTY, RESIDUALS, columns=8), set())
        for fault, shown in (
            ("guest's masks modulo n", (HOST, "plaintexts of masked-sums")),
            ("host's masks modulo n", (GUEST, "plaintexts of masked-sums")),
            ("host's r^n", (GUEST, "seals of masked-sums")),
            ("guest's randomisers", (HOST, "randomisers of encrypted-shares")),
        ):
            with self.subTest(fault):
                self.spy(TWO_PARTY, RESIDUALS, "train.max_passes=4", fault=fault, status=None)
                self.assertIn(shown, self.flaws())

    def test_the_sums_of_a_wide_host_are_sealed(self):
        self.federate(columns=WIDE)
        self.spy(FEATURES, "train.max_passes=4", status=None)
        self.assertGreaterEqual(len(integers(self.view().received["masked-sums"])), 24)
        self.assertEqual(self.flaws(), set())

    def test_impossible_counts_from_a_peer_are_refused(self):
        self.federate()
        for kind in ("stance", "exposure", "request", "column-outline", "column-counts"):
            with self.subTest(kind):
                said = self.spy(fault=f"all ones in {kind}", status=1)
                self.assertIn(f'"{kind}" message with a value out of range', said)

    def test_a_host_ends_cleanly_on_stray_requests(self):
        self.federate()
        for seed in range(24):
            with self.subTest(seed):
                bins = ("hosts.0.disclose=sums", "hosts.0.bins=3")[: seed % 3]
                said = self.spy(*bins, fault=f"stray request {seed}", status=None)
                self.assertIn("error: ", said)
                self.assertIn(self.status, (1, 2))

    def test_a_wrong_key_or_a_garbled_ciphertext_never_becomes_a_model(self):
        self.federate()
        for fault, way in (
            ("wrong key", FEATURES),
            ("public-key", FEATURES),
            ("encrypted-rows", FEATURES),
            ("masked-sums", FEATURES),
            ("encrypted-gradient", TWO_PARTY),
            ("encrypted-coefficients", TWO_PARTY),
            ("wrong key", RESIDUALS),
            ("encrypted-shares", RESIDUALS),
            ("encrypted-residuals", RESIDUALS),
            ("masked-sums", RESIDUALS),
        ):
            with self.subTest(fault=fault, way=way):
                said = self.spy(way, fault=fault, status=1)
                self.assertRegex(said, "error: .*(garbled|key|ciphertext)")
                self.assertEqual(list(self.out.glob("*/model.json")), [])
