"""vfl serve: one applicant at a time, over HTTP."""

import json
import os
import time
from concurrent.futures import ThreadPoolExecutor

from harness import VFL
from parties import Party
from serving import ServingTest


class Answers(ServingTest):
    def test_they_are_those_of_predict(self):
        guest = {"bins": 4, "reasons": 2, "unmatched": "guest_only"}
        self.train(guest=guest, host={"bins": 4}, scorecard={"pdo": 20})
        for lookups, disclosed in (("anonymous", True), ("anonymous", False), ("logged", True)):
            self.job["hosts"][0] |= {"lookups": lookups, "disclose_reasons": disclosed}
            self.run_job("predict")
            expected = self.rows("guest", "predictions.csv")
            parties = self.serve()
            found = self.score(*range(400))
            for ours, theirs in zip(found, expected, strict=True):
                for key in ("prediction", "points"):
                    self.assertAlmostEqual(ours[key], float(theirs[key]), delta=1e-9)
                for key in ("id", "reason_1", "reason_2"):
                    self.assertEqual(ours[key] or "", theirs[key])
                self.assertEqual(ours["matched"], theirs["matched"] == "true")
            with ThreadPoolExecutor(8) as pool:
                singly = [rows[0] for rows in pool.map(self.score, range(320, 400))]
            self.assertEqual(singly, found[320:])
            self.assertEqual((self.out / "host/lookups.csv").exists(), lookups == "logged")
            for party in parties:
                party.process.terminate()
                party.process.wait(20)
        log = self.rows("host", "lookups.csv")
        self.assertEqual(len(log), 880)
        self.assertEqual(
            [(row["id"], row["found"]) for row in log[359:361]], [("359", "true"), ("360", "false")]
        )

    def test_bad_requests_name_their_cause(self):
        self.train()
        self.serve()
        row = self.applicant(1)
        self.assertEqual(self.score(399), [{"id": "399", "prediction": None, "matched": False}])
        self.assertEqual(
            self.score(row | {"id": 1})[0]["prediction"], self.score(1)[0]["prediction"]
        )
        for body, status, cause in (
            ("{", 400, "line 1"),
            ("", 400, "request"),
            (b'{"rows": "\xff"}', 400, "UTF-8"),
            ("[" * 5000, 400, "request"),
            ({"rows": []}, 400, "1 to 1000 rows"),
            ({"rows": [row] * 1001}, 400, "1 to 1000 rows"),
            ({"rows": [row, 3]}, 400, "row 2"),
            ({"rows": [{"a": 1}]}, 400, '"id"'),
            ({"rows": [row | {"a": [1]}]}, 400, '"a" in row 1'),
            ({"rows": [row, row | {"a": "many"}]}, 422, "row 2"),
            ({"rows": [{"id": 1, "kind": "own"}]}, 422, '"a"'),
            (" " * (5 << 20), 413, "4 MiB"),
        ):
            with self.subTest(cause):
                self.assertIn(cause, self.ask("/score", body, status))
        self.assertIn("POST", self.ask("/score", status=405))
        self.assertIn("/health", self.ask("/other", status=404))
        self.assertIn("web pages", self.score(1, status=403, headers={"Origin": "http://a.test"}))

    def test_a_row_s_answer_does_not_depend_on_the_other_rows(self):
        self.train()
        self.serve()
        partial = {"id": "2", "kind": "own"}
        self.assertIn('row 1 has no "a"', self.score(partial, status=422))
        self.assertIn('row 2 has no "a"', self.score(1, partial, status=422))
        capitals = {key.upper(): cell for key, cell in self.applicant(2).items()}
        self.assertEqual(self.score(1, capitals), self.score(1, 2))

    def test_an_exposure_is_given_in_every_row_or_in_none(self):
        self.train()
        self.table("guest.csv", self.guest | {"days": self.draw.integers(1, 9, 400)})
        self.job["guest"]["exposure"] = "days"
        self.job |= {"hosts": [], "model": {"family": "poisson"}}
        self.run_job("fit")
        self.serve_guest().says("ready to score")
        rate, exposed = self.score(1)[0]["prediction"], self.applicant(1, days=3)
        self.assertAlmostEqual(self.score(exposed)[0]["prediction"], 3 * rate)
        self.assertIn('row 2 has no "days"', self.score(exposed, 1, status=422))

    def test_reasons_are_those_of_predict_where_only_some_hosts_disclose(self):
        self.train()
        other = self.table("other.csv", {"c": self.guest["y"] + self.draw.normal(size=400)})
        self.job["guest"] = {"data": "guest.csv", "reasons": 3}
        self.job["hosts"] = [{"data": "host0.csv", "disclose_reasons": True}, {"data": other}]
        self.job |= {"protocol": "arbiter", "arbiter": {}}
        self.run_job("fit")
        self.run_job("predict")
        words = [VFL, *self.words("serve"), "--http", f"127.0.0.1:{self.http}"]
        Party(self, words, self.folder / "log").says("ready to score")
        keys = ("reason_1", "reason_2", "reason_3")
        found = [[row[key] or "" for key in keys] for row in self.score(*range(360))]
        expected = [[row[key] for key in keys] for row in self.rows("guest", "predictions.csv")]
        self.assertEqual(found, expected[:360])
        self.assertLessEqual({"a", "b", "(host2)"}, {row[0] for row in found})

    def test_no_id_or_cell_is_taken_for_another(self):
        self.train()
        self.serve()
        row, expected = self.applicant(17), self.score(17)
        self.assertEqual(self.score({"ID": "18", "A": 0} | row), expected)
        self.assertEqual(self.score(row | {"ID": "18", "A": 0}), expected)
        sound = json.dumps({"rows": [row]})
        for old, new, cause in (
            ('"id": "17"', '"ID": "18", "Id": "17"', "twice"),
            ('"id": "17"', '"id": "18", "id": "17"', "twice"),
            ('"17"', r'"17\u00009"', "u0000"),
            ('"17"', r'"17\uzzzz9"', "u0000"),
            ('"id"', r'"id\u0000x"', "u0000"),
            (str(row["a"]), r'"5\u00000"', "u0000"),
            ('"17"', "17.10", "whole number"),
            ('"17"', "1234567890123456", "15 digits"),
        ):
            with self.subTest(new):
                self.assertIn(cause, self.ask("/score", sound.replace(old, new), 400))
        self.assertIn("request", self.ask("/score", sound.replace('"17"', '"17\0009"'), 400))
        self.assertFalse(self.score(row | {"id": r"17\u0000"})[0]["matched"])

    def test_a_row_s_answer_says_what_was_filled_in_or_not_recognised(self):
        for keys in ({}, {"bins": 4}):
            self.train(guest=keys)
            parties = self.serve()
            changes = [{}, {"a": None, "kind": None}, {"kind": "Own"}, {"kind": "boat"}]
            changes += [{"a": 5000}, {"a": 0.5}]
            found = self.score(*(self.applicant(1, **change) for change in changes))
            for row, expected in zip(
                found,
                (
                    "^$",
                    '"a" is missing, and was .*"kind" is missing',
                    '"kind" is "Own".* was scored as the level',
                    '"kind" is "boat", a level that the model lacks',
                    '"a" is 5000, far outside',
                    '"a" is 0.5, far outside',
                ),
                strict=True,
            ):
                with self.subTest(keys=keys, expected=expected):
                    self.assertRegex(" ".join(row.get("warnings", [])), expected)
            self.assertEqual([row for row in self.score(*range(400)) if "warnings" in row], [])
            for party in parties:
                party.process.terminate()
                party.process.wait(20)

    def test_a_guest_with_no_hosts_serves_its_own_model(self):
        self.train()
        self.job["hosts"] = []
        self.run_job("fit")
        self.run_job("predict")
        self.serve_guest().says("ready to score")
        found = [row["prediction"] for row in self.score(*range(400))]
        self.assert_near(found, self.column("prediction"), 1e-9)
        self.assertEqual(self.ask("/drift")["rows"], 400)

    def test_damaged_requests_never_hurt_the_server(self):
        self.train(guest={"allow_unknown": ["a", "kind"]})
        self.serve()
        expected, sound = self.score(1), json.dumps({"rows": [self.applicant(i) for i in (1, 2)]})
        pieces = [
            *'"{}[],:\\-e. ',
            "\\n",
            "\\u0000",
            "\\ud800",
            '\\"',
            "1e999",
            "null",
            "(row)",
            "id",
        ]
        for _ in range(int(os.environ.get("VFL_TEST_REQUESTS", "300"))):
            body = sound
            for at in self.draw.integers(len(sound), size=self.draw.integers(1, 3)):
                body = body[:at] + self.draw.choice(pieces) + body[at + self.draw.integers(4) :]
            self.assertIn(self.ask("/score", body, None), (200, 400, 422), body)
        self.assertEqual(self.score(1), expected)

    def test_drift_is_reported_and_a_changed_unit_stops_the_scoring(self):
        self.train()
        self.serve()
        self.score(*(self.applicant(i, a=self.guest["a"][i] + 10) for i in range(300)))
        drift = self.ask("/drift")
        self.assertEqual((drift["rows"], list(drift["columns"])), (300, ["a", "kind"]))
        self.assertGreater(drift["columns"]["a"], 0.5)
        self.assertLess(drift["stability_index"]["host"], 0.01)
        cents = [self.applicant(i, a=100 * self.guest["a"][i]) for i in range(100)]
        self.assertIn("unit has changed", self.score(*cents, status=422))
        self.score(*range(100))
        for row in cents[:-1]:
            self.score(row)
        self.assertIn("unit has changed", self.score(cents[-1], status=422))
        self.assertIn("unit has changed", self.ask("/health")["drift"])
        self.score(*range(100))
        self.assertNotIn("drift", self.ask("/health"))

    def test_an_absurd_cell_costs_only_its_own_request(self):
        for keys in ({}, {"bins": 4}):
            self.train(guest=keys)
            parties = self.serve()
            self.assertIn('"a" in row 2', self.score(1, self.applicant(2, a=1e100), status=422))
            self.assertIn("far outside", self.score(self.applicant(2, a=1e-100))[0]["warnings"][0])
            for first in range(0, 250, 50):
                self.score(*range(first, first + 50))
            for party in parties:
                party.kill()


