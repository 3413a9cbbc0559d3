"""A standing host and two guests, one with two replicas, under steady look-ups. Meanwhile the bank
trains, rolls over twice and rolls back, the host's file is replaced, and each process is killed.

It takes one turn of each. With VFL_SOAK_SECONDS=600 it repeats them for that long, on more rows
and a full key, and also holds the look-ups to their times. VFL_SOAK_SEED changes the seed.

Every setting is the default between companies, so the host has no coefficients and blurs its
scores. An answer is right if it is within that blur of a plaintext fit of both files."""

import collections
import contextlib
import functools
import http.client
import json
import math
import os
import signal
import sys
import threading
import time
from pathlib import Path

from harness import VFL
from parties import Party
from relay import free_port
from tables import TableTest, logistic, np

SECONDS = float(os.environ.get("VFL_SOAK_SECONDS", "0"))
SEED = int(os.environ.get("VFL_SOAK_SEED", "1"))
HOST_ROWS, GUEST_ROWS, KEY_BITS = (5_000, 1_000, 2048) if SECONDS else (500, 400, 1024)
IDLE_SECONDS = 10 if SECONDS else 0.5
STRANGERS = 30  # of a guest's people, whom the host lacks
PAUSE = 0.02  # seconds between one client's requests, on average
TOLERANCE = 1 / 64 + 0.003  # on the logit scale: the blur, and the fits' own difference
LIMITS = {"idle": 5, "training": 50}  # milliseconds, for the 99th percentile
PATIENCE = 120


def children(pid):
    found = []
    for path in Path(f"/proc/{pid}/task").glob("*/children"):
        with contextlib.suppress(OSError):
            found += map(int, path.read_text().split())
    return found


def command_of(pid):
    with contextlib.suppress(OSError):
        return Path(f"/proc/{pid}/cmdline").read_text().split("\0")
    return []


def resident_megabytes(pid):
    """Of a process and all below it."""
    with contextlib.suppress(OSError):
        pages = int(Path(f"/proc/{pid}/statm").read_text().split()[1])
        below = sum(map(resident_megabytes, children(pid)))
        return pages * os.sysconf("SC_PAGESIZE") / 2**20 + below
    return 0


class Replica:
    def __init__(self, name, guest):
        self.name, self.guest, self.port = name, guest, free_port()
        self.process = None
        self.runs = set()  # that it may answer with now

    def connect(self):
        return http.client.HTTPConnection("127.0.0.1", self.port, timeout=PATIENCE)

    def ask(self, path, body=None):
        with contextlib.closing(self.connect()) as connection:
            connection.request("POST" if body else "GET", path, body)
            answer = connection.getresponse()
            return answer.status, json.loads(answer.read())

    def serves(self, run):
        with contextlib.suppress(OSError):
            return self.ask("/health") == (200, {"status": "ready", "run": run})
        return False


class Guest:
    def __init__(self, name, people, amounts):
        self.name, self.people, self.amounts = name, people, amounts
        self.job, self.served = {}, None

    def request(self, row):
        return json.dumps(
            {"rows": [{"id": str(self.people[row]), "a": self.amounts[row]}]}
        ).encode()


