"""Which certificates a party accepts: their uses, their names, and revocation lists."""

import shutil
import unittest

from authority import AUTHORITY, Authority
from parties import PartyTest, entry
from scenes import SCENES

NAME = "subjectAltName=DNS:vfl.bank.example"


@unittest.skipUnless(shutil.which("openssl"), "no openssl command")
class Certificates(Authority, PartyTest):
    def setUp(self):
        super().setUp()
        self.issue("root", None, *AUTHORITY)
        self.issue("bank", "root", *AUTHORITY)
        self.trust("root", "bank")
        entry(self.job, "host").update(
            identity=None,
            identity_file=None,
            certificate="host.pem",
            certificate_key="host.key",
            certificate_authority="trusted.pem",
            certificate_name="vfl.bank.example",
        )

    def check(self, fault=None):
        """`vfl check` judges a party's own certificate as the others would."""
        self.job["hosts"][0]["data"] = self.write(
            "host.csv", "id,b\n" + "".join(f"{i},{i}\n" for i in range(200))
        )
        done = self.vfl("check", self.write_job(self.job), "--party", "host", status=None)
        self.assertEqual(done.returncode, 2 if fault else 0, done.stderr)
        self.assertIn(fault or "", done.stderr)

    def test_it_must_be_meant_for_tls(self):
        for use, fault in (
            ("extendedKeyUsage=serverAuth", None),
            ("extendedKeyUsage=clientAuth", None),
            ("keyUsage=digitalSignature", None),
            ("extendedKeyUsage=emailProtection", "not for TLS"),
            ("extendedKeyUsage=codeSigning", "not for TLS"),
            ("keyUsage=keyAgreement", "not for TLS"),
        ):
            with self.subTest(use):
                self.issue("host", "bank", NAME, use)
                self.check(fault)

    def test_the_name_counts_only_as_an_alternative_name_with_a_whole_wildcard(self):
        for name, fault in (
            ("DNS:*.bank.example", None),
            ("DNS:v*.bank.example", "hostname mismatch"),
            ("email:vfl@bank.example", "hostname mismatch"),
        ):
            with self.subTest(name):
                self.issue("host", "bank", f"subjectAltName={name}", common_name="vfl.bank.example")
                self.check(fault)

    def test_the_lists_of_every_issuer_count(self):
        self.issue("host", "bank", NAME)
        self.issue("colleague", "bank", NAME)
        self.issue("twin", None, *AUTHORITY, common_name="bank")
        old = "-crl_lastupdate 20200101000000Z -crl_nextupdate 20200102000000Z"
        for trusted, issuer, revoked, dates, fault in (
            (["root", "bank"], "bank", ["colleague"], "-crldays 1", None),
            (["root", "bank"], "root", [], "-crldays 1", None),
            (["root", "bank"], "bank", ["host"], "-crldays 1", "it has been revoked"),
            (["host"], "bank", ["host"], "-crldays 1", "it has been revoked"),
            (["root", "bank"], "root", ["bank"], "-crldays 1", "its issuer has been revoked"),
            (["root", "bank"], "bank", [], old, "has expired"),
            (["root", "bank"], "twin", [], "-crldays 1", "not signed by its issuer"),
        ):
            with self.subTest(trusted=trusted, issuer=issuer, revoked=revoked):
                self.trust(*trusted, self.make_list(issuer, *revoked, dates=dates))
                self.check(fault)

    def test_a_party_that_is_waiting_heeds_a_new_list(self):
        self.issue("host", "bank", NAME)
        guest = self.start("guest", "greet", program=[SCENES])
        guest.says("listening")
        self.trust("root", "bank", self.make_list("bank", "host"))
        self.assertIn("it has been revoked", self.start("host", "greet", program=[SCENES]).ends(2))
        self.issue("host", "bank", NAME)
        others = [self.start(name, "greet", program=[SCENES]) for name in ("arbiter", "host")]
        for party in [*others, guest]:
            self.assertIn("greeted", party.ends())
