"""Jobs under tests/transcript/spy.c, which treats the parties as separate companies, and records
every message and each party's own view."""

from collections import defaultdict
from pathlib import Path

from harness import BUILD
from tables import TableTest, np

ARBITER, GUEST, HOST = range(3)


def records(path):
    """Each one's peer, kind, form, and items as rows of bytes."""
    with path.open("rb") as file:
        for head in file:
            peer, kind, form, count, size = head.decode().split()
            items = np.frombuffer(file.read(int(count) * int(size)), np.uint8)
            yield int(peer), kind, form, items.reshape(int(count), int(size))


def integers(messages):
    return [int.from_bytes(item.tobytes(), "little") for items in messages for item in items]


class View:
    """All that a party has after a run: what it received, sent, worked out and wrote."""

    def __init__(self, folder: Path, party: int, output: Path):
        self.received, self.sent, self.own = (defaultdict(list) for _ in range(3))
        self.order, self.forms = [], {}
        for path in sorted(folder.glob("sent.*")):
            sender = int(path.suffix[1:])
            for receiver, kind, form, items in records(path):
                self.forms[kind] = form
                if sender == party:
                    self.sent[kind].append(items)
                if receiver == party:
                    self.received[kind].append(items)
                    self.order.append((sender, kind, items.shape))
        for path in folder.glob(f"own.{party}"):
            for _, kind, _, items in records(path):
                self.own[kind].append(items)
        self.files = {path.name: path.read_bytes() for path in output.glob("*") if path.is_file()}

        keys = [
            line.split() for path in folder.glob("primes") for line in path.read_text().splitlines()
        ]
        keys = {int(p) * int(q): (int(p), int(q)) for p, q in keys}
        self.moduli = list(keys)
        published = [items[:, : items.shape[1] // 3] for items in self.sent.get("public-key", [])]
        relayed = [items[:, : items.shape[1] // 3] for items in self.received.get("public-key", [])]
        own = set(integers(published)) - set(integers(relayed))
        self.primes = keys[own.pop()] if own else None

    def decrypt(self, ciphertext):
        """With its own key, whichever key the ciphertext is under."""
        p, q = self.primes
        parts = [
            (pow(ciphertext, a - 1, a * a) - 1) // a * pow(-b, -1, a) for a, b in ((p, q), (q, p))
        ]
        return (parts[0] * q * pow(q, -1, p) + parts[1] * p * pow(p, -1, q)) % (p * q)

    def numbers(self, kind):
        return [items.view(float) for items in self.own[kind]]


class SpiedTest(TableTest):
    policy = "refuse"

    def spy(self, *settings, fault="", command="train", status=0, **environment):
        for pattern in ("sent.*", "own.*", "primes", "out/*/audit.csv"):
            for path in self.folder.glob(pattern):
                path.unlink()
        words = [BUILD / "tests/spied-vfl", *self.words(command, *settings)]
        done = self.run_command(words, status, VFL_SPY_FAULT=fault, **environment)
        self.status = done.returncode
        return done.stderr

    def messages(self):
        """By sender, receiver and kind: each message's items, as rows of bytes."""
        sent = defaultdict(list)
        for path in self.folder.glob("sent.*"):
            for peer, kind, _, items in records(path):
                sent[int(path.suffix[1:]), peer, kind].append(items)
        return sent

    def view(self, party=HOST):
        """Of the last run, in which the hosts have their default names."""
        name = ["arbiter", "guest", "host", "host2"][party]
        return View(self.folder, party, self.out / name)
