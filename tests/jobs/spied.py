"""Jobs under tests/transcript/spy.c, which records every message and each party's own view."""

from collections import defaultdict

from harness import BUILD
from tables import TableTest, np

ARBITER, GUEST, HOST = range(3)


class SpiedTest(TableTest):
    def spy(self, *settings, fault="", command="train", status=0):
        for pattern in ("sent.*", "view.*", "moduli"):
            for path in self.folder.glob(pattern):
                path.unlink()
        words = [BUILD / "tests/spied-vfl", *self.words(command, *settings)]
        return self.run_command(words, status, VFL_SPY_FAULT=fault).stderr

    def messages(self):
        """By sender, receiver and kind: each message's items, as rows of bytes."""
        sent = defaultdict(list)
        for path in self.folder.glob("sent.*"):
            with path.open("rb") as file:
                for head in file:
                    peer, kind, count, size = head.decode().split()
                    items = np.frombuffer(file.read(int(count) * int(size)), np.uint8)
                    key = int(path.suffix[1:]), int(peer), kind
                    sent[key].append(items.reshape(int(count), int(size)))
        return sent

    def view(self, party=HOST):
        """Its training rows' numbers, their encoded columns, and each batch's X'y."""
        values = np.fromfile(self.folder / f"view.{party}")
        rows, columns = values[:2].astype(int)
        index, x, anchors = np.split(values[2:], [rows, rows * (1 + columns)])
        x, anchors = x.reshape(columns, rows).T, anchors.reshape(-1, columns)
        batches = np.array(np.split(x, len(anchors)))  # an anchor is the mean of x (1/2 - y)
        return index.astype(int), x, batches.sum(1) / 2 - anchors * batches.shape[1]
