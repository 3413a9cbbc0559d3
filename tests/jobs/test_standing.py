"""`vfl host`: guests train, predict and serve against one process, each within its limits."""

import json
import os
import shutil
import signal
import time
import unittest
from pathlib import Path

from harness import ROOT, VFL
from relay import Relay
from standing import ROWS, StandingTest, ask
from tables import np

BLUR = 1 / 64 + 0.003  # on the logit scale, with the fits' own difference


def logit(p):
    return np.log(np.divide(p, np.subtract(1, p)))


class Jobs(StandingTest):
    def pooled(self, guest, *settings):
        """The predictions of a plaintext fit of both files."""
        job = guest.job | {"hosts": [{"data": "bureau.csv"}], "output": "pooled", "arbiter": None}
        job["guest"] = {"data": job["guest"]["data"]}
        path = self.write("pooled.json", json.dumps(job))
        for command in ("fit", "predict"):
            self.vfl(command, path, *[f"--set={setting}" for setting in settings])
        lines = (self.folder / "pooled/guest/predictions.csv").read_text().splitlines()[1:]
        return [float(line.split(",")[1]) for line in lines]

    def test_two_guests_train_predict_and_serve_at_once(self):
        self.shop.entry["columns"] = ["income"]
        host = self.stand()
        settings = ("model.l2=0.01", "validation.fraction=0")
        for training in [guest.start("train", *settings) for guest in (self.bank, self.shop)]:
            training.ends()
        for guest, columns in ((self.bank, "null"), (self.shop, "income")):
            replicas = [guest.serve(), guest.serve()]
            batch = guest.predict()
            exact = self.pooled(guest, *settings, f"hosts.0.columns={columns}")
            self.assertLess(abs(logit(batch) - logit(exact)).max(), BLUR)
            for replica in replicas:
                status, found = guest.look_up(replica, 0, 7)
                self.assertEqual(status, 200)
                self.assert_near(found, [batch[0], batch[7]], 1e-8)
            self.assertNotIn("coefficients", self.stored(guest, guest.model()["run"]))
        self.assertEqual(ask(self.http, "/health")[0], 200)
        self.assertEqual(self.metric('vfl_host_scores_today{guest="bank"}'), ROWS + 4)
        self.assertEqual(self.metric('vfl_host_runs{guest="shop"}'), 1)
        done = 'vfl_host_jobs_total{guest="bank",command="train",result="done"}'
        self.assertEqual(self.metric(done), 1)

        workers = self.workers(host)
        host.process.terminate()
        self.assertRegex(
            host.ends(), r"Z run=\w{32} bureau: bank: train is done\n(.|\n)*stopped\n$"
        )
        self.assertEqual([pid for pid in workers if self.is_alive(pid)], [])
        self.until(lambda: self.shop.look_up(replicas[0], 0)[0] == 503)

    def test_the_job_brings_its_settings_and_its_choice_of_columns_and_bins(self):
        self.policy |= {"disclose": "model", "columns": ["Income", "debt"]}
        self.shop.entry["bins"] = {"income": 3}
        self.stand()
        settings = ["model.l2=0.30000000000000004", "model.l1=0.001", "validation.folds=2"]
        settings += ["hosts.0.columns=income", 'hosts.0.bins={"income":[45,55.5]}', "shards=2"]
        settings += ["scorecard.pdo=40", "train.seed=123456789012345"]
        cuts = []
        for guest in (self.bank, self.shop):
            stored = self.stored(guest, guest.train(*settings))
            self.assertNotIn("debt", json.dumps(stored))
            cuts.append(json.dumps(guest.model()["host_models"]))
        self.assertEqual(["55.5" in text for text in cuts], [True, False])
        self.assertNotIn(
            "income", json.dumps(self.stored(self.bank, self.bank.train("hosts.0.exclude=income")))
        )

    def test_a_warm_start_and_a_kept_model_find_their_runs(self):
        self.stand()
        first = self.bank.train()
        before = self.bank.predict()
        self.bank.train("train.warm_start=bank", "model.l2=1")
        self.assertNotEqual(self.bank.predict(), before)
        self.bank.out = self.folder / "bank/guest/runs" / first
        self.assert_near(self.bank.predict(f"output={self.bank.out}"), before, 1e-8)

    def test_an_arbiter_stands_too_or_is_started_for_the_job(self):
        self.policy["arbiter"] = self.pinned("arbiter")
        self.bank.job |= {"protocol": "arbiter", "arbiter": self.pinned("arbiter")}
        self.stand()
        job = self.bank.job | {"arbiter": self.pinned("arbiter") | self.keys("arbiter")}
        arbiter = self.launch("train", self.write_job(job), "--party=arbiter")
        self.bank.train()
        arbiter.ends()

        self.shop.job |= {"protocol": "arbiter", "arbiter": self.pinned("arbiter")}
        guests = [self.bank.entry, self.shop.entry]
        self.stand(self.policy_of("arbiter") | {"hosts": [self.pinned("bureau")], "guests": guests})
        for training in [guest.start("train", "model.l2=0.01") for guest in (self.bank, self.shop)]:
            training.ends()
        batch = self.shop.predict()
        self.assertLess(
            abs(logit(batch) - logit(self.pooled(self.shop, "model.l2=0.01"))).max(), BLUR
        )
        self.assert_near(self.shop.look_up(self.shop.serve(), 3)[1], batch[3:4], 1e-8)

    def test_two_hosts_stand_for_one_model(self):
        telco = self.policy_of("telco") | {
            "data": self.table("telco.csv", {"c": self.draw.normal(size=ROWS)})
        }
        hosts = [self.pinned("telco"), self.pinned("bureau")]
        both = {"arbiter": self.pinned("arbiter"), "guests": [self.bank.entry]}
        self.stand(self.policy | both | {"hosts": hosts[:1]})
        self.stand(telco | both | {"hosts": hosts[1:]})
        self.stand(self.policy_of("arbiter") | {"hosts": hosts, "guests": [self.bank.entry]})
        self.bank.job |= {"protocol": "arbiter", "arbiter": self.pinned("arbiter"), "hosts": hosts}
        self.bank.train()
        batch = self.bank.predict()
        self.assert_near(self.bank.look_up(self.bank.serve(), 3)[1], batch[3:4], 1e-8)

    @unittest.skipUnless(shutil.which("openssl"), "no openssl command")
    def test_guests_are_told_apart_by_their_certificates(self):
        def issue(name, *signer):
            words = ["openssl", "req", "-x509", "-newkey", "ed25519", "-nodes", "-addext"]
            words += [f"subjectAltName=DNS:{name}.example", "-subj", f"/CN={name}", *signer]
            self.run_command([*words, "-keyout", f"{name}.pem", "-out", f"{name}.crt"])
            return {"certificate": f"{name}.crt", "certificate_key": f"{name}.pem"}

        issue("root")
        signer = ("-CA", "root.crt", "-CAkey", "root.pem")
        for guest in (self.bank, self.shop):
            known = {
                "certificate_authority": "root.crt",
                "certificate_name": f"{guest.name}.example",
            }
            guest.entry |= known | {"identity": None}
            guest.job["guest"] |= known | issue(guest.name, *signer) | {"identity": None}
        self.stand()
        self.stored(self.shop, self.shop.train())
        self.bank.job["guest"] |= issue("stranger", *signer)
        self.assertIn("hostname mismatch", self.bank.run("train", status=2))


