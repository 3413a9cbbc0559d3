"""Each party starts its own side, over TLS, on a network that misbehaves."""

import contextlib
import json
import os
import shutil
import signal
import socket
import ssl
import time
import unittest

from harness import DATASETS, MPIRUN, ROOT
from parties import NAMES, PartyTest, entry
from scenes import SCENES


class Scenes(PartyTest):
    def play(self, name, scene, *options, job=None, ranks=0):
        launcher = [*MPIRUN, "-np", ranks] if ranks else []
        return self.start(name, scene, *options, job=job, program=[*launcher, SCENES])

    def play_all(self, scene, *options):
        return [self.play(name, scene, *options) for name in NAMES]

    def chatter(self, *options):
        parties = self.play_all("chatter", *options)
        for party in parties:
            party.says("chattering")
        return parties

    def finish(self, parties):
        self.write("enough", "")
        return [party.ends() for party in parties]


class Meeting(Scenes):
    def test_parties_start_in_any_order_and_say_whom_they_wait_for(self):
        host = self.play("host", "greet", "--set=timeout=1")
        host.says("waiting for arbiter and guest")
        guest = self.play("guest", "greet", "--set=timeout=1")
        guest.says("waiting for arbiter\n")
        for party in [self.play("arbiter", "greet"), guest, host]:
            self.assertIn("authenticated by the pinned identities", party.ends())

    def test_the_wait_has_a_deadline(self):
        self.assertIn("did not join within 1 s", self.play("host", "greet", "--set=wait=1").ends(1))

    def test_any_one_party_may_have_no_port(self):
        for name in NAMES:
            job = self.changed(name, address=None)
            for party in [self.play(each, "greet", job=job) for each in NAMES]:
                self.assertIn("greeted", party.ends())

    def test_two_parties_without_a_port_are_refused(self):
        self.job = self.changed("guest", address=None)
        printed = self.play("host", "greet", job=self.changed("host", address=None)).ends(2)
        self.assertIn("neither host nor guest has an address", printed)

    def test_it_never_runs_unauthenticated(self):
        job = {"guest": {"address": "127.0.0.1:9"}, "hosts": [{}]}
        self.assertIn("pins no identities", self.play("guest", "greet", job=job).ends(2))

    def test_large_messages_cross_a_relay_both_ways_at_once(self):
        self.relay(delay=0.005)
        for party in self.play_all("exchange"):
            party.ends()

    def test_a_party_shards_itself_on_threads_or_under_mpirun(self):
        self.job["shards"] = 2
        parties = [self.play(name, "exchange", ranks=2 * (name != "arbiter")) for name in NAMES]
        for name, party in zip(NAMES, parties, strict=True):
            self.assertIn(f"{name}/1: local rank 1", party.ends())


