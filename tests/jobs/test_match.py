"""Joining on the keys of `match`, in every command."""

import base64
import csv
import hashlib
import json
import subprocess

from formats import zipped
from serving import ServingTest
from standing import StandingTest, ask
from tables import TableTest, logistic

KEYS = [
    {"column": "mail", "kind": "email"},
    {"column": "tel", "kind": "phone", "country": "GB"},
    {"column": "nino", "kind": "code"},
]
PEOPLE = 160
BY_KEY = [40, 40, 40]


def normal(i):
    return f"p{i}@gmail.com", f"+447700900{i:03}", f"QQ{i:06}A"


def typed(i):
    return f"P.{i}+shop@GMail.com", f"07700 900{i:03}", f"qq {i // 100:04}-{i % 100:02} a"


def messy(draw):
    """Person i is found by key i % 4, if there is one. The host lists them backwards."""
    a, b = draw.normal(size=(2, PEOPLE)).round(3)
    ours = [typed(i) for i in range(PEOPLE)]
    theirs = [[k if n >= i % 4 else "" for n, k in enumerate(normal(i))] for i in range(PEOPLE)]
    guest = {"id": [f"g{i}" for i in range(PEOPLE)], "y": logistic(draw, a + 2 * b), "a": a}
    host = {"id": [f"h{i}" for i in range(PEOPLE)], "b": b}
    for n, key in enumerate(KEYS):
        guest[key["column"]] = [row[n] for row in ours]
        host[key["column"]] = [row[n] for row in theirs]
    return guest, {name: list(cells)[::-1] for name, cells in host.items()}


def clean(guest, host):
    """The same people, with one id."""
    ids = [name.replace("h", "g") if int(name[1:]) % 4 < 3 else name for name in host["id"]]
    return {k: guest[k] for k in ("id", "y", "a")}, {"id": ids, "b": host["b"]}


class MatchTest(TableTest):
    def use_keys(self, ours, *theirs, keys=KEYS):
        self.use(ours, *theirs, guest={"match": keys})
        for host in self.job["hosts"]:
            host["match"] = keys

    def matched(self, *settings):
        self.said = self.run_job("match", *settings)
        return {row["id"]: row["key"] for row in self.rows("guest", "matched.csv")}

    def predictions(self, *settings):
        self.run_job("predict", *settings)
        return {r["id"]: float(r["prediction"]) for r in self.rows("guest", "predictions.csv")}