class Soak(TableTest):
    def setUp(self):
        super().setUp()
        self.draw = np.random.default_rng(SEED)
        self.logs = 0
        self.files = []  # each version of the host's column
        self.versions = set()  # those that an answer may come from now
        self.models = {}  # by run: the plaintext fit
        self.down = set()  # the names of processes that are killed, or not yet ready again
        self.kills = collections.Counter()  # by name: how often an outage has begun or ended
        self.phase = "other"
        self.times = collections.defaultdict(list)
        self.faults, self.excused = [], 0
        self.first_answers = {}
        self.done = threading.Event()

        self.write_host_file()
        self.address = f"127.0.0.1:{free_port()}"
        self.bank, self.shop = self.new_guest("bank"), self.new_guest("shop")
        self.replicas = [Replica(f"bank {k}", self.bank) for k in (1, 2)]
        self.replicas.append(Replica("shop", self.shop))
        guests = [
            {"name": guest.name, "identity": self.identity(guest.name)}
            for guest in (self.bank, self.shop)
        ]
        policy = {"name": "bureau", "data": "bureau.csv", "identity_file": "bureau.key"}
        policy |= {"listen": self.address, "state": "bureau", "device": "cpu", "guests": guests}
        policy |= {"crypto": {"key_bits": KEY_BITS}}
        self.write("policy.json", json.dumps(policy | {"max_runs": 1000, "max_scores": 10**9}))

    def identity(self, name):
        return self.vfl("identity", f"{name}.key").stdout.strip()

    def write_host_file(self):
        """Each version is near enough to the first to predict the labels, yet scores otherwise."""
        fresh = self.draw.uniform(30, 70, HOST_ROWS)
        self.files.append((0.8 * self.files[0] + 0.2 * fresh if self.files else fresh).round(2))
        self.versions = self.versions | {len(self.files) - 1}
        self.table("next.csv", {"b": self.files[-1]})
        (self.folder / "next.csv").rename(self.folder / "bureau.csv")

    def new_guest(self, name):
        known = self.draw.permutation(HOST_ROWS)[: GUEST_ROWS - STRANGERS]
        people = np.concatenate([known, HOST_ROWS + np.arange(STRANGERS)])
        guest = Guest(name, people, self.draw.uniform(30, 70, GUEST_ROWS).round(2))
        y = logistic(self.draw, (guest.amounts + self.files[0][people % HOST_ROWS] - 100) / 10)
        data = self.table(f"{name}.csv", {"id": people, "y": y, "a": guest.amounts})
        guest.job = {
            "guest": {
                "data": data,
                "identity": self.identity(name),
                "identity_file": f"{name}.key",
            },
            "hosts": [
                {"name": "bureau", "identity": self.identity("bureau"), "address": self.address}
            ],
            "protocol": "two_party",
            "crypto": {"key_bits": KEY_BITS},
            "device": "cpu",
            "output": name,
            "state": f"{name}-state",
        }
        self.write(f"{name}.json", json.dumps(guest.job))
        return guest

    def launch(self, *words):
        self.logs += 1
        return Party(self, [VFL, *words], self.folder / f"log{self.logs}")

    def launch_guest(self, guest, command, *options):
        return self.launch(command, f"{guest.name}.json", "--party", "guest", *options)

    def until(self, holds):
        deadline = time.monotonic() + PATIENCE
        while not holds():
            self.assertEqual(self.faults, [])
            self.assertLess(time.monotonic(), deadline)
            time.sleep(0.02)

    # What is right.

    def logit(self, guest, run, row, version):
        model = self.models[run]
        own, hosts = guest.amounts[row], self.files[version][guest.people[row]]
        return model["intercept"] + model["a"] * own + model["b"] * hosts

    def versions_behind(self, guest, run, row, prediction, versions):
        found = math.log(prediction / (1 - prediction))
        return {v for v in versions if abs(found - self.logit(guest, run, row, v)) < TOLERANCE}

    def is_right(self, guest, row, answer, runs, versions):
        (found,), run = answer["rows"], answer["run"]
        if run not in runs or found["id"] != str(guest.people[row]):
            return False
        if guest.people[row] >= HOST_ROWS:
            return found["prediction"] is None and not found["matched"]
        if not found["matched"]:
            return False
        if len(versions) == 1:  # asking again, anywhere, must not narrow the blur
            first = self.first_answers.setdefault((run, row, *versions), found["prediction"])
            if abs(first - found["prediction"]) > 1e-6:
                return False
        return bool(self.versions_behind(guest, run, row, found["prediction"], versions))

    def outages(self, replica):
        names = ("bureau", f"the worker for {replica.guest.name}", replica.name)
        return any(name in self.down for name in names), [self.kills[name] for name in names]

    def ask_once(self, replica, connection, row):
        runs, versions, phase = replica.runs, self.versions, self.phase
        before, body = self.outages(replica), replica.guest.request(row)
        start = time.perf_counter()
        try:
            connection.request("POST", "/score", body)
            response = connection.getresponse()
            status, text = response.status, response.read()
        except (OSError, http.client.HTTPException) as error:
            connection.close()
            status, text = None, repr(error)
        took = time.perf_counter() - start
        if status == 200:
            self.times[phase if phase == self.phase else "other"].append(1e3 * took)
            runs, versions = runs | replica.runs, versions | self.versions
            if not self.is_right(replica.guest, row, json.loads(text), runs, versions):
                self.faults.append(f"{replica.name}, {phase}: row {row} is wrong: {text}")
        elif status in (None, 503) and (before[0] or before != self.outages(replica)):
            self.excused += 1
        else:
            self.faults.append(f"{replica.name}, {phase}: {status} {text}")

    def keep_asking(self, replica, draw):
        with contextlib.closing(replica.connect()) as connection:
            kills = 0
            while not self.done.wait(draw.exponential(PAUSE)):
                if kills != (kills := self.kills[replica.name]):
                    connection.close()
                try:
                    self.ask_once(replica, connection, int(draw.integers(GUEST_ROWS)))
                except Exception as error:  # or the thread would end unseen
                    self.faults.append(f"{replica.name}: {error!r}")

    # What happens meanwhile.

    @contextlib.contextmanager
    def during(self, phase):
        self.phase = phase
        yield
        self.phase = "other"
        self.assertEqual(self.faults, [])

    def train(self, guest, l2):
        with self.during("training"):
            self.launch_guest(guest, "train", f"--set=model.l2={l2}").ends(timeout=600)
        run = json.loads((self.folder / guest.name / "guest/model.json").read_text())["run"]
        self.job = {"guest": {"data": f"{guest.name}.csv"}, "hosts": [{"data": "bureau.csv"}]}
        self.run_job("fit", f"model.l2={l2}", "device=cpu")
        self.models[run] = self.pooled()
        return run

    def roll(self, guest, run):
        """Change the replicas' model in a random order."""
        guest.served = run
        self.write(f"{guest.name}.json", json.dumps(guest.job | {"serve": {"run": run}}))
        for replica in self.draw.permutation(self.replicas):
            if replica.guest is guest and replica.process is not None:
                replica.runs = replica.runs | {run}
                replica.process.process.send_signal(signal.SIGHUP)
                self.until(lambda replica=replica: replica.serves(run))
                replica.runs = {run}

    def start_replica(self, replica):
        replica.runs = {replica.guest.served}
        replica.process = self.launch_guest(
            replica.guest, "serve", "--http", f"127.0.0.1:{replica.port}"
        )
        self.until(lambda: replica.serves(replica.guest.served))

    def has_newest_file(self, replica):
        guest, newest = replica.guest, len(self.files) - 1
        row = int(np.abs(self.files[-1] - self.files[-2])[guest.people[:100]].argmax())
        status, answer = replica.ask("/score", guest.request(row))
        self.assertEqual(status, 200, answer)
        prediction = answer["rows"][0]["prediction"]
        return self.versions_behind(guest, answer["run"], row, prediction, self.versions) == {
            newest
        }

    def replace_host_file(self):
        with self.during("a new file"):
            self.write_host_file()
            self.until(lambda: all(map(self.has_newest_file, self.replicas)))
            self.versions = {len(self.files) - 1}

    def take_a_turn(self):
        with self.during("idle"):
            time.sleep(IDLE_SECONDS)
        runs = []
        for l2 in self.draw.permutation([0.003, 0.03, 0.1])[:2]:
            runs.append(self.train(self.bank, l2))
            with self.during("a rollover"):
                self.roll(self.bank, runs[-1])
        with self.during("a rollover"):
            self.roll(self.bank, runs[0])
        self.replace_host_file()
        with self.during("a batch"):
            self.launch_guest(self.shop, "predict").ends()

    @contextlib.contextmanager
    def outage(self, name):
        self.down.add(name)
        self.kills[name] += 1
        yield
        self.kills[name] += 1
        self.down.remove(name)

    @contextlib.contextmanager
    def reconnecting(self, replicas):
        """Afterwards, wait until each has found its session gone, and is ready in a new one."""
        counts = [replica.process.printed().count("meet again") for replica in replicas]
        yield
        for replica, count in zip(replicas, counts, strict=True):
            replica.process.says("meet again", count + 1)
            self.until(lambda replica=replica: replica.serves(replica.guest.served))

    def kill_replica(self, replica):
        with self.outage(replica.name):
            replica.process.kill()
            self.start_replica(replica)

    def kill_training(self):
        training = self.launch_guest(self.bank, "train")
        training.says("pass +1")
        training.kill()

    def kill_worker(self):
        """The host's process that answers the bank's look-ups. The shop must not notice."""
        workers = children(self.host.process.pid)
        (worker,) = (pid for pid in workers if {"lookups", "bank"} <= set(command_of(pid)))
        with self.outage("the worker for bank"), self.reconnecting(self.replicas[:2]):
            os.kill(worker, signal.SIGKILL)

    def kill_host(self):
        with self.outage("bureau"), self.reconnecting(self.replicas):
            self.host.kill()
            self.host = self.launch("host", "policy.json")

    def kill_each(self):
        kills = [functools.partial(self.kill_replica, replica) for replica in self.replicas]
        kills += [self.kill_training, self.kill_worker, self.kill_host]
        for kill in self.draw.permutation(kills):
            with self.during("a kill"):
                kill()
                time.sleep(IDLE_SECONDS / 5)

    def memory(self):
        """The host's process for a job outlasts the guest's by a moment, so wait until it goes."""
        host = self.host.process.pid
        self.until(lambda: not any("jobs" in command_of(pid) for pid in children(host)))
        parties = {"bureau": self.host} | {r.name: r.process for r in self.replicas}
        return {name: resident_megabytes(party.process.pid) for name, party in parties.items()}

    def soak(self):
        """The kills come last, since they would hide a leak. Gives the memory after each turn."""
        start, memory = time.monotonic(), [self.memory()]
        while len(memory) == 1 or time.monotonic() < start + 0.8 * SECONDS:
            self.take_a_turn()
            memory.append(self.memory())
        self.kill_each()
        while time.monotonic() < start + SECONDS:
            self.kill_each()
        return memory

    def report(self, memory):
        lines = [f"\nload {os.getloadavg()[1]:.1f} on {os.cpu_count()} cores, seed {SEED}"]
        lines += [f"{len(memory) - 1} turns; {self.excused} requests failed, all during a kill"]
        for phase, times in self.times.items():
            median, slow = np.percentile(times, [50, 99])
            lines += [f"{phase}: {len(times)} answers, median {median:.1f} ms, 99% {slow:.1f} ms"]
        for name in memory[0]:
            lines += [f"{name}: MB by turn " + " ".join(f"{turn[name]:.0f}" for turn in memory)]
        print("\n  ".join(lines), file=sys.stderr)

    def test_no_answer_is_wrong_and_none_fails_while_its_processes_are_up(self):
        self.host = self.launch("host", "policy.json")
        for guest in (self.bank, self.shop):
            self.roll(guest, self.train(guest, 0.01))
        for replica in self.replicas:
            self.start_replica(replica)
        clients = [
            threading.Thread(
                target=self.keep_asking, args=(replica, np.random.default_rng([SEED, k]))
            )
            for k, replica in enumerate(self.replicas)
        ]
        for client in clients:
            client.start()
        try:
            memory = self.soak()
        finally:
            self.done.set()
            for client in clients:
                client.join()
        self.report(memory)
        self.assertEqual(self.faults, [])
        self.assertLessEqual({"idle", "training", "a rollover", "a kill"}, set(self.times))
        for party in [*(replica.process for replica in self.replicas), self.host]:
            party.process.terminate()
            party.ends()

        settled = memory[len(memory) // 3]
        for name, megabytes in memory[-1].items():
            self.assertLess(megabytes, settled[name] * (1.15 if SECONDS else 2) + 5, name)
        for phase, limit in LIMITS.items() if SECONDS else ():
            self.assertLess(np.percentile(self.times[phase], 99), limit, phase)
