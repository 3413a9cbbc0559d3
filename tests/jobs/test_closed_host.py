"""Fits in which the host discloses nothing and gets nothing, held against the pooled fit."""

import base64

from tables import TableTest, logistic

import numpy as np  # isort: skip (the harness finds it)

ROWS = 240


class ClosedHost(TableTest):
    def setUp(self):
        super().setUp()
        a, b, c, d = self.draw.normal(size=(4, ROWS)).round(4)
        self.z = 0.8 * a + 0.6 * b - 0.4 * c
        self.guest = {"y": logistic(self.draw, self.z), "a": a}
        self.host = {"b": 50 + 10 * b + 4 * a, "c": c + b / 2}
        self.other = {"d": d + c, "kind": self.draw.choice(list("pqr"), ROWS)}

    def hosts(self):
        return [host.get("name", "host") for host in self.job["hosts"]]

    def standardised(self):
        """All the parties' coefficients, a row for each class. A test can put the guest's
        coefficients of a host together with that host's basis, which neither party can."""
        guest = self.read("guest", "model.json")

        def own(model):
            return [one["standardised"] for one in model.get("classes", {"": model}).values()]

        parts = [own(guest)]
        for name in self.hosts():
            host = self.read(name, "model.json")
            if "basis" not in host:
                parts.append(own(host))
                continue
            served = np.reshape(guest["host_coefficients"][name], (len(parts[0]), -1))
            basis = np.frombuffer(base64.b64decode(host["basis"])).reshape(served.shape[1], -1)
            parts.append(served @ basis.T)
        return np.hstack(parts)

    def assert_pooled(self, *settings, protocols=("arbiter", "two_party"), tolerance=1e-4):
        self.run_job("fit", *settings)
        pooled, fitted = self.standardised(), self.read("guest", "model.json")
        closed = [f"hosts.{k}.disclose=nothing" for k in range(len(self.hosts()))]
        for protocol in protocols:
            with self.subTest(settings=settings, protocol=protocol):
                chosen = (*closed, "guest.share_model=false", f"protocol={protocol}")
                self.run_job("train", *settings, *chosen)
                self.assertIn("basis", self.read(self.hosts()[0], "model.json"))
                distance = np.linalg.norm(self.standardised() - pooled)
                self.assertLess(distance, tolerance * np.linalg.norm(pooled))
                found = self.read("guest", "model.json")
                self.assertAlmostEqual(found["l2"] / fitted["l2"], 1, delta=1e-3)
                if "standard_errors" in fitted:
                    self.assert_near(found["standard_errors"]["a"], fitted["standard_errors"]["a"])

    def test_a_scorecard_whose_fits_hand_on_their_curvature(self):
        self.use(self.guest, self.host | self.other)
        self.assert_pooled("guest.bins=4", "hosts.0.bins=4", "model.l2=auto")

    def test_every_family(self):
        counts = self.draw.poisson(np.exp(self.z / 2))
        amounts = self.draw.gamma(2, 40 * np.exp(self.z / 2)).round(2) + 1
        labels = {
            "gaussian": (500 + 30 * self.z + self.draw.normal(0, 30, ROWS)).round(2),
            "poisson": counts,
            "gamma": amounts,
            "tweedie": amounts * (counts > 0),
        }
        for family, y in labels.items():
            self.use(self.guest | {"y": y}, self.host, model={"family": family, "l2": 0.01})
            self.assert_pooled()

    def test_the_chosen_penalty_and_the_guests_standard_errors(self):
        self.use(self.guest, self.host)
        self.assert_pooled()
        self.assert_pooled("model.l2=0.01", "model.standard_errors=true")

    def test_weights_and_classes(self):
        classes = self.guest["y"] + (self.draw.random(ROWS) < 0.3)
        self.use(self.guest | {"y": classes}, self.host, model={"l2": 0.01})
        self.assert_pooled(protocols=["arbiter"])
        # A closed host scales its columns without the weights, which a slight penalty cannot tell.
        weights = self.draw.choice([0, 0.5, 1, 3], ROWS)
        self.use(self.guest | {"w": weights}, self.host, guest={"weight": "w"})
        self.run_job("fit", "model.l2=1e-8")
        pooled = self.summary["loss"][-1], self.read("guest", "model.json")["coefficients"]
        for protocol in ("arbiter", "two_party"):
            closed = ("hosts.0.disclose=nothing", "guest.share_model=false")
            self.run_job("train", "model.l2=1e-8", f"protocol={protocol}", *closed)
            self.assert_near(self.summary["loss"][-1], pooled[0], 1e-5)
            self.assert_near(self.read("guest", "model.json")["coefficients"], pooled[1])

    def test_folds_and_held_out_rows(self):
        self.use(self.guest, self.host, validation={"folds": 2, "l2": [1, 0.01], "fraction": 0.2})
        self.assert_pooled(protocols=["arbiter"])

    def test_two_hosts_with_levels_and_shards(self):
        self.use(self.guest, self.host, self.other, model={"l2": 0.01})
        self.job["hosts"][0]["name"], self.job["hosts"][1]["name"] = "bureau", "shop"
        self.assert_pooled("shards=2", protocols=["arbiter"])

    def test_a_wide_host_stays_sparse_in_its_basis(self):
        rows = 660
        town, (a, b) = np.arange(rows) % 330, self.draw.normal(size=(2, rows)).round(3)
        y = logistic(self.draw, a + b + np.sin(town))
        self.use({"y": y, "a": a}, {"b": b, "town": [f"t{k}" for k in town]}, model={"l2": 0.02})
        self.assert_pooled(protocols=["arbiter"])
        basis = np.frombuffer(base64.b64decode(self.read("host", "model.json")["basis"]))
        mixed = np.count_nonzero(basis.reshape(330, 330), axis=0)
        self.assertEqual((mixed.min(), mixed.max()), (64, 74))

    def test_nearly_collinear_parties(self):
        twin = (self.guest["a"] + self.draw.normal(0, 0.02, ROWS)).round(4)
        self.use(self.guest, self.host | {"twin": twin}, model={"l2": 1e-5})
        self.assert_pooled()

    def test_minibatches_near_the_optimum(self):
        self.use(self.guest, self.host, model={"l2": 0.01})
        settings = ("train.solver=sgd", "train.learning_rate=1", "train.batch_size=120")
        self.assert_pooled(*settings, "train.max_passes=25", protocols=["arbiter"], tolerance=0.05)