class Mistakes(Scenes):
    def test_a_mismatched_job_is_named_at_both_ends(self):
        guest = self.play("guest", "greet", "--set=model.l2=0.5")
        host = self.play("host", "greet", "--set=model.l2=0.25")
        for party in [guest, host]:
            self.assertRegex(party.ends(2), r"model.l2 is 0.2?5 t?here, but 0.2?5 at")

    def test_a_busy_port_is_named_at_both_ends(self):
        others = [self.play(name, "greet") for name in ["arbiter", "guest"]]
        with socket.create_server(("127.0.0.1", self.ports["host"])):
            for party in [self.play("host", "greet"), *others]:
                self.assertIn("port is busy", party.ends(2))

    def test_an_address_that_is_not_the_machines_own_points_to_listen(self):
        job = self.changed("host", address="192.0.2.1:7000")  # only bound, never dialled
        others = [self.play(name, "greet") for name in ["arbiter", "guest"]]
        self.assertIn('give the party a "listen"', self.play("host", "greet", job=job).ends(2))
        self.assertIn("host stopped: it cannot listen", others[1].ends(2))

    def test_strangers_get_nothing_and_change_nothing(self):
        arbiter, guest = (self.play(name, "greet") for name in ["arbiter", "guest"])
        guest.says("listening")
        door = ("127.0.0.1", self.ports["guest"])
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
        context.check_hostname, context.verify_mode = False, ssl.CERT_NONE
        with contextlib.ExitStack() as stack:
            for _ in range(250):  # more silent clients than it serves at once
                stack.enter_context(socket.create_connection(door))
            with socket.create_connection(door) as scanner:
                scanner.sendall(b"GET / HTTP/1.1\r\n\r\n")
            with context.wrap_socket(socket.create_connection(door)) as browser:
                self.assertRaises(OSError, browser.recv, 1)

            other = self.vfl("identity", "other.key").stdout.strip()
            job = self.changed("host", identity=other, identity_file="other.key")
            impostor = self.play("host", "greet", "--set=audit=true", job=job)
            self.assertIn(f"host shows the identity {other}", impostor.ends(2))
            self.assertNotIn("received", (self.out / "host" / "audit.csv").read_text())
            self.write("bad.key", "nonsense")
            keyless = self.play("host", "greet", job=self.changed("host", identity_file="bad.key"))
            self.assertIn("not an identity file", keyless.ends(2))
            guest.says("host shows no identity.*cannot read its key file")

            for party in [self.play("host", "greet"), arbiter, guest]:
                self.assertIn("greeted", party.ends(timeout=8))

    def test_the_others_hear_who_stopped_and_why_but_not_the_data(self):
        arbiter, guest, host = self.play_all("bad-data")
        self.assertIn("line 7 is bad", host.ends(2))
        for party in [arbiter, guest]:
            self.assertIn("error: host stopped: line ... is bad", party.ends(2, timeout=10))

    def test_the_others_do_not_hear_what_is_wrong_with_the_labels(self):
        self.write("host.csv", "id,b\n" + "".join(f"{i},{i * i % 97}\n" for i in range(200)))
        job = {"guest": {"data": "guest.csv"}, "hosts": [{"data": "host.csv"}]}
        self.use(job | {"crypto": {"key_bits": 1024}, "device": "cpu"})
        for labels, cause in (([0] * 200, "one class"), ([2] + [0, 1] * 100, "no other row")):
            self.write("guest.csv", "id,y\n" + "".join(f"{i},{y}\n" for i, y in enumerate(labels)))
            arbiter, guest, host = (self.start(name, "train") for name in NAMES)
            self.assertIn(cause, guest.ends(2))
            for party in [arbiter, host]:
                self.assertIn("guest stopped: it refuses to train on these rows", party.ends(2))


class Outages(Scenes):
    def test_cut_altered_and_forgotten_connections_are_dialled_again(self):
        relays = self.relay(delay=0.01)
        parties = self.chatter("--set=timeout=4")
        for count, harm in enumerate(["cut", "cut", "swallow"], 1):
            for relay in relays:
                getattr(relay, harm)()
            for party in parties:
                party.says("connected to .* again", 2 * count)
        relays[0].flip = True
        parties[0].says("connected to .* again", 7)
        self.finish(parties)

    def test_a_slow_party_keeps_its_connections(self):
        for party in self.play_all("slow", "--set=timeout=1"):
            self.assertNotIn("lost the connection", party.ends())

    def test_nobody_outlives_a_party_that_is_gone_frozen_or_interrupted(self):
        for ending in [signal.SIGKILL, signal.SIGSTOP, signal.SIGTERM]:
            *others, host = self.chatter("--set=timeout=1")
            host.process.send_signal(ending)
            words = (
                "host stopped: interrupted" if ending == signal.SIGTERM else "host has been silent"
            )
            for party in others:
                self.assertIn(words, party.ends(1, timeout=20))
            host.kill()

    def test_the_others_follow_a_party_that_is_started_again(self):
        *others, host = self.chatter()
        host.kill()
        parties = [*others, self.play("host", "chatter", "--resume")]
        for party in parties:
            party.says("chattering again")
        self.finish(parties)

    def test_restarts_with_no_progress_between_them_end_the_job(self):
        *others, host = self.chatter()
        for count in range(1, 7):
            for party in others:
                party.says("chattering", count)
            host.kill()
            host = self.play("host", "chatter", "--resume")
        for party in others:
            self.assertIn("6 restarts with no progress", party.ends(1))


