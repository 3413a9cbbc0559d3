"""The serving guest as an HTTP server: who may ask, and how it treats its connections."""

import contextlib
import http.client
import json
import signal
import socket
import ssl
import warnings

from serving import ServingTest, read_metrics

TOKEN = "0123456789abcdef"


class Alone(ServingTest):
    def setUp(self):
        super().setUp()
        self.train()
        self.job["hosts"] = []
        self.run_job("fit")

    def serve(self):
        guest = self.serve_guest()
        guest.says("ready to score")
        return guest


class Plain(Alone):
    def test_methods_are_as_rfc_9110_has_them(self):
        self.serve()
        for method, path, allowed in (("GET", "/score", "POST"), ("PUT", "/health", "GET, HEAD")):
            answer, _ = self.request(method, path)
            self.assertEqual((answer.status, answer.getheader("Allow")), (405, allowed))
        answer, body = self.request("HEAD", "/health")
        self.assertEqual((answer.status, body), (200, b""))

    def test_with_no_token_the_host_header_must_name_loopback(self):
        self.serve()
        for name in ("localhost", f"LocalHost:{self.http}", "127.0.0.1", "[::1]:80"):
            self.ask("/drift", headers={"Host": name})
        for name in ("a.test", f"a.test:{self.http}", "127.0.0.1.a.test", "localhost.a.test"):
            for path in ("/drift", "/metrics"):
                self.assertIn("Host header", self.ask(path, None, 403, {"Host": name}))

    def test_idle_and_slow_clients_give_way(self):
        self.serve()
        with contextlib.ExitStack() as stack:
            for count in range(330):
                line = stack.enter_context(socket.create_connection(("127.0.0.1", self.http)))
                start = b"POST /score HTTP/1.1\r\nHost: localhost\r\nContent-Length: 9\r\n\r\n{"
                line.sendall(start[: (0, 9, 99)[count % 3]])
            self.ask("/health")
            self.assertTrue(self.score(1)[0]["matched"])
            self.assertLessEqual(self.metrics()["vfl_http_connections"], 256)

    def test_sigterm_finishes_a_request_that_has_begun(self):
        guest = self.serve()
        expected, body = self.score(1), json.dumps({"rows": [self.applicant(1)]}).encode()
        with contextlib.closing(self.connect()) as slow, contextlib.closing(self.connect()) as idle:
            for connection in (slow, idle):
                connection.request("GET", "/health")
                connection.getresponse().read()
            slow.request("POST", "/score", body[:9], {"Content-Length": len(body)})
            self.ask("/health")
            guest.process.terminate()
            self.until(self.refuses_connections)
            slow.send(body[9:])
            answer = slow.getresponse()
            self.assertEqual(json.loads(answer.read())["rows"], expected)
            self.assertEqual(answer.getheader("Connection"), "close")
            self.assertIn("guest: stopped", guest.ends(0, timeout=20))

    def refuses_connections(self):
        try:
            socket.create_connection(("127.0.0.1", self.http)).close()
        except ConnectionError:
            return True
        return False


class Secured(Alone):
    def setUp(self):
        super().setUp()
        self.issue("own.pem", "key")
        self.trust = ssl.create_default_context(cafile=self.folder / "own.pem")
        token = self.write("token", f"{TOKEN}\n")
        self.keys = {"token_file": token, "certificate": "own.pem", "certificate_key": "key"}

    def issue(self, certificate, key):
        words = f"req -x509 -newkey rsa:2048 -nodes -subj /CN=vfl -keyout {key} -out {certificate}"
        self.run_command(["openssl", *words.split(), "-addext", "subjectAltName=IP:127.0.0.1"])

    def connect(self):
        return http.client.HTTPSConnection("127.0.0.1", self.http, context=self.trust, timeout=30)

    def test_beyond_loopback_it_needs_a_token_and_a_certificate(self):
        printed = self.start("guest", "serve", "--http", "0.0.0.0:1").ends(2)
        self.assertIn("serve.token_file", printed)
        self.job["serve"] = self.keys
        self.serve()
        self.ask("/health", headers={"Host": "bank.test"})
        for given in ({}, {"Authorization": f"Bearer {TOKEN.upper()}"}):
            self.assertIn("token", self.score(1, status=401, headers=given))
        answer, _ = self.request("GET", "/metrics")
        self.assertEqual(answer.status, 401)
        self.assertRegex(answer.getheader("WWW-Authenticate"), "^Bearer ")
        self.assertTrue(self.score(1, headers={"Authorization": f"Bearer {TOKEN}"})[0]["matched"])

    def renew(self, guest, outcome):
        times = guest.printed().count(outcome)
        guest.process.send_signal(signal.SIGHUP)
        guest.says(outcome, times + 1)

    def test_sighup_takes_up_a_new_token_and_certificate_and_closes_no_connection(self):
        self.job["serve"] = self.keys
        guest = self.serve()
        kept = self.connect()
        self.addCleanup(kept.close)

        def status_with(token):
            kept.request("GET", "/drift", headers={"Authorization": f"Bearer {token}"})
            answer = kept.getresponse()
            answer.read()
            return answer.status

        self.assertEqual(status_with(TOKEN), 200)
        self.issue("own.pem", "key")
        self.write("token", TOKEN[::-1])
        self.write(guest.process.args[2], "{")  # a bad job must not keep a leaked token alive
        self.renew(guest, "read the HTTPS certificate again")
        self.assertEqual([status_with(TOKEN), status_with(TOKEN[::-1])], [401, 200])
        self.assertRaises(ssl.SSLCertVerificationError, self.ask, "/health")
        self.trust = ssl.create_default_context(cafile=self.folder / "own.pem")
        self.ask("/health")

    def test_a_bad_renewal_leaves_the_token_and_the_certificate(self):
        self.job["serve"] = self.keys
        guest = self.serve()
        path, bearer = guest.process.args[2], {"Authorization": f"Bearer {TOKEN}"}
        self.issue("other.pem", "other.key")
        for keys, cause, stale in [
            ({"certificate": "other.pem"}, "as the key of", 1),
            ({"token_file": self.write("empty", "")}, "it is empty", 1),
            ({"token_file": None}, "only a restart", 1),
            ({"certificate": None, "certificate_key": None}, "only a restart", 1),
            ({}, "read the token again", 0),
        ]:
            self.write_job(self.job | {"serve": self.keys | keys}, path)
            self.renew(guest, cause)
            self.score(1, status=401)
            text = self.request("GET", "/metrics", headers=bearer)[1].decode()
            self.assertEqual(read_metrics(text)["vfl_http_access_stale"], stale)

    def test_it_speaks_tls_1_2_or_later(self):
        self.job["serve"] = self.keys
        self.serve()
        self.trust.maximum_version = ssl.TLSVersion.TLSv1_2
        self.ask("/health")
        self.trust.set_ciphers("ALL:@SECLEVEL=0")
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", DeprecationWarning)
            self.trust.minimum_version = ssl.TLSVersion.TLSv1
            self.trust.maximum_version = ssl.TLSVersion.TLSv1_1
        self.assertRaises(OSError, self.ask, "/health")

    def test_an_expired_certificate_of_its_own_is_refused(self):
        words = "openssl x509 -in own.pem -key key -days -1 -out old.pem"
        self.run_command(words.split())
        self.job["serve"] = self.keys | {"certificate": "old.pem"}
        self.assertIn("old.pem expired on", self.serve_guest().ends(2))
