"""Channels, identities, the audit log and the alignment of ids, between real ranks."""

import csv
import random
import re
import stat

from scenes import SceneTest

PARTIES = ["arbiter", "guest", "host"]


class Channels(SceneTest):
    def test_messages_of_every_size_arrive_whole(self):
        printed = self.play("exchange", ranks=3)
        self.assertEqual(printed.count("unauthenticated"), 1)
        self.play("exchange")

    def test_shards_reach_their_peers_and_siblings(self):
        for ranks in [0, 6]:
            printed = self.play("exchange", "shards=2", ranks=ranks)
            self.assertIn("guest: local rank 2", printed)
            self.assertIn("host/1: local rank 5", printed)

    def test_the_audit_log_accounts_for_every_byte(self):
        printed = self.play("greet", "audit=true")
        logs = {}
        for party in PARTIES:
            with open(self.out / party / "audit.csv", newline="") as file:
                header, *logs[party] = csv.reader(file)
            self.assertEqual(header, ["direction", "peer", "kind", "count", "size"])
        sent = [row[2:] for row in logs["host"] if row[:2] == ["sent", "guest"]]
        received = [row[2:] for row in logs["guest"] if row[:2] == ["received", "host"]]
        self.assertEqual(sent, received)
        self.assertEqual([row[0] for row in sent], ["hello", "settings", "ready", "goodbye"])
        self.assertEqual(sent[2], ["ready", "3", "8"])

        # To each of two peers: three messages, each with a frame and the heads of two pieces.
        payload = sum(int(count) * int(size) for _, count, size in sent)
        reported = int(re.search(r"host: greeted after sending (\d+)", printed)[1])
        self.assertEqual(reported, 2 * (payload + 3 * (48 + 2 * 24)))


class Identities(SceneTest):
    def setUp(self):
        super().setUp()
        self.keys = {name: self.make_key(name) for name in [*PARTIES, "other"]}

    def make_key(self, name):
        return self.vfl("identity", f"{name}.key").stdout.strip()

    def copy_for(self, party, **pins):
        """A job that pins everyone, and names only this party's secret."""
        entries = {name: {"identity": pins.get(name, self.keys[name])} for name in PARTIES}
        entries[party]["identity_file"] = f"{party}.key"
        return {"hosts": [entries.pop("host")], **entries}

    def test_a_key_is_private_and_never_replaced(self):
        path = self.folder / "guest.key"
        before = path.read_text()
        self.assertRegex(before, r"\Avfl-identity-1 [0-9a-f]{64}\n\Z")
        self.assertEqual(stat.S_IMODE(path.stat().st_mode), 0o600)
        self.assertEqual(self.make_key("guest"), self.keys["guest"])
        self.assertEqual(path.read_text(), before)
        self.assertEqual(len(set(self.keys.values())), 4)
        self.assertNotIn(self.keys["guest"], before)

        path.chmod(0o644)
        self.assertIn("other users may read", self.vfl("identity", path).stderr)
        for text in ["", "notes\n", before[:-3], before.replace("-1", "-2"), before + "00"]:
            self.write("bad.key", text)
            self.assertIn("not an identity file", self.vfl("identity", "bad.key", status=2).stderr)
            self.assertEqual((self.folder / "bad.key").read_text(), text)
        self.assertIn("cannot write", self.vfl("identity", "no/folder.key", status=1).stderr)
        self.assertIn("give one file", self.vfl("identity", status=2).stderr)

    def test_pinned_parties_meet(self):
        printed = self.play_copies("greet", map(self.copy_for, PARTIES))
        self.assertIn("authenticated by the pinned identities", printed)
        self.assertNotIn("unauthenticated", printed)

    def test_a_party_with_another_key_is_refused(self):
        host = self.copy_for("host", host=self.keys["other"])
        host["hosts"][0]["identity_file"] = "other.key"
        copies = [self.copy_for("arbiter"), self.copy_for("guest"), host]
        printed = self.play_copies("greet", copies, status=2)
        self.assertIn(f"host shows the identity {self.keys['other']}", printed)
        self.assertNotIn("guest: greeted", printed)


class Alignment(SceneTest):
    def align(self, lists, *settings, status=0):
        """`lists` holds the guest's ids, then each host's."""
        paths = [
            self.write(f"{party}.csv", "id,y\n" + "".join(f"{key},1\n" for key in ids))
            for party, ids in enumerate(lists)
        ]
        hosts = [{"data": path} for path in paths[1:]]
        self.job = self.write_job({"guest": {"data": paths[0]}, "hosts": hosts})
        return self.play("align", *settings, status=status)

    def listed(self, party):
        return (self.folder / party).read_text().splitlines()

    def test_every_party_gets_the_ids_common_to_all_in_sorted_order(self):
        everyone = [f"{start}{i}" for start in ["", "customer-", "é"] for i in range(400)]
        draw = random.Random(1)
        lists = [draw.sample(everyone, size) for size in (901, 1000, 803, 1200)]
        common = sorted(set.intersection(*map(set, lists)), key=str.encode)
        printed = self.align(lists)
        for party in ["guest", "host", "host2", "host3"]:
            self.assertEqual(self.listed(party), common)
        self.assertIn(f"host2: {len(common)} of our 803 ids", printed)

    def test_ids_are_compared_as_text(self):
        printed = self.align([["007", "008"], ["7", "8"]], status=2)
        self.assertRegex(printed, "no common ids.*compared as text")

    def test_hosts_that_share_nothing_with_each_other(self):
        printed = self.align([["a", "b"], ["a"], ["b"]], status=2)
        self.assertIn("no common ids between the guest and all the hosts", printed)

    def test_same_order_keeps_the_order_and_checks_it(self):
        ids = [str(i) for i in range(20000, 0, -1)]
        self.align([ids, ids, ids], "align=same_order")
        self.assertEqual(self.listed("host2"), ids)
        swapped = [*ids[:-2], ids[-1], ids[-2]]
        self.assertIn("ids differ", self.align([ids, ids, swapped], "align=same_order", status=2))
        self.assertIn("19999", self.align([ids, ids[1:]], "align=same_order", status=2))
