"""What the guest's operators rely on: rollover, replicas, the fallback, logs and metrics."""

import contextlib
import json
import resource
import shutil
import signal
import threading
from concurrent.futures import ThreadPoolExecutor

from harness import VFL
from parties import Party
from relay import free_port
from serving import ServingTest

STAMP = r"\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d\.\d{3}Z"


class Operated(ServingTest):
    def setUp(self):
        super().setUp()
        self.expected = {}  # by run: the predictions of `predict`

    def fit(self, l2):
        self.run_job("fit", f"model.l2={l2}")
        self.run_job("predict")
        run = self.read("guest", "model.json")["run"]
        self.expected[run] = self.column("prediction")
        return run

    def serve_guest(self, *options):
        """Its job is in serve.json."""
        path = self.write_job(self.job, "serve.json")
        words = [VFL, "serve", path, "--http", f"127.0.0.1:{self.http}"]
        self.started += 1
        return Party(
            self, words + list(options or ["--party", "guest"]), self.folder / f"log{self.started}"
        )

    def reload(self, guest, **keys):
        self.write_job(self.job | {"serve": self.job.get("serve", {}) | keys}, "serve.json")
        guest.process.send_signal(signal.SIGHUP)

    def checked_run(self, row):
        """Score a row, and give the run that the answer is right for."""
        answer = self.ask("/score", {"rows": [self.applicant(row)]})
        self.assertAlmostEqual(answer["rows"][0]["prediction"], self.expected[answer["run"]][row])
        return answer["run"]

    @contextlib.contextmanager
    def traffic(self):
        """Every request meanwhile must be answered rightly."""
        done = threading.Event()

        def keep_asking(row):
            while not done.wait(0.002):
                self.checked_run(row := (row + 7) % 360)

        with ThreadPoolExecutor(3) as pool:
            clients = [pool.submit(keep_asking, row) for row in range(3)]
            try:
                yield
            finally:
                done.set()
            for client in clients:
                client.result()


class Rollover(Operated):
    def go_forward_and_back(self, guest, first):
        with self.traffic():
            second = self.fit(1.0)
            self.assertEqual(self.checked_run(0), first)
            for pinned, served in ((None, second), (first, first), (None, second)):
                self.reload(guest, run=pinned)
                self.until(lambda served=served: self.checked_run(0) == served)
        self.assertEqual(self.metrics()['vfl_model_loads_total{result="loaded"}'], 3)
        guest.process.terminate()
        self.assertRegex(guest.ends(), f"run={first} guest: this model takes over .* {second}")

    def test_a_new_model_takes_over_and_the_old_returns_with_no_failed_request(self):
        self.train()
        first = self.fit(0.01)
        self.go_forward_and_back(self.serve()[0], first)

    def test_the_same_holds_with_every_party_in_one_process(self):
        self.train()
        first = self.fit(0.01)
        guest = self.serve_guest("--set=audit=false")
        guest.says("ready to score")
        self.go_forward_and_back(guest, first)

    def test_a_model_that_cannot_be_served_leaves_the_current_one(self):
        self.train()
        first = self.fit(0.01)
        guest, _ = self.serve()
        self.run_job("fit", f"output={self.folder / 'elsewhere'}")  # which the host does not have
        with self.traffic():
            for text, cause in (
                ("{", "serve.json"),
                (self.job | {"output": "out", "serve": {"run": "0" * 32}}, "0" * 32),
                (self.job | {"output": "out", "serve": {"run": "../x"}}, "../x"),
                (self.job | {"output": "elsewhere"}, "host .*run"),
            ):
                self.write("serve.json", text if isinstance(text, str) else json.dumps(text))
                guest.process.send_signal(signal.SIGHUP)
                guest.says(f"(no other could be loaded|cannot take over yet): .*{cause}")
                self.assertEqual(self.checked_run(0), first)
                self.assertRegex(self.ask("/health")["next"]["error"], cause)
            self.reload(guest)
            guest.says("takes over")
        self.assertEqual(self.ask("/health"), {"status": "ready", "run": first})

    def test_a_guest_that_its_host_dials_changes_its_model_too(self):
        self.train()
        self.fit(0.01)
        self.job["guest"]["address"] = self.guest_address
        self.job["hosts"][0]["address"] = None
        guest, _ = self.serve()
        second = self.fit(1.0)
        self.reload(guest)
        guest.says(f"run={second} guest: ready to score")
        self.assertEqual(self.checked_run(0), second)


