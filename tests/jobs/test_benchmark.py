"""vfl benchmark: its rows, its simulated link, and its check of the model."""

import contextlib
import gzip
import json
import random
import re
import socket
import statistics
import threading
import time
import unittest

from harness import VFL, JobTest
from relay import link

# isort: split
import made_rows  # beside `link`

QUICK = ["--repeats=1", "--set=crypto.key_bits=1024", "--folder=kept"]


class BenchmarkTest(JobTest):
    def setUp(self):
        """A small set under default_credit's name, with the host's rows in another order."""
        super().setUp()
        draw = random.Random(0)
        self.rows = [[draw.gauss(0, 1) for _ in range(4)] for _ in range(400)]
        self.labels = [int(draw.gauss(x[0] - x[3], 2) > 0) for x in self.rows]
        guest = [f"{i},{self.labels[i]},{x[0]},{x[1]}\n" for i, x in enumerate(self.rows)]
        host = [f"{i},{x[2]},{x[3]}\n" for i, x in enumerate(self.rows)]
        self.data = self.folder / "datasets/large"
        self.data.mkdir(parents=True)
        self.sources = tuple(
            self.data / f"default_credit_hetero_{party}.csv.gz" for party in ("guest", "host")
        )
        self.sources[0].write_bytes(gzip.compress("".join(["id,y,a,b\n", *guest]).encode()))
        self.sources[1].write_bytes(gzip.compress("".join(["id,c,d\n", *host[::-1]]).encode()))

    def figure(self, pattern, text):
        self.assertRegex(text, pattern)
        return float(re.search(pattern, text)[1].replace(",", ""))

    def wrapper(self, after):
        """Another build: vfl, and then some lines of shell, in which $output is the job's."""
        find = "for word; do [[ $word != --set=output=* ]] || output=${word#*=*=}; done"
        path = self.folder / "other"
        path.write_text(f'#!/bin/bash\n"{VFL}" "$@" || exit\n{find}\n{after}\n')
        path.chmod(0o700)
        return path


class Jobs(BenchmarkTest):
    def test_two_companies_train_over_the_link_with_a_blind_host(self):
        done = self.vfl("benchmark", "--rows=300", "--link=100Mbit/s,2ms", *QUICK)
        self.assertIn("flights is left out", done.stderr)
        self.assertIn("300 rows", done.stdout)
        self.assertRegex(done.stdout, r"peak memory: guest 0\.\d+ GB, host 0\.\d+ GB\n")
        self.assertLess(self.figure(r"(\S+) in a coefficient", done.stdout), 1e-4)
        sent = self.figure(r"s, (\S+) bytes a row", done.stdout)
        carried = self.figure(r"on the link: (\S+) bytes a row", done.stdout)
        self.assertTrue(sent < carried < 1.1 * sent, done.stdout)

        run = self.folder / "kept/credit-1/run-1"
        self.assertIn("pinned identities", (run / "host.log").read_text())
        host = json.loads((run / "host/model.json").read_text())
        self.assertIn("basis", host)
        self.assertNotIn("coefficients", host)

    def test_a_wrong_coefficient_of_a_blind_host_fails_the_benchmark(self):
        spoil = self.write(
            "spoil.py",
            "import json, pathlib, sys\n"
            "path = pathlib.Path(sys.argv[1], 'guest/model.json')\n"
            "model = json.loads(path.read_text())\n"
            "model['host_coefficients']['host'][0] += 0.01\n"
            "path.write_text(json.dumps(model))\n",
        )
        other = self.wrapper(f'[[ $* != *--party=guest ]] || python3 {spoil} "$output"')
        options = ["credit-arbiter", "--rows=300", "--program", other, *QUICK]
        ours, theirs = self.vfl("benchmark", *options, status=1).stdout.split(f"{other}:")
        self.assertNotIn("WRONG", ours)
        self.assertIn("WRONG", theirs)
        self.assertGreater(self.figure(r"(\S+) in a coefficient", theirs), 1e-3)

    def test_a_job_file_runs_over_the_link_and_leaves_its_own_folders_alone(self):
        job = {
            "guest": {"data": str(self.sources[0]), "share_model": True},
            "hosts": [{"name": "the bureau", "data": str(self.sources[1])}],
            "state": str(self.folder / "ledger"),
        }
        done = self.vfl("benchmark", self.write_job(job), "--link=1Gbit/s,0ms", *QUICK)
        self.assertRegex(done.stdout, r"peak memory: arbiter .*, guest .*, the bureau ")
        self.assertLess(self.figure(r"(\S+) in a coefficient", done.stdout), 1e-4)
        for folder in (self.out, self.state, self.folder / "ledger"):
            self.assertFalse(folder.exists(), folder)

    def test_the_layout_follows_the_measured_speed_of_the_link(self):
        """Held features would save this job some arithmetic, at a cost of over 30 MB. The cost
        model counts the threads. One pass shows the choice, and is too few to converge."""
        settings = ["protocol=two_party", "device=cpu", "train.max_passes=1"]
        command = [VFL, "benchmark", "wide", "--rows=12000", *QUICK]
        command += [f"--set={setting}" for setting in settings]
        cases = [([], "features"), (["--link=16Mbit/s,1ms"], "residuals")]
        for number, (options, layout) in enumerate(cases, 1):
            done = self.run_command([*command, *options], status=1, OMP_NUM_THREADS="4")
            self.assertIn("ended with status 3", done.stdout)
            summary = self.folder / f"kept/wide-{number}/run-1/guest/summary.json"
            self.assertEqual(json.loads(summary.read_text())["layout"], layout)

    def test_a_party_that_fails_stops_the_others(self):
        options = ["small", "--rows=300", "--set=hosts.0.data=absent.csv", *QUICK]
        self.assertRegex(self.vfl("benchmark", *options, status=1).stdout, "FAILED: .* status 2")

    def test_bad_arguments_and_missing_data_are_refused_before_any_run(self):
        for arguments, message in [
            (["credit", "flights"], "datasets/prepare.py flights"),
            (["credit", "--data=elsewhere"], "elsewhere lacks default_credit_hetero_guest.csv"),
            (["credti"], "neither a job file nor any of credit"),
            (["--link=fast"], "1Gbit/s,40ms"),
            (["--link=0Gbit/s,40ms"], "from 100kbit/s"),
            (["--repeats=0"], "--repeats is from 1"),
            (["--program=absent"], "absent is not a program"),
        ]:
            done = self.vfl("benchmark", *arguments, status=2)
            self.assertIn(message, done.stderr)
            self.assertEqual(done.stdout, "")

    def test_a_damaged_set_leaves_no_rows_for_the_next_run(self):
        self.sources[1].write_bytes(self.sources[1].read_bytes()[:500])
        done = self.vfl("benchmark", "credit", *QUICK, status=2)
        self.assertIn("credit cannot be made from the files in datasets/large", done.stderr)
        self.assertEqual(list((self.folder / "kept").iterdir()), [])