class Waterfall(MatchTest):
    def test_each_row_is_matched_by_its_best_key(self):
        self.use_keys(*messy(self.draw))
        expected = {f"g{i}": KEYS[i % 4]["column"] for i in range(PEOPLE) if i % 4 < 3}
        self.assertEqual(self.matched(), expected)
        self.assertIn("120 of its ids are the guest's too", self.run_job("check"))
        for options in ((), ("--count",)):
            self.run_job("match", *options)
            found = self.read("guest", "match.json")
            self.assertEqual([found[k] for k in ("rows", "matched", "by_key")], [160, 120, BY_KEY])
        self.assertFalse((self.out / "guest/matched.csv").exists())

    def test_a_count_is_of_people_among_people(self):
        guest, host = messy(self.draw)
        months = {name: [*cells, *cells] for name, cells in guest.items()}
        months["month"] = [1] * PEOPLE + [2] * PEOPLE
        months["tel"][:PEOPLE] = [""] * PEOPLE  # they gave it later
        for use, tables in (
            (self.use_keys, (months, host)),
            (self.use, (months, clean(guest, host)[1])),
        ):
            use(*tables)
            self.run_job("match", "--count", 'guest.id=["id","month"]')
            found = self.read("guest", "match.json")
            self.assertEqual([found["rows"], found["matched"]], [160, 120])

    def test_the_model_and_its_scores_are_those_of_clean_ids(self):
        guest, host = messy(self.draw)
        self.use(*clean(guest, host), model={"l2": 0.01})
        self.run_job("fit")
        model, scores = self.pooled(), self.predictions()
        self.use_keys(guest, host)
        for _ in self.each_way("model.l2=0.01"):
            self.assert_near(self.pooled(), model)
            self.assertEqual(self.summary["coverage"]["by_key"], BY_KEY)
        self.assert_near(self.predictions(), scores, 1e-3)
        self.run_job("train", "model.l2=0.01", "guest.share_model=false")
        anonymous = self.predictions()
        self.assert_near(anonymous, scores, 0.02)
        self.assert_near(self.predictions("hosts.0.lookups=logged"), anonymous, 1e-6)
        self.assertIn(("h1",), self.query("SELECT id FROM lookups"))

    def test_two_hosts_must_hold_the_same_key(self):
        guest, host = messy(self.draw)
        second = {name.replace("b", "c"): cells for name, cells in host.items()}
        second |= {"c": self.draw.normal(size=PEOPLE), "mail": [""] * PEOPLE}
        self.use_keys(guest, host, second)
        self.run_job("train")
        self.assertEqual(self.summary["coverage"]["by_key"], [0, 80, 40])
        scores = self.predictions()
        self.assertEqual(len(scores), 120)
        self.assertTrue(0.2 < sum(scores.values()) / 120 < 0.8)
        self.assertIn("takes one host", self.run_job("match", "--count", status=2))

    def test_no_wrong_person_is_joined(self):
        guest = {
            "ann": ("twice@x.org", "07700 900001"),  # the host has her email twice
            "bob": ("couple@x.org", ""),
            "cat": ("couple@x.org", "07700 900003"),
            "dan": ("dan@x.org", ""),
            "eve": ("eve@x.org", "07700 900004"),  # Dan's row has her old number
            "fay": ("n/a", "020 7946 0000 ext. 12"),
            "gus": ("", "4.47701E+11"),
        }
        host = [
            ("twice@x.org", "+447700900001"),
            ("Twice@x.org", ""),
            ("couple@x.org", "+447700900003"),
            ("dan@x.org", "+447700900004"),
            ("n/a", "+442079460000"),
            ("", "4.47701E+11"),
        ]
        mail, tel = zip(*guest.values(), strict=True)
        ours = {"id": list(guest), "mail": mail, "tel": tel, "who": list("abbdefg")}
        mail, tel = zip(*host, strict=True)
        self.use_keys(ours, {"id": [""] * 6, "mail": mail, "tel": tel}, keys=KEYS[:2])
        self.assertEqual(self.matched(), {"ann": "tel", "cat": "tel", "dan": "mail"})
        one_person = self.matched("guest.group=who")
        self.assertEqual(one_person, {"ann": "tel", "bob": "mail", "cat": "mail", "dan": "mail"})

    def test_keys_that_lost_their_zeros_match_if_the_job_says_so(self):
        keys = [{"column": "account", "kind": "code"}, KEYS[1]]
        ours = {"account": ["1234", "234", "0", ""], "tel": ["", "", "", "07700 900001"]}
        theirs = {"account": ["1234", "02-34", "0000", ""], "tel": ["", "", "", "00447700900001"]}
        self.use_keys(ours, theirs, keys=keys)
        self.assertEqual(set(self.matched()), {"0", "3"})
        self.assertEqual(len(self.matched("guest.id_zeros=ignore", "hosts.0.id_zeros=ignore")), 4)

    def test_digests_meet_plain_keys(self):
        guest, host = messy(self.draw)
        forms = {
            "mail": ("sha256", lambda key: hashlib.sha256(key).hexdigest().upper()),
            "tel": ("md5", lambda key: hashlib.md5(key).hexdigest()),
            "nino": ("sha256", lambda key: base64.b64encode(hashlib.sha256(key).digest()).decode()),
        }
        for column, (_, digest) in forms.items():
            host[column] = [digest(cell.encode()) for cell in host[column]]
        self.use_keys(guest, host)
        self.job["hosts"][0]["match"] = [k | {"digest": forms[k["column"]][0]} for k in KEYS]
        self.run_job("match")
        self.assertEqual(self.read("guest", "match.json")["by_key"], BY_KEY)

    def test_bad_keys_are_refused(self):
        self.use_keys(*messy(self.draw))
        for keys, words in (
            (KEYS[:2], "same kinds in the same order"),
            ([KEYS[0], KEYS[1] | {"country": "UK"}, KEYS[2]], "no code of ISO 3166"),
            ([KEYS[0] | {"column": "post"}, *KEYS[1:]], 'no column "post", which "match" names'),
            ([{"column": "mail", "kind": "mail"}], '"kind"'),
            (["mail"], "must list keys such as"),
        ):
            self.assertIn(words, self.run_job("match", f"guest.match={json.dumps(keys)}", status=2))