class Limits(StandingTest):
    def refusal(self, command, *settings):
        return self.bank.run(command, *settings, status=2)

    def test_a_refusal_names_the_limit(self):
        self.bank.entry |= {"columns": ["income", "debt"], "max_runs": 3, "max_scores": ROWS}
        self.bank.entry |= {"min_rows": ROWS + 1}
        self.policy["exclude"] = ["secret"]
        host = self.stand()
        for column in ("secret", "absent"):
            said = self.refusal("train", f"hosts.0.columns={column}")
            self.assertIn(f'bureau refuses: "{column}" is not among the "columns"', said)
        self.assertIn('"columns"', self.shop.run("train", "hosts.0.columns=SECRET", status=2))
        self.assertIn("disclose", self.refusal("train", "model.l1=0.1", "hosts.0.disclose=sums"))
        self.bank.job["arbiter"] = self.pinned("arbiter")
        self.assertIn('no "arbiter"', self.refusal("train", "protocol=arbiter"))
        self.assertIn("has no model", self.refusal("predict"))
        self.assertIn("min_rows", self.refusal("train"))
        self.bank.entry |= {"min_rows": None, "max_passes": 2}
        self.reload(host)
        self.assertIn("max_passes", self.refusal("train"))
        self.bank.entry["max_passes"] = None
        self.reload(host)
        self.assertNotIn("secret", json.dumps(self.stored(self.bank, self.bank.train())))
        self.assertIn("3 runs in 30 days, and its max_runs is 3", self.refusal("train"))
        self.bank.predict()
        self.assertIn("max_scores", self.refusal("predict"))

        for keys, words in [
            ({"columns": ["debt"]}, '"columns"'),
            ({"allow_scoring": False}, "allow_scoring"),
            ({"crypto": {"key_bits": 2048}}, "crypto.key_bits"),
            ({"until": "2020-02-29"}, '"until" is 2020-02-29'),
            ({"identity": self.keys("other")["identity"]}, "does not name the identity"),
        ]:
            self.policy["guests"][0] = self.bank.entry | keys
            self.reload(host)
            self.assertIn(words, self.refusal("predict"))
        self.shop.train()

    def test_the_policy_may_allow_a_shared_model_that_did_not_converge(self):
        host = self.stand()
        self.bank.job["allow_unconverged"] = True
        self.bank.run("train", "guest.share_model=true", "train.max_passes=1", status=3)
        self.assertIn("did not converge", self.refusal("predict"))
        self.bank.entry["allow_unconverged"] = True
        self.reload(host)
        self.bank.predict()

    def test_runs_count_for_30_days_and_across_a_kill(self):
        self.policy["max_runs"] = 1
        host = self.stand()
        self.bank.train()
        host.kill()
        self.stand()
        for days, status in ((29, 2), (31, 0)):
            self.state_rows(
                f"UPDATE runs SET time = strftime('%Y-%m-%dT%H:%M:%SZ', 'now', '-{days} days')"
            )
            self.bank.run("train", status=status)

    def test_a_released_model_is_copied_in_with_its_count_of_scores(self):
        released = ROOT / "tests/released/a93e7dc"
        shutil.copytree(released / "two_party", self.bank.out)
        place = self.folder / "bureau-state/runs/bank" / self.bank.model()["run"] / "host"
        shutil.copytree(released / "two_party/host", place)
        count = json.loads((place / "scored.json").read_text())
        today = time.strftime("%Y-%m-%d", time.gmtime())
        (place / "scored.json").write_text(json.dumps(count | {"day": today}))
        self.bank.job["guest"]["data"] = str(released / "applicants.csv")
        self.bank.job["hosts"] = [self.pinned("host")]
        own = {"data": str(released / "host.csv"), "state": "bureau-state", "max_scores": 79}
        self.stand(self.policy_of("host") | own | {"guests": [self.bank.entry]})
        self.assertIn("max_scores", self.refusal("predict"))
        self.assertEqual(self.state_rows("SELECT guest, sum(count) FROM scores"), [("bank", 40)])

    def test_no_guest_can_use_another_s_run(self):
        self.stand()
        run = self.bank.train()
        shutil.copytree(self.bank.out, self.shop.out)
        words = f"it holds no run {run} for this guest"
        self.assertIn(words, self.shop.run("predict", status=2))
        self.assertIn(words, self.shop.run("train", "train.warm_start=bank", status=2))
        self.bank.serve()
        replica = self.shop.serve(ready=False)
        replica.says(words)
        self.assertEqual(self.shop.look_up(replica, 0)[0], 503)

    def test_a_new_policy_acts_on_look_ups_that_are_under_way(self):
        self.bank.entry["max_scores"] = 2
        host = self.stand()
        self.bank.train()
        self.shop.train()
        bank, shop = self.bank.serve(), self.shop.serve()
        workers = self.workers(host, "lookups")
        self.assertEqual([self.bank.look_up(bank, row)[0] for row in range(3)], [200, 200, 429])
        self.bank.entry["max_scores"] = 100
        self.reload(host)
        self.until(lambda: self.bank.look_up(bank, 0)[0] == 200)

        self.bank.entry["max_score"] = 1
        self.reload(host, "the earlier policy still holds")
        self.assertEqual(self.metric("vfl_host_policy_stale"), 1)
        self.assertEqual(self.workers(host, "lookups"), workers)
        del self.bank.entry["max_score"]

        self.bank.entry["until"] = "2020-01-01"
        self.reload(host)
        self.until(lambda: "until" in str(self.bank.look_up(bank, 0)), bank)
        self.assertEqual(self.shop.look_up(shop, 0)[0], 200)
        self.policy["guests"].pop()
        self.reload(host)
        self.until(lambda: self.shop.look_up(shop, 0)[0] == 503)

    def test_a_bad_policy_names_its_key(self):
        twin = self.bank.entry | {"name": "twin"}
        for keys, words in [
            ({"name": None}, "name is required"),
            ({"guests": []}, "guests must be a list"),
            ({"listen": None}, "listen is required"),
            ({"data": "absent.csv"}, "cannot read absent.csv"),
            ({"identity_file": None}, "identity_file is required"),
            ({"colums": ["a"]}, 'unknown key "colums".*"columns"'),
            ({"columns": []}, "columns is empty"),
            ({"model": {}}, "model is for the guest's job"),
            ({"http": "9100"}, "http must be HOST:PORT"),
            ({"guests": [twin | {"until": "soon"}]}, "guests.0.until must be a date"),
            ({"guests": [twin | {"max_runs": -1}]}, "guests.0.max_runs must be a whole"),
            ({"guests": [twin | {"disclose": "all"}]}, "guests.0.disclose must be"),
            ({"guests": [twin | {"listen": ":1"}]}, "guests.0.listen belongs at the top"),
            ({"guests": [twin | {"name": "../x"}]}, "guests.0.name must start"),
            ({"guests": [{"name": "x"}]}, "guests.0.identity is required"),
            ({"guests": [self.bank.entry, twin]}, "the same identity"),
        ]:
            path = self.write("policy.json", json.dumps(self.policy | keys))
            self.assertRegex(self.launch("host", path).ends(2, timeout=30), words)


