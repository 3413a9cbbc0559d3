"""`vfl serve --party HOST`: what keeps it up, and what it keeps."""

import csv
import os
import resource
import signal

from relay import Relay
from serving import ServingTest
from tables import np


class Host(ServingTest):
    def test_it_outlasts_the_guest_s_other_commands_and_sighup(self):
        self.train()
        _, host = self.serve()
        before = self.score(0, 1)
        for command in ("predict", "train"):
            self.assertIn("only answers look-ups", self.start("guest", command).ends(2))
        host.process.send_signal(signal.SIGHUP)
        host.says("the latest model is ready")
        self.assertEqual(self.score(0, 1), before)
        host.process.terminate()
        self.assertNotIn("has ended: guest", host.ends())

    def test_a_fit_keeps_the_model_that_is_served_for_a_host_that_starts_again(self):
        self.train()
        _, host = self.serve()
        before, models = self.score(0, 1), {}
        for name in ("guest", "host"):
            models[name] = self.read(name, "model.json")
        self.run_job("fit", "model.l2=1")
        for name, model in models.items():
            self.assertEqual(self.read(name, f"runs/{model['run']}/{name}/model.json"), model)
        host.kill()
        self.start("host", "serve").says("session of look-ups has begun")
        self.until(lambda: self.ask("/score", {"rows": [self.applicant(0)]}, None) == 200)
        self.assertEqual(self.score(0, 1), before)

    def test_people_whom_the_guest_never_sees_stop_nothing(self):
        def write(near, far):
            regions = np.concatenate([self.draw.choice(near, 360), self.draw.choice(far, 3000)])
            ids = np.concatenate([np.arange(360), 1000 + np.arange(3000)])
            b = np.concatenate([self.host["b"], self.draw.normal(50, 10, 3000).round(3)])
            self.table("next.csv", {"id": ids, "b": b, "region": regions})
            os.rename(self.folder / "next.csv", self.folder / "host0.csv")

        self.train()
        write(["north", "south"], ["east", "west"])
        self.run_job("fit")
        _, host = self.serve()
        self.assertIn("differ between the whole file and the rows", host.printed())
        before = self.score(0)
        write(["N1", "S1"], ["E1", "W1"])
        host.says("earlier rows are still served.*never saw")
        self.assertEqual(self.score(0), before)

    def test_a_file_is_reloaded_over_a_slow_link_with_no_failed_request(self):
        self.train()
        relay = Relay(self.ports["host"], rate=125_000)
        self.addCleanup(relay.close)
        own = self.job["hosts"][0]
        own |= {"listen": own["address"], "address": f"127.0.0.1:{relay.port}"}
        self.job["audit"] = True
        self.serve()
        before, carried = self.score(0), sum(relay.carried)
        b = np.concatenate([self.host["b"] + 1, self.draw.normal(50, 10, 14_000).round(3)])
        self.table("next.csv", {"b": b})
        os.rename(self.folder / "next.csv", self.folder / "host0.csv")
        self.until(lambda: self.score(0) != before)
        self.assertGreater(sum(relay.carried) - carried, 3 * 125_000)

        # A request that has waited for one piece of the new table does not wait for another.
        lines = (self.out / "guest/audit.csv").read_text().splitlines()
        letters = {"answer": "R", "reblinded-ids": "l", "sealed-scores": "p"}
        rounds = "".join(letters.get(row["kind"], "") for row in csv.DictReader(lines))
        self.assertRegex(rounds[rounds.index("l") :], "pRlR.*p")

    def test_the_default_cap_goes_by_its_rows_however_many_keys_each_has(self):
        self.train()
        match = [{"column": name, "kind": "text"} for name in ("id", "code")]
        self.job["guest"]["match"] = match
        self.job["hosts"][0] |= {"match": match, "lookups": "logged"}
        rows = 26_000
        codes = [f"c{i}" for i in range(rows)]
        self.table("host0.csv", {"b": self.draw.normal(50, 10, rows).round(3), "code": codes})
        self.job |= {"state": str(self.folder / "state"), "privacy": {"policy": "refuse"}}
        self.serve()
        self.score(0)
        self.query(f"UPDATE scores SET count = {4 * rows - 1}", self.folder / "state")
        self.score(0)
        self.assertIn("in a day", self.score(0, status=429))

    def test_a_log_that_cannot_grow_keeps_whole_lines_and_stops_the_answers(self):
        self.train(host={"lookups": "logged"})
        log = self.out / "host/lookups.csv"
        earlier = "time,id,found\n" + "2026-01-01T00:00:00Z,1,true\n" * 40_000 + "2026-01"
        log.write_text(earlier)
        _, host = self.serve()
        self.score(7)
        limit = (log.stat().st_size + 40, resource.RLIM_INFINITY)
        resource.prlimit(host.process.pid, resource.RLIMIT_FSIZE, limit)
        self.assertIn("cannot record", self.score(1, 2, 3, status=503))
        self.score(8)
        self.assertRegex(log.read_text()[len(earlier) :], r"\A\n\S+Z,7,true\n\S+Z,8,true\n\Z")
        self.assertEqual(self.query("SELECT id FROM lookups"), [("7",), ("8",)])
        self.assertEqual(self.query("SELECT count FROM scores"), [(2,)])