class PlainIds(MatchTest):
    def test_a_hint_says_when_normalising_would_match_more(self):
        ids = [f"p{i}@example.org" for i in range(200)]
        y, b = self.draw.integers(2, size=200), self.draw.normal(size=200)
        ours = [name.title() if i % 3 == 0 else name for i, name in enumerate(ids)]
        self.use({"id": ours, "y": y}, {"id": ids, "b": b})
        for command in ("match", "fit"):
            self.assertRegex(self.run_job(command), 'about 67 more of our ids.*"kind": "email"')
        self.use({"id": ours, "y": y}, {"id": ours[:120], "b": b[:120]})
        self.assertNotIn("normalised", self.run_job("match"))

    def test_a_zip_of_ids_needs_no_label(self):
        self.use({"y": [0]}, {"b": [1, 2, 3]})
        files = {"ids.csv": "id,region\n1,east\n7,west\n", "README.txt": "Our customers.\n"}
        self.write("guest.csv", zipped(files))
        self.assertEqual(set(self.matched()), {"1"})
        self.write("guest.csv", zipped(files | {"loans.csv": "id,y\n2,0\n"}))
        self.assertEqual(set(self.matched()), {"2"})

    def test_a_match_of_every_row_says_so(self):
        self.use({"id": range(50)}, {"id": range(50)})
        for party in ("guest", "host"):
            self.assertIn(f"{party}: all 50 of our ids are common", self.run_job("match"))
        self.assertIn("guest: all 50 of our ids", self.run_job("match", "--count"))

    def test_a_hosts_few_repeated_ids_join_nobody(self):
        y, b = self.draw.integers(2, size=100), self.draw.normal(size=101)
        self.use({"y": y, "a": b[1:]}, {"id": [*range(100), 7], "b": b})
        self.assertEqual(set(self.matched()), set(map(str, range(100))) - {"7"})
        self.assertIn("2 of our rows share their id", self.said)
        for command in ("fit", "train"):
            self.run_job(command)
            self.assertEqual(self.summary["rows"], 99)
        self.assertNotIn("7", self.predictions())
        self.use({"y": y}, {"id": [i // 2 for i in range(101)], "b": b})
        self.assertIn("100 rows share their id", self.run_job("match", status=2))


class CodedTables(MatchTest):
    """With many ids and no GPU, the guest gets its tags from transfers and not from the curve."""

    ROWS = 5000

    def kinds(self, *settings, party="guest"):
        for log in self.out.glob("*/audit.csv"):
            log.unlink()
        found = self.matched("audit=true", *settings)
        return found, {row["kind"] for row in self.rows(party, "audit.csv")}

    def test_they_join_the_same_rows_as_the_curve(self):
        ids = [f"c{i}" for i in range(3 * self.ROWS)]
        theirs = [*ids[::2], "c4"][::-1]
        for rows, used in ((self.ROWS, "coded-table"), (4000, "blinded-ids")):
            self.use({"id": ids[:rows]}, {"id": theirs}, {"id": ids[::3]})
            found, kinds = self.kinds()
            self.assertEqual(set(found), set(ids[:rows:6]))
            self.assertEqual(kinds & {"coded-table", "blinded-ids"}, {used})
            self.assertIn("2 of our rows share their id", self.said)

    def test_one_key_with_blanks_uses_a_table_and_two_keys_the_curve(self):
        people = range(self.ROWS)
        ours = {"mail": [f"P.{i}@gmail.com" if i % 3 else "" for i in people], "nino": people}
        theirs = {"mail": [f"p{i}@gmail.com" if i % 5 else "" for i in people], "nino": people}
        self.use_keys(ours, theirs, keys=KEYS[:1])
        found, kinds = self.kinds()
        self.assertEqual(set(found), {str(i) for i in people if i % 3 and i % 5})
        self.assertIn("coded-table", kinds)
        self.use_keys(ours, theirs, keys=KEYS[::2])
        found, kinds = self.kinds()
        self.assertEqual(len(found), self.ROWS)
        self.assertNotIn("coded-table", kinds)

    def test_a_count_stays_on_the_curve(self):
        self.use({"id": range(self.ROWS)}, {"id": range(1000, 9000)})
        self.run_job("match", "--count", "audit=true")
        self.assertEqual(self.read("guest", "match.json")["matched"], self.ROWS - 1000)
        self.assertNotIn("coded-table", {row["kind"] for row in self.rows("guest", "audit.csv")})

    def test_the_model_is_the_pooled_one(self):
        a, b = self.draw.normal(size=(2, self.ROWS)).round(3)
        theirs = self.draw.permutation(self.ROWS)[500:]
        self.use({"y": logistic(self.draw, a - b), "a": a}, {"id": theirs, "b": b[theirs]})
        self.run_job("fit")
        pooled = self.pooled()
        self.run_job("train", "protocol=two_party", "crypto.cipher=lattice")
        self.assert_near(self.pooled(), pooled)


class Streaming(MatchTest):
    def test_a_host_holds_only_the_rows_that_match(self):
        """The file is wide and not long, so that it is quick to tag. Some cells span lines."""
        b = self.draw.normal(size=4000).round(3)
        y = logistic(self.draw, b[::20])
        self.use({"id": range(0, 4000, 20), "y": y}, {"b": b}, model={"l2": 0.01})
        self.run_job("fit")
        model, scores = self.pooled(), self.predictions()
        with open(self.folder / "host0.csv", "w", newline="") as file:
            rows = (
                [i, "x" * 4500 + '\n"' * (i % 3), b[i] if i % 10 == 0 else "?!"]
                for i in range(4000)
            )
            csv.writer(file).writerows([["id", "note", "b"], *rows])
        self.job["hosts"][0] |= {"columns": ["b"], "quotes": "standard"}
        self.assertIn("200 of our 4000 ids", self.run_job("train"))
        self.assert_near(self.pooled(), model)
        self.assert_near(self.predictions(), scores, 0.02)

        for party in (self.job["guest"], self.job["hosts"][0]):
            party["match"] = [{"column": "id", "kind": "code"}]
        later = {"id": range(10, 4000, 20), "y": logistic(self.draw, b[10::20])}
        self.job["guest"]["validation"] = self.table("later.csv", later)
        self.run_job("train")
        self.assert_near(self.pooled(), model)
        self.assertEqual(self.summary["coverage"]["by_key"], [200])
        self.assert_near(self.predictions(), scores, 0.02)


class Serving(ServingTest):
    def test_a_request_is_scored_by_its_keys(self):
        own = self.job
        guest, host = messy(self.draw)
        self.use = TableTest.use.__get__(self)
        MatchTest.use_keys(self, guest, host)
        self.job["protocol"] = "two_party"
        self.run_job("fit")
        expected = MatchTest.predictions(self)
        self.job["guest"] |= own["guest"]
        self.job["hosts"][0] |= own["hosts"][0]
        self.http = self.ports["arbiter"]
        self.serve()
        rows = [{name: guest[name][i] for name in guest if name != "y"} for i in range(4)]
        answers = self.score(*rows)
        self.assertEqual([row["matched"] for row in answers], [True, True, True, False])
        self.assert_near(
            [r["prediction"] for r in answers[:3]], [expected[f"g{i}"] for i in range(3)]
        )
        self.assertIn("must be text", self.score(rows[1] | {"tel": 7700900001}, status=422))
        self.assertIn("no key", self.score({"id": "g1", "a": 0}, status=422))


class Standing(StandingTest):
    def enlarge(self, rows, note=""):
        more = self.draw.normal(50, 10, rows - 350).round(2)
        income = [*self.columns["income"], *more]
        self.table("bureau.csv", {"income": income, "note": [note] * rows})
        self.policy["columns"] = ["income"]

    def match(self, *options, status=0):
        said = self.bank.run("match", *options, status=status)
        return said if status else json.loads((self.bank.out / "guest/match.json").read_text())

    def test_tags_are_kept_while_the_file_is_unchanged(self):
        self.enlarge(1200, "x" * 1000)
        host, kept = self.stand(), self.folder / "bureau-state/tags/bank/data"
        self.assertEqual([self.match()["matched"] for _ in range(2)], [300, 300])
        self.assertEqual(host.printed().count("the kept tags"), 1)
        self.assertEqual(kept.stat().st_mode & 0o777, 0o600)
        kept.write_bytes(kept.read_bytes()[:-4] + b"\xff" * 4)
        self.assertIn("damaged", self.match(status=1))
        self.assertEqual(self.match()["matched"], 300)
        path = self.folder / "bureau.csv"
        path.write_bytes(path.read_bytes().replace(b"\n17,", b"\nx7,"))
        self.assertEqual(self.match()["matched"], 299)

        self.assertIn("at least 1000 ids", self.match("--count", status=2))
        self.table("bank.csv", {"id": range(1000, 2000)})
        before = host.printed().count("the kept tags")
        self.assertEqual(self.match("--count")["matched"], 200)
        self.assertEqual(host.printed().count("the kept tags"), before)
        self.assertIn(("match --count",), self.state_rows("SELECT command FROM runs"))
        self.assertEqual(ask(self.http, "/health")[0], 200)

    def test_a_much_larger_host_declines_a_coded_table_and_keeps_its_tags(self):
        self.table("bank.csv", {"id": range(4096)})
        self.enlarge(5000, "x" * 300)
        self.stand()
        kept = self.folder / "bureau-state/tags/bank/data"
        self.assertEqual(self.match()["matched"], 4096)
        self.assertFalse(kept.exists())
        self.enlarge(5000, "x" * 1000)  # its rows are guessed from its size
        self.assertEqual(self.match()["matched"], 4096)
        self.assertTrue(kept.exists())

    def test_a_full_disk_leaves_nothing_behind(self):
        self.enlarge(1200, "x" * 1000)
        host = self.stand()
        self.match()
        self.enlarge(12000, "x" * 100)
        subprocess.run(["prlimit", f"--pid={host.process.pid}", "--fsize=150000"], check=True)
        self.assertIn("its disk may be full", self.match(status=1))
        host.says("cannot write the tags of our rows in .*tags/bank: File too large")
        self.assertEqual(list((self.folder / "bureau-state/tags/bank").iterdir()), [])

    def test_a_second_predict_needs_no_table(self):
        self.enlarge(10000)
        host = self.stand()
        self.bank.train()
        first = self.bank.predict()
        self.assertEqual(self.bank.predict(), first)
        self.assertEqual(host.printed().count("kept its sealed table"), 1)
        self.assertEqual(self.state_rows("SELECT sum(count) FROM scores"), [(600,)])
        self.columns["income"][0] += 30
        self.enlarge(400)
        changed = self.bank.predict()
        self.assertGreater(changed[0], first[0])
        self.assert_near(changed[1:], first[1:], 1e-6)


class Benchmark(TableTest):
    def test_the_named_jobs_run_and_check_their_matches(self):
        names = ("match-million", "match-bureau-kept", "predict-again")
        options = ("--rows=400", "--repeats=1", "--set=crypto.key_bits=1024")
        said = self.vfl("benchmark", *names, *options).stdout
        for stage in ("match", "with kept tags", "predict again"):
            self.assertRegex(said, rf"\n    {stage}: [\d.]+ s, .* GB at the host")
