"""A standing host, "bureau", and guests that reach it with their ordinary jobs."""

import http.client
import json
import signal
import time
from contextlib import closing, suppress
from pathlib import Path

from harness import VFL
from parties import Party
from relay import free_port
from tables import TableTest, logistic

ROWS = 300


class Guest:
    """It has the host's first ROWS people."""

    def __init__(self, test, name):
        self.test, self.name, self.out = test, name, test.folder / name
        self.a = test.draw.normal(50, 10, ROWS).round(2)
        y = logistic(test.draw, (self.a + test.columns["income"][:ROWS] - 100) / 10)
        own = test.keys(name) | {"data": test.table(f"{name}.csv", {"y": y, "a": self.a})}
        self.entry = {"name": name, "identity": own["identity"]}
        self.job = {
            "guest": own,
            "hosts": [test.pinned("bureau")],
            "protocol": "two_party",
            "crypto": {"key_bits": 1024},
            "device": "cpu",
            "output": name,
        }

    def start(self, command, *settings):
        words = [word if word.startswith("--") else f"--set={word}" for word in settings]
        path = self.test.write(f"job{self.test.logs}.json", json.dumps(self.job))
        return self.test.launch(command, path, "--party=guest", *words)

    def run(self, command, *settings, status=0):
        return self.start(command, *settings).ends(status)

    def model(self):
        return json.loads((self.out / "guest/model.json").read_text())

    def train(self, *settings):
        self.run("train", *settings)
        return self.model()["run"]

    def predict(self, *settings):
        self.run("predict", *settings)
        lines = (self.out / "guest/predictions.csv").read_text().splitlines()[1:]
        return [float(line.split(",")[1]) for line in lines]

    def serve(self, *settings, ready=True):
        port = free_port()
        replica = self.start("serve", f"--http=127.0.0.1:{port}", *settings)
        replica.port = port
        if ready:
            self.test.until(lambda: ask(port, "/health")[0] == 200, replica)
        return replica

    def look_up(self, replica, *rows):
        """The status, and the predictions or the error."""
        body = {"rows": [{"id": str(row), "a": self.a[row]} for row in rows]}
        status, text = ask(replica.port, "/score", json.dumps(body))
        found = json.loads(text)
        return status, [r["prediction"] for r in found["rows"]] if status == 200 else found["error"]


def ask(port, path, body=None):
    with suppress(ConnectionError), closing(http.client.HTTPConnection("127.0.0.1", port)) as line:
        line.request("POST" if body else "GET", path, body)
        answer = line.getresponse()
        return answer.status, answer.read().decode()
    return None, ""


class StandingTest(TableTest):
    def setUp(self):
        super().setUp()
        self.logs, self.http, self.ports = 0, free_port(), {}
        names = ("income", "debt", "secret")
        self.columns = {name: self.draw.normal(50, 10, ROWS + 50).round(2) for name in names}
        self.table("bureau.csv", self.columns)
        self.bank, self.shop = Guest(self, "bank"), Guest(self, "shop")
        self.policy = self.policy_of("bureau") | {
            "data": "bureau.csv",
            "http": f"127.0.0.1:{self.http}",
            "guests": [self.bank.entry, self.shop.entry],
        }

    def keys(self, name):
        identity = self.vfl("identity", f"{name}.key").stdout.strip()
        return {"identity": identity, "identity_file": f"{name}.key"}

    def address(self, name):
        return f"127.0.0.1:{self.ports.setdefault(name, free_port())}"

    def pinned(self, name):
        """A party's entry in another's job."""
        entry = {"identity": self.keys(name)["identity"], "address": self.address(name)}
        return entry if name == "arbiter" else entry | {"name": name}

    def policy_of(self, name):
        return {
            "name": name,
            "identity_file": self.keys(name)["identity_file"],
            "listen": self.address(name),
            "state": f"{name}-state",
            "crypto": {"key_bits": 1024},
            "device": "cpu",
        }

    def launch(self, *words, program=(VFL,)):
        self.logs += 1
        return Party(self, [*program, *words], self.folder / f"log{self.logs}")

    def stand(self, policy=None, **options):
        policy = policy or self.policy
        path = self.write(f"{policy['name']}.json", json.dumps(policy))
        party = self.launch("host", path, **options)
        party.says("listening on")
        return party

    def reload(self, host, outcome="read the policy again"):
        times = host.printed().count(outcome)
        self.write("bureau.json", json.dumps(self.policy))
        host.process.send_signal(signal.SIGHUP)
        host.says(outcome, times + 1)

    def until(self, holds, party=None):
        deadline = time.monotonic() + 60
        while not holds():
            self.assertLess(time.monotonic(), deadline, party and party.printed())
            time.sleep(0.02)

    def stored(self, guest, run):
        path = self.folder / "bureau-state/runs" / guest.name / run / "bureau/model.json"
        return json.loads(path.read_text())

    def state_rows(self, statement):
        return self.query(statement, self.folder / "bureau-state")

    def metric(self, sample):
        lines = ask(self.http, "/metrics")[1].splitlines()
        (value,) = [line.split()[-1] for line in lines if line.startswith(sample + " ")]
        return float(value)

    def workers(self, host, *words):
        """The ids of the host's children whose command has these words."""
        found = []
        for path in Path("/proc").glob("[0-9]*"):
            with suppress(OSError):
                parent = int((path / "stat").read_text().rpartition(")")[2].split()[1])
                command = (path / "cmdline").read_text().split("\0")
                if parent == host.process.pid and set(words) <= set(command):
                    found.append(int(path.name))
        return found

    def is_alive(self, pid):
        with suppress(OSError):
            return Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[0] != "Z"
        return False
