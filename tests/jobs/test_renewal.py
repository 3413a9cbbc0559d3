"""Certificates that are renewed or revoked while the parties serve."""

import shutil
import signal
import time
import unittest

from authority import AUTHORITY, Authority
from relay import Relay
from serving import ServingTest
from standing import StandingTest

needs_openssl = unittest.skipUnless(shutil.which("openssl"), "no openssl command")


class Certified(Authority):
    def setUp(self):
        super().setUp()
        self.issue("root", None, *AUTHORITY)
        self.trust("root")

    def certify(self, name, file=None):
        """Issue a certificate, and give its owner's keys."""
        file = file or name
        self.issue(file, "root", f"subjectAltName=DNS:{name}.example")
        return {"certificate": f"{file}.pem", "certificate_key": f"{file}.key"}

    def known(self, name):
        """What the others' jobs have."""
        keys = {"certificate_authority": "trusted.pem", "certificate_name": f"{name}.example"}
        return keys | {"identity": None}

    def revoke(self, name):
        self.trust("root", self.make_list("root", name))


@needs_openssl
class ServingHost(Certified, ServingTest):
    def test_sighup_takes_up_its_renewed_certificate_and_not_a_bad_one(self):
        self.train()
        self.job["hosts"][0] |= self.known("host") | self.certify("host") | {"identity_file": None}
        host = self.start("host", "serve")
        host.says("listening")
        self.revoke("host")
        guest = self.serve_guest()
        guest.says("it has been revoked")
        self.write("host.key", "half a key")
        host.process.send_signal(signal.SIGHUP)
        host.says("the earlier keys stay: cannot use .*host.key")
        self.certify("host")
        host.process.send_signal(signal.SIGHUP)
        guest.says("ready to score")


@needs_openssl
class Standing(Certified, StandingTest):
    def setUp(self):
        super().setUp()
        self.policy["timeout"] = 1000  # so that no session here ends by silence
        for guest in (self.bank, self.shop):
            guest.entry |= self.known(guest.name)
            guest.job["guest"] |= self.known(guest.name) | self.certify(guest.name)
            guest.job["guest"]["identity_file"] = None
            guest.job["timeout"] = 1000

    def test_a_guest_hears_what_is_wrong_with_its_certificate_whoever_else_is_listed(self):
        pinned = self.keys("pinned")
        self.shop.entry["identity"] = pinned["identity"]
        self.shop.job["guest"] |= pinned
        self.policy["guests"].append({"name": "last"} | self.known("last"))
        self.stand()
        for guest in (self.bank, self.shop):
            self.revoke(guest.name)
            self.assertIn("it has been revoked", guest.run("train", status=2))

    def test_its_certificate_moves_to_another_file_with_no_pause_in_look_ups(self):
        self.policy |= self.certify("bureau", "old") | {"identity_file": None}
        self.bank.job["hosts"][0] |= self.known("bureau")
        self.policy |= self.known("bureau")
        host = self.stand()
        self.bank.train()
        replica, workers = self.bank.serve(), self.workers(host, "lookups")
        self.revoke("old")
        self.policy |= self.certify("bureau", "new")
        self.reload(host)
        self.bank.serve()
        self.assertEqual(self.workers(host, "lookups"), workers)
        self.assertNotIn("meet again", replica.printed())
        left = self.metric("vfl_host_certificate_expiry_timestamp_seconds") - time.time()
        self.assertAlmostEqual(left / 86400, 30, delta=1)  # openssl's default

    def test_a_replica_that_is_cut_off_takes_up_its_renewed_certificate(self):
        relay = Relay(self.ports["bureau"])
        self.addCleanup(relay.close)
        self.bank.job["hosts"][0]["address"] = f"127.0.0.1:{relay.port}"
        self.stand()
        self.bank.train()
        replica = self.bank.serve()
        self.revoke("bank")
        self.certify("bank")
        relay.cut()
        replica.says("the channels are", 2)
        self.until(lambda: self.bank.look_up(replica, 0)[0] == 200, replica)

    def test_sighup_ends_the_look_ups_of_a_guest_whose_certificate_is_revoked(self):
        host = self.stand()
        self.bank.train()
        self.shop.train()
        bank, shop = self.bank.serve(), self.shop.serve()
        self.revoke("bank")
        self.reload(host)
        self.until(lambda: "it has been revoked" in str(self.bank.look_up(bank, 0)), bank)
        self.until(lambda: self.shop.look_up(shop, 0)[0] == 200, shop)
        self.assertNotIn("lost the connection", shop.printed())