class Outages(Operated):
    def test_replicas_serve_at_once_and_share_one_log(self):
        self.train()
        self.fit(0.01)
        self.job["guest"]["address"] = self.guest_address  # whose port only one of them gets
        self.serve()
        ports = [self.http, free_port()]
        self.http = ports[1]
        self.serve_guest().says("ready to score")
        for row in range(48):
            self.http = ports[row % 2]
            self.checked_run(row)
        lines = (self.out / "guest/decisions.jsonl").read_text().splitlines()
        self.assertEqual([int(json.loads(line)["answer"]["id"]) for line in lines], [*range(48)])

    def test_it_stays_up_and_says_why_when_the_host_has_lost_its_model(self):
        self.train()
        self.fit(0.01)
        guest, host = self.serve()
        host.kill()
        second = self.fit(1.0)
        shutil.rmtree(self.out / "host/runs")
        self.start("host", "serve")
        guest.says("cannot score: host .*run")
        self.assertIn("no model", self.ask("/health", status=503))
        self.assertIn("no model", self.score(1, status=503))
        self.assertEqual(self.metrics()["vfl_hosts_ready"], 0)
        self.reload(guest)
        guest.says("ready to score", 2)
        self.assertEqual(self.checked_run(0), second)

    def test_the_fallback_answers_with_the_guest_s_own_model_and_says_so(self):
        self.train(
            guest={"reasons": 2, "unmatched": "guest_only"}, serve={"fallback": "guest_only"}
        )
        self.fit(0.01)
        guest = self.serve_guest()
        self.until_status(guest, "fallback")
        early = self.ask("/score", {"rows": [self.applicant(1, id="nobody")]})
        self.assertIn("because host is away", early["warnings"][0])

        host = self.start("host", "serve")
        self.until_status(guest, "ready")
        own = self.score(self.applicant(1, id="nobody"))[0]
        self.assertEqual(early["rows"], [own | {"fallback": "guest_only"}])
        self.assertNotIn("fallback", self.score(1)[0])

        host.kill()
        self.assertEqual(self.score(1), [own | {"id": "1", "fallback": "guest_only"}])
        self.until_status(guest, "fallback")
        self.assertEqual(self.metrics()['vfl_decisions_total{model="fallback"}'], 2)

    def until_status(self, guest, status):
        guest.says("listening at")
        self.until(lambda: json.loads(self.request("GET", "/health")[1])["status"] == status)

    def test_a_fault_of_its_own_ends_it_at_once(self):
        self.train()
        self.job["guest"]["identity_file"] = "host.key"
        self.assertIn("but the job pins", self.serve_guest().ends(2))


class Records(Operated):
    def decisions(self, name="decisions.jsonl"):
        return [json.loads(line) for line in (self.out / "guest" / name).read_text().splitlines()]

    def test_each_decision_is_logged_and_counted(self):
        self.train(guest={"reasons": 1}, scorecard={"pdo": 20})
        run = self.fit(0.01)
        guest, _ = self.serve()
        rows = self.score(1, self.applicant(2, id='a"\n{b'), headers={"X-Request-Id": "loan 7"})
        self.score({"id": "3"}, status=422)
        logged = self.decisions()
        self.assertEqual([line["answer"] for line in logged], rows)
        for line in logged:
            self.assertEqual((line["run"], line["request"]), (run, "loan 7"))
            self.assertRegex(line["time"], STAMP)
        log = self.out / "guest/decisions.jsonl"
        self.assertEqual(log.stat().st_mode & 0o777, 0o600)
        log.rename(log.with_name("rotated"))
        self.score(4)
        self.assertEqual((len(self.decisions("rotated")), len(self.decisions())), (2, 1))

        metrics = self.metrics()
        for name, value in {
            'vfl_decisions_total{model="all_parties"}': 2,
            'vfl_decisions_total{model="none"}': 1,
            'vfl_http_requests_total{path="/score",code="200"}': 2,
            'vfl_http_requests_total{path="/score",code="422"}': 1,
            'vfl_http_request_duration_seconds_bucket{path="/score",le="+Inf"}': 3,
            f'vfl_model_info{{role="current",run="{run}"}}': 1,
            "vfl_hosts_ready": 1,
        }.items():
            self.assertEqual(metrics[name], value, name)
        self.assertGreater(metrics["process_resident_memory_bytes"], 1e6)
        for line in guest.printed().splitlines():
            self.assertRegex(line, f"^{STAMP} ")
        self.assertIn(f"Z run={run} guest: ready to score", guest.printed())

    def test_nothing_is_answered_that_is_not_on_record_whole(self):
        self.train()
        guest, _ = self.serve()
        log = self.out / "guest/decisions.jsonl"
        self.score(*range(100))
        unlimited = resource.prlimit(guest.process.pid, resource.RLIMIT_FSIZE)
        full = (log.stat().st_size + 200, unlimited[1])
        resource.prlimit(guest.process.pid, resource.RLIMIT_FSIZE, full)
        self.assertIn("log of decisions", self.score(1, 2, 3, status=503))
        self.assertIn("log of decisions", self.ask("/health", status=503))
        resource.prlimit(guest.process.pid, resource.RLIMIT_FSIZE, unlimited)
        self.score(5)
        self.ask("/health")
        self.assertEqual(len(self.decisions()), 101)

        with open(log, "a") as file:
            file.write('{"time":')  # as a replica that was killed might leave it
        self.score(6)
        self.assertEqual(json.loads(log.read_text().splitlines()[-1])["answer"]["id"], "6")