class Hosts(ServingTest):
    def test_the_guest_outlives_a_host_whose_cap_outlives_it_too(self):
        self.train(host={"max_scores": 10})
        guest, host = self.serve()
        expected = self.score(*range(7))
        host.process.kill()
        self.until(lambda: self.ask("/health", status=None) == 503)
        self.assertIn("away", self.score(1, status=503))
        self.start("host", "serve")
        guest.says("ready to score", 2)
        self.assertEqual(self.score(0, 1, 2), expected[:3])
        self.assertIn("in a day", self.score(3, status=429))

    def test_new_rows_are_loaded_with_no_request_dropped(self):
        self.train()
        _, host = self.serve()
        before = self.score(5)
        self.table("host0.csv", {"b": [*self.host["b"], *[50] * 40]})
        self.until(lambda: self.score(399)[0]["matched"])
        self.write("host0.csv", "id,c\n1,2\n")
        host.says("the earlier rows are still served")
        self.assertEqual(self.score(5), before)

    def test_a_request_under_the_cap_is_not_refused_with_one_over_it(self):
        self.train(host={"max_scores": 10})
        self.behind_relay(delay=0.15)  # so that requests queue behind a round
        self.serve()
        with ThreadPoolExecutor(3) as pool:
            first = pool.submit(self.score, 0)
            time.sleep(0.05)
            large = pool.submit(self.score, *range(20), status=429)
            small = pool.submit(self.score, 1, 2)
            self.assertIn("in a day", large.result())
            self.assertEqual([row["id"] for row in first.result() + small.result()], list("012"))
