"""The table of messages, held against the sources, the manual, and the logs and reports of runs."""

import collections
import csv
import html
import re
import unittest

from harness import ROOT
from pooled import TrainingTest, synthetic

TABLE = ROOT / "fl" / "net" / "kinds.c"
ROLES = {"all": {"arbiter", "guest", "host"}, "data": {"guest", "host"}}
Kind = collections.namedtuple("Kind", "senders receivers form sentence")
CLOSED = ("guest.share_model=false", "hosts.0.disclose=nothing")


def roles(text):
    return set().union(*(ROLES.get(word, {word}) for word in re.findall(r"\w+", text.lower())))


def read_table():
    row = r'\{"([a-z-]+)",([^,]+),([^,]+),\s*VFL_FORM_(\w+),\s*\w+,((?:\s*"[^"]*")+)\}'
    return [
        (name, Kind(roles(senders), roles(to), form.lower(), "".join(text.split('"')[1::2])))
        for name, senders, to, form, text in re.findall(row, TABLE.read_text())
    ]


KINDS = dict(read_table())


class Table(unittest.TestCase):
    def test_each_kind_has_one_row_and_one_sentence(self):
        self.assertEqual(len(KINDS), TABLE.read_text().count('    {"'))
        for name, kind in KINDS.items():
            self.assertRegex(kind.sentence, r"^[A-Z][^.]+\.$", name)

    def test_no_row_is_unused(self):
        sources = "".join(p.read_text() for p in (ROOT / "fl").rglob("*.c") if p != TABLE)
        self.assertEqual([name for name in KINDS if f'"{name}"' not in sources], [])

    def test_the_manual_agrees(self):
        """A line of the manual has some kinds of one form, and the roles that any of them has."""
        page = (ROOT / "docs" / "messages.md").read_text()
        listed = []
        for line in re.findall(r"^\| (`.*) \|$", page, re.MULTILINE):
            names, senders, receivers, form, _ = line.split(" | ")
            names = re.findall("`(.*?)`", names)
            listed += names
            self.assertEqual({KINDS[name].form for name in names}, {form}, line)
            for field, said in (("senders", senders), ("receivers", receivers)):
                allowed = set().union(*(getattr(KINDS[name], field) for name in names))
                self.assertEqual(roles(said), allowed - {"shard"} or allowed, line)
        self.assertCountEqual(listed, KINDS)


class Page(TrainingTest):
    def logged(self, party):
        """The number of messages of each kind, by peer and direction."""
        with open(self.out / party / "audit.csv", newline="") as file:
            lines = csv.DictReader(file)
            return collections.Counter((at["peer"], at["kind"], at["direction"]) for at in lines)

    def shown(self, party):
        """The same from the reviewer's page, whose words must be the table's."""
        counts = {}
        page = (self.out / party / "report.html").read_text()
        for peer, table in re.findall(r"<h3>Messages with (\w+)</h3>(.*?)</table>", page, re.S):
            for name, *cells in re.findall("<tr><th>([a-z-]+)</th>" + "<td>(.*?)</td>" * 4, table):
                form, sent, received, sentence = map(html.unescape, cells)
                self.assertEqual((form, sentence), (KINDS[name].form, KINDS[name].sentence))
                for direction, cell in (("sent", sent), ("received", received)):
                    if cell:
                        counts[peer, name, direction] = int(cell.split()[0].replace(",", ""))
        return counts

    def test_the_page_lists_what_the_audit_log_does(self):
        self.federate(synthetic(rows=60))
        for protocol in ("arbiter", "two_party"):
            self.train("audit=true", f"protocol={protocol}", *CLOSED)
            for party in self.names:
                # These two are still to come when the report is written.
                logged, shown = (
                    {key: n for key, n in counts.items() if key[1] not in ("ready", "goodbye")}
                    for counts in (self.logged(party), self.shown(party))
                )
                self.assertGreater(len(shown), 20)
                self.assertEqual(shown, logged)
                (self.out / party / "audit.csv").unlink()

    def test_a_blind_host_can_read_nothing_but_sizes_rows_and_requests(self):
        readable = {"hello", "settings", "stance", "run-id", "row-counts", "checkpoints", "ready"}
        readable |= {"goodbye", "id-digest", "rows", "consent", "column-counts", "row-width"}
        readable |= {"request", "series", "layout", "link-probe"}
        self.federate(synthetic(rows=60))
        for protocol in ("arbiter", "two_party"):
            self.train("audit=true", f"protocol={protocol}", "model.standard_errors=true", *CLOSED)
        received = {kind for _, kind, way in self.logged("host1") if way == "received"}
        self.assertIn("encrypted-inverse", received)
        self.assertLessEqual({kind for kind in received if KINDS[kind].form == "plain"}, readable)