class Rows(BenchmarkTest):
    def test_resampled_rows_are_real_ones_with_a_little_noise(self):
        count = made_rows.CHUNK_ROWS + 100
        targets = self.folder / "guest.csv", self.folder / "host.csv"
        made_rows.resample(self.sources, count, targets)
        guest, host = (
            [[*map(float, line.split(","))] for line in path.read_text().splitlines()[1:]]
            for path in targets
        )
        self.assertEqual([row[0] for row in guest], list(range(count)))
        self.assertNotEqual(host, sorted(host))
        self.assertEqual([row[0] for row in sorted(host)], list(range(count)))
        self.assertNotEqual(guest[0][1:], guest[made_rows.CHUNK_ROWS][1:])

        noise = []
        for ours, theirs in list(zip(guest, sorted(host), strict=True))[::50]:
            cells = ours[2:] + theirs[1:]
            gaps = [[a - b for a, b in zip(cells, x, strict=True)] for x in self.rows]
            nearest = min(gaps, key=lambda gap: max(map(abs, gap)))
            self.assertEqual(ours[1], self.labels[gaps.index(nearest)])
            noise += nearest
        self.assertAlmostEqual(statistics.fmean(noise), 0, delta=0.002)
        self.assertAlmostEqual(statistics.stdev(noise), 0.02, delta=0.002)


class Link(unittest.TestCase):
    """Times have only lower bounds, which hold on a busy machine too."""

    def connect(self, delay, outward, homeward):
        server = socket.create_server((link.LOOPBACK, 0))
        relay = link.Relay(server.getsockname()[1], delay, [outward], [homeward])
        near = socket.create_connection((link.LOOPBACK, relay.port), timeout=60)
        far, _ = server.accept()
        for opened in (server, relay, near, far):
            self.addCleanup(opened.close)
        return near, far

    def test_connections_share_a_line_and_lose_no_byte(self):
        line, sent = link.Line(20e6), random.Random(0).randbytes(3_000_000)
        received = []

        def send(end):
            end.sendall(sent)
            end.shutdown(socket.SHUT_WR)

        def receive(end):
            with contextlib.closing(end.makefile("rb")) as stream:
                received.append(stream.read())

        start, threads = time.monotonic(), []
        for _ in range(2):
            ends = self.connect(0.001, line, link.Line(20e6))
            for work, end in zip((send, receive), ends, strict=True):
                threads.append(threading.Thread(target=work, args=(end,)))
                threads[-1].start()
        for thread in threads:
            thread.join()
        self.assertGreaterEqual(time.monotonic() - start, 0.3)
        self.assertTrue(received == [sent, sent])
        self.assertEqual(line.carried, 2 * len(sent))

    def test_the_delay_is_a_round_trip(self):
        slow = link.parse_link("1Gbit/s,40ms")
        self.assertEqual(slow, link.Link(125e6, 0.02))
        near, far = self.connect(slow.delay, link.Line(slow.rate), link.Line(slow.rate))
        for _ in range(3):
            start = time.monotonic()
            near.sendall(b"?")
            far.sendall(far.recv(1))
            self.assertEqual(near.recv(1), b"?")
            self.assertGreaterEqual(time.monotonic() - start, 0.04)
