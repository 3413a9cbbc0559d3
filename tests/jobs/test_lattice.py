"""Whole jobs under the lattice cipher, against the plaintext fit."""

from spied import SpiedTest
from tables import TableTest, logistic, np

LATTICE = "crypto.cipher=lattice"
TWO_PARTY = "protocol=two_party"
PROTOCOLS = ("protocol=arbiter", TWO_PARTY)
CLOSED = ("hosts.0.disclose=nothing", "guest.share_model=true")


def federate(test, rows=400, hosts=1):
    a, b, c, d = test.draw.normal(size=(4, rows))
    level = test.draw.choice(list("pqrs"), rows)
    z = a + b - c / 2 + (level == "p")
    guest = {"y": logistic(test.draw, z), "a": a, "n": test.draw.poisson(np.exp(z / 3))}
    others = [{"b": b, "c": c + a / 2, "level": level}, {"d": d}]
    test.use(guest, *others[:hosts], guest={"columns": ["a"]})


class Jobs(TableTest):
    def assert_as_pooled(self, *settings, key="coefficients"):
        self.run_job("fit", *settings)
        expected = self.pooled(key)
        self.assertIn("with the lattice cipher", self.run_job("train", LATTICE, *settings))
        self.assertEqual(self.summary["cipher"], "lattice")
        self.assert_near(self.pooled(key), expected, 3e-4)

    def test_each_protocol_gives_the_pooled_fit(self):
        federate(self)
        for protocol in PROTOCOLS:
            for job in (CLOSED, ("guest.label=n", "model.family=poisson"), ("hosts.0.bins=4",)):
                with self.subTest(protocol=protocol, job=job):
                    self.assert_as_pooled(protocol, *job)

    def test_two_hosts(self):
        federate(self, hosts=2)
        self.assert_as_pooled(*CLOSED, "model.l2=0.1")

    def test_standard_errors_between_two_parties(self):
        federate(self)
        self.assert_as_pooled(TWO_PARTY, "model.standard_errors=true", key="standard_errors")

    def test_scoring_without_a_shared_model_gives_pailliers_scores(self):
        federate(self)
        unshared = (TWO_PARTY, "guest.share_model=false", "hosts.0.disclose=nothing")
        self.run_job("train", LATTICE, *unshared)
        found = []
        for cipher in ("crypto.cipher=paillier", LATTICE):
            self.run_job("predict", cipher, *unshared)
            found.append(self.column("prediction"))
        self.assert_near(*found, 1e-6)

    def test_held_features_are_refused(self):
        federate(self)
        said = self.run_job("train", LATTICE, "crypto.layout=features", status=2)
        self.assertIn('needs crypto.cipher "paillier"', said)


class BetweenCompanies(SpiedTest):
    def test_a_fit_with_newtons_steps_makes_no_paillier_key(self):
        federate(self, rows=8200)
        self.run_job("fit")
        expected = self.pooled()
        self.spy(LATTICE, TWO_PARTY, "align=same_order", "guest.share_model=true")
        self.assert_near(self.pooled(), expected, 3e-4)
        self.assertFalse((self.folder / "primes").exists())

    def test_a_garbled_message_never_becomes_a_model(self):
        federate(self)
        for kind in ("lattice-key", "lattice-vectors", "lattice-products"):
            with self.subTest(kind):
                self.assertIn("garbled", self.spy(LATTICE, fault=kind, status=1))
                self.assertEqual(list(self.out.glob("*/model.json")), [])