@unittest.skipUnless(shutil.which("openssl"), "no openssl command")
class Certificates(Scenes):
    def issue(self, name, issuer=None):
        signer = ["-CA", f"{issuer}.pem", "-CAkey", f"{issuer}.key"] if issuer else []
        command = [
            "openssl",
            "req",
            "-x509",
            "-newkey",
            "ec",
            "-pkeyopt",
            "ec_paramgen_curve:P-256",
        ]
        command += [
            "-nodes",
            "-subj",
            f"/CN={name}",
            "-addext",
            f"subjectAltName=DNS:{name}.example",
        ]
        self.run_command([*command, "-keyout", f"{name}.key", "-out", f"{name}.pem", *signer])
        return {"certificate": f"{name}.pem", "certificate_key": f"{name}.key"}

    def test_the_issuer_and_the_name_must_both_be_right(self):
        self.issue("bank")
        for name in ["guest", "host"]:  # the arbiter keeps its identity
            entry(self.job, name).update(
                self.issue(name, "bank"), identity=None, identity_file=None
            )
            entry(self.job, name).update(
                certificate_authority="bank.pem", certificate_name=f"{name}.example"
            )
        others = [self.play(name, "greet") for name in ["arbiter", "guest"]]
        for keys, words in [
            (self.issue("colleague", "bank"), "hostname mismatch"),
            (self.issue("stranger"), "self.signed"),
            ({"certificate_key": "guest.key"}, "cannot use .*guest.key as the key"),
        ]:
            self.assertRegex(
                self.play("host", "greet", job=self.changed("host", **keys)).ends(2), words
            )
        for party in [self.play("host", "greet"), *others]:
            self.assertIn("greeted", party.ends())

    def test_check_refuses_keys_that_the_others_would(self):
        def check(status, **keys):
            path = self.write_job(self.changed("arbiter", **keys))
            done = self.vfl("check", path, "--party", "arbiter", status=status)
            return done.stdout + done.stderr

        self.assertIn("holds the identity that the job pins", check(0))
        self.assertIn("but the job pins", check(2, identity_file="guest.key"))

        self.issue("bank")
        entry(self.job, "arbiter").update(
            self.issue("notary", "bank"),
            identity=None,
            identity_file=None,
            certificate_authority="bank.pem",
            certificate_name="notary.example",
        )
        self.assertIn("notary.pem is valid until", check(0))
        self.assertIn("hostname mismatch", check(2, certificate_name="other.example"))
        self.assertRegex(check(2, **self.issue("stranger")), "self.signed")
        for name in ["notary", "bank"]:
            expire = ["-in", f"{name}.pem", "-key", f"{name}.key", "-days", "-1"]
            self.run_command(["openssl", "x509", *expire, "-out", f"old-{name}.pem"])
        self.assertIn("old-notary.pem expired on", check(2, certificate="old-notary.pem"))
        self.assertIn("has expired", check(2, certificate_authority="old-bank.pem"))


class Training(PartyTest):
    def test_three_parties_train_and_predict_through_a_relay_that_cuts(self):
        job = json.loads((ROOT / "configs" / "breast.json").read_text())
        for name in ["guest", "host"]:
            entry(job, name)["data"] = str(DATASETS / os.path.basename(entry(job, name)["data"]))
        entry(job, "host").update(name="host", allow_scoring=True)
        entry(job, "guest").update(share_model=True)
        self.use(job | {"output": str(self.out), "crypto": {"key_bits": 1024}})
        self.vfl("train", self.write_job(self.job), f"--set=output={self.folder / 'together'}")

        relays = self.relay(delay=0.002, record=True)
        parties = [self.start(name, "train") for name in NAMES]
        for count in [2, 5]:
            parties[1].says(f"pass +{count}\\b")
            for relay in relays:
                relay.cut()
            time.sleep(0.1)
        for party in parties:
            self.assertIn("again", party.ends())
        for name in ["guest", "host"]:
            together = json.loads((self.folder / "together" / name / "model.json").read_text())
            apart = self.read(name, "model.json")
            for column, value in together["coefficients"].items():
                self.assertAlmostEqual(
                    apart["coefficients"][column], value, delta=1e-4 * max(1, abs(value))
                )
        for words in [b"blinded-ids", b"model.l2", b"vfl-tls"]:
            self.assertNotIn(words, b"".join(relay.recorded for relay in relays))

        for party in [self.start(name, "predict") for name in NAMES]:
            party.ends()
        self.assertEqual((self.out / "guest" / "predictions.csv").read_text().count("\n"), 570)