class Faults(StandingTest):
    SLOW = ("train.solver=sgd", "train.max_passes=12", "train.batch_size=100")

    def test_a_crash_costs_no_other_guest_a_look_up_and_the_training_resumes(self):
        host = self.stand()
        self.shop.train()
        replica = self.shop.serve()
        answer = self.shop.look_up(replica, 1, 2)
        training = self.bank.start("train", *self.SLOW)
        training.says("pass 2,")
        (worker,) = self.workers(host, "bank", "jobs")
        (lookups,) = self.workers(host, "shop", "lookups")
        self.assertGreater(*[os.getpriority(os.PRIO_PROCESS, pid) for pid in (worker, lookups)])
        os.kill(worker, signal.SIGSEGV)
        while training.process.poll() is None:
            self.assertEqual(self.shop.look_up(replica, 1, 2), answer)
        self.assertIn("resuming after pass", training.ends())
        self.assertEqual(self.metric('vfl_host_crashes_total{guest="bank"}'), 1)
        runs = self.folder / "bureau-state/runs/bank"
        self.until(lambda: os.listdir(runs) == [self.bank.model()["run"]])

        os.kill(lookups, signal.SIGKILL)
        self.until(lambda: self.workers(host, "lookups") not in ([], [lookups]))
        self.until(lambda: self.shop.look_up(replica, 1, 2)[0] == 200)
        # The shares are new, and may differ in their last bit.
        self.assert_near(self.shop.look_up(replica, 1, 2)[1], answer[1], 1e-8)

    def test_a_training_outlasts_cut_connections_and_a_killed_host(self):
        relay = Relay(self.ports["bureau"])
        self.addCleanup(relay.close)
        self.bank.job["hosts"][0]["address"] = f"127.0.0.1:{relay.port}"
        host = self.stand()
        training = self.bank.start("train", *self.SLOW)
        training.says("pass 1,")
        relay.cut()
        training.says("connected to bureau again")
        workers = self.workers(host)
        host.kill()
        self.stand()
        self.assertIn("resuming after pass", training.ends())
        self.assertEqual([pid for pid in workers if self.is_alive(pid)], [])
        self.assertEqual(len(self.bank.predict()), ROWS)

    def test_a_host_that_is_stopped_says_so_and_the_training_goes_on_later(self):
        host = self.stand()
        training = self.bank.start("train", *self.SLOW)
        training.says("pass 2,")
        host.process.terminate()
        host.ends()
        self.assertIn("bureau stopped: interrupted", training.ends(1))
        self.stand()
        self.assertIn("resuming after pass", self.bank.run("train", *self.SLOW, "--resume"))

    def test_a_guest_that_goes_before_its_call_is_answered_holds_nothing_past_the_timeout(self):
        host = self.stand()
        self.bank.train()
        self.policy["timeout"] = 3
        self.reload(host)
        self.bank.serve().process.terminate()
        host.says("look-ups has ended")
        (worker,) = self.workers(host, "lookups")
        os.kill(worker, signal.SIGSTOP)
        try:
            replica = self.bank.serve(ready=False)
            replica.says("did not (answer|reply)")
            replica.kill()
        finally:
            os.kill(worker, signal.SIGCONT)
        host.says("look-ups has ended: guest has been silent for 3 s")

    def test_a_guest_s_fifth_job_waits_for_its_turn(self):
        host = self.stand()
        jobs = [self.bank.start("train", f"output=out{k}", *self.SLOW) for k in range(4)]
        for job in jobs:
            job.says("pass 1,")
            job.process.send_signal(signal.SIGSTOP)
        fifth = self.bank.start("train")
        fifth.says("waits for its turn")
        self.shop.train()
        jobs[0].process.send_signal(signal.SIGCONT)
        jobs[0].process.terminate()
        fifth.ends()
        host.process.terminate()
        host.ends()

    def test_the_file_is_replaced_under_every_live_run(self):
        host = self.stand()
        first = self.bank.train()
        self.bank.train("model.l2=1")
        replicas = [self.bank.serve(), self.bank.serve(f"serve.run={first}")]
        before = [self.bank.look_up(replica, 5) for replica in replicas]
        self.assertNotEqual(*before)
        self.write("bureau.csv", "id,income\n1,2\n")
        host.says("the earlier rows are still served", 2)
        self.table("next.csv", self.columns | {"income": self.columns["income"] + 9})
        os.rename(self.folder / "next.csv", self.folder / "bureau.csv")
        for replica, old in zip(replicas, before, strict=True):
            while (answer := self.bank.look_up(replica, 5)) == old:
                pass
            self.assertEqual(answer[0], 200)
            self.assertGreater(answer[1], old[1])

    def test_a_new_file_comes_in_large_pieces_under_the_lattice_cipher_on_a_long_line(self):
        self.bank.job["crypto"]["cipher"] = "lattice"
        self.stand()
        self.bank.train()
        relay = Relay(self.ports["bureau"], delay=0.05)
        self.addCleanup(relay.close)
        replica = self.bank.serve(f"hosts.0.address=127.0.0.1:{relay.port}", "audit=true")
        self.table("next.csv", {name: self.draw.normal(50, 10, 4000) for name in self.columns})
        os.rename(self.folder / "next.csv", self.folder / "bureau.csv")

        def pieces():
            lines = (self.bank.out / "guest/audit.csv").read_text().split("\n")[:-1]
            return [int(line.split(",")[3]) for line in lines if ",sealed-scores," in line][1:]

        self.until(lambda: sum(pieces()) == 4000, replica)
        self.assertLess(len(pieces()), 50)

    def test_the_metrics_show_a_bad_file_while_the_earlier_rows_are_served(self):
        self.stand()
        self.bank.train()
        replica = self.bank.serve()
        before, stale = self.bank.look_up(replica, 0), 'vfl_host_data_stale{guest="bank"}'
        self.assertEqual(self.metric(stale), 0)
        self.write("bureau.csv", "id,other\n1,2\n")
        self.until(lambda: self.metric(stale) == 1)
        self.assertEqual(self.bank.look_up(replica, 0), before)
        self.table("bureau.csv", self.columns)
        self.until(lambda: self.metric(stale) == 0)

    def test_on_a_full_disk_nothing_is_answered_that_is_not_on_record(self):
        if self.run_command(["unshare", "--mount", "true"], status=None).returncode:
            self.skipTest("no mount namespace")
        (self.folder / "bureau-state").mkdir()
        mount = 'mount -t tmpfs -o size=1m none bureau-state && exec "$@"'
        self.policy["lookups"] = "logged"
        host = self.stand(program=("unshare", "--mount", "sh", "-c", mount, "sh", VFL))
        state = Path(f"/proc/{host.process.pid}/root{self.folder}/bureau-state")
        self.bank.train()
        replica = self.bank.serve()
        with self.assertRaises(OSError):
            (state / "filler").write_bytes(bytes(1 << 20))
        answered = 0
        while (answer := self.bank.look_up(replica, *range(100)))[0] == 200:
            answered += 100
        self.assertEqual(answer[0], 503)
        self.assertIn("cannot record", answer[1])
        self.assertEqual(ask(self.http, "/health")[0], 503)
        self.bank.run("train", status=1)

        (state / "filler").unlink()
        self.assertEqual(self.bank.look_up(replica, 0)[0], 200)
        shutil.copytree(state, self.folder / "copy")
        totals = "SELECT count(*), (SELECT sum(count) FROM scores) FROM lookups"
        self.assertEqual(self.query(totals, self.folder / "copy"), [(answered + 1, answered + 1)])

    def test_nothing_is_counted_into_a_state_that_has_been_removed(self):
        host = self.stand()
        self.bank.train()
        replica = self.bank.serve()
        for path in (self.folder / "bureau-state").glob("state.db*"):
            path.unlink()
        self.assertEqual(self.bank.look_up(replica, 0)[0], 503)
        self.assertEqual(ask(self.http, "/health")[0], 503)
        host.says("state.db was removed or replaced")

    def test_what_was_answered_is_on_record_after_a_kill(self):
        self.policy["lookups"] = "logged"
        host = self.stand()
        run = self.bank.train()
        replica = self.bank.serve()
        self.bank.predict()
        self.assertEqual(self.bank.look_up(replica, 7, 9)[0], 200)
        stranger = json.dumps({"rows": [{"id": "é" * 1000, "a": 50}]})
        self.assertEqual(ask(replica.port, "/score", stranger)[0], 200)
        os.kill(*self.workers(host, "lookups"), signal.SIGKILL)
        host.kill()
        logged = self.state_rows("SELECT guest, run, id, found FROM lookups")
        self.assertEqual(logged.pop(), ("bank", run, "é" * 128, 0))
        self.assertEqual(logged, [("bank", run, str(row), 1) for row in [*range(ROWS), 7, 9]])
        self.assertEqual(self.state_rows("SELECT guest, count FROM scores"), [("bank", ROWS + 3)])
