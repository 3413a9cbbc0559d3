"""A guest and a host that serve one model, each in a process of its own."""

import http.client
import json
import re
import time

from parties import PartyTest
from relay import Relay, free_port
from tables import TableTest, logistic

SAMPLE = re.compile(r'([a-z_]+(?:\{(?:[a-z_]+="(?:[^"\\\n]|\\.)*",?)+\})?) (\S+)')


def read_metrics(text):
    """By name and labels. Every line must be in Prometheus's format, under its own TYPE line."""
    found, family = {}, None
    for line in text.splitlines():
        if line.startswith("# TYPE "):
            family = line.split()[2]
        elif not line.startswith("# HELP "):
            name, value = SAMPLE.fullmatch(line).groups()
            assert name.startswith(family) and name not in found, line
            found[name] = float(value)
    return found


class ServingTest(PartyTest, TableTest):
    def setUp(self):
        super().setUp()
        self.guest_address = self.job["guest"].pop("address")  # so the guest dials at once

    def train(self, rows=400, **keys):
        """The host lacks the guest's last 40 ids."""
        own = self.job
        a, b = self.draw.normal(50, 10, size=(2, rows)).round(3)
        kind = self.draw.choice(["own", "rent"], rows)
        y = logistic(self.draw, (a + b - 100) / 10)
        self.guest, self.host = {"y": y, "a": a, "kind": kind}, {"b": b[:-40]}
        TableTest.use(self, self.guest, self.host, protocol="two_party", **keys)
        self.run_job("fit")
        self.job["guest"] |= own["guest"]
        self.job["hosts"][0] |= own["hosts"][0]
        self.http = free_port()

    def behind_relay(self, **options):
        relay = Relay(self.ports["host"], **options)
        self.addCleanup(relay.close)
        host = self.job["hosts"][0]
        host.update(listen=host["address"], address=f"127.0.0.1:{relay.port}")

    def serve_guest(self):
        return self.start("guest", "serve", "--http", f"127.0.0.1:{self.http}")

    def serve(self):
        guest, host = self.serve_guest(), self.start("host", "serve")
        guest.says("ready to score")
        return guest, host

    def until(self, holds):
        deadline = time.monotonic() + 30
        while not holds():
            self.assertLess(time.monotonic(), deadline)
            time.sleep(0.02)

    def connect(self):
        return http.client.HTTPConnection("127.0.0.1", self.http, timeout=30)

    def request(self, method, path, body=None, headers=None):
        """The response, and its body."""
        connection = self.connect()
        try:
            connection.request(method, path, body, headers or {})
            answer = connection.getresponse()
            return answer, answer.read()
        finally:
            connection.close()

    def ask(self, path, body=None, status=200, headers=None):
        text = json.dumps(body) if isinstance(body, dict) else body
        answer, content = self.request("GET" if body is None else "POST", path, text, headers)
        found = json.loads(content)
        if status is None:
            return answer.status
        self.assertEqual(answer.status, status, found)
        return found if status == 200 else found["error"]

    def metrics(self):
        return read_metrics(self.request("GET", "/metrics")[1].decode())

    def applicant(self, i, **cells):
        return {"id": str(i), "a": self.guest["a"][i], "kind": self.guest["kind"][i]} | cells

    def score(self, *rows, status=200, **options):
        rows = [row if isinstance(row, dict) else self.applicant(row) for row in rows]
        found = self.ask("/score", {"rows": rows}, status, **options)
        return found["rows"] if status == 200 else found
