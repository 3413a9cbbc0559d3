"""Encrypted fits of the shipped data, against scikit-learn's and statsmodels' (known_fits.json)."""

import json
from pathlib import Path

from harness import ROOT
from pooled import TrainingTest, shipped, weights_for

KNOWN = json.loads(Path(__file__).with_name("known_fits.json").read_text())


class KnownFits(TrainingTest):
    def breast(self, **more):
        guest, host = shipped("breast", 140)
        self.federate([guest | more, host])

    def randhie(self, label=lambda visits: visits, **more):
        """Its host's columns are split between two hosts."""
        guest, host = shipped("randhie", 400)
        guest["y"] = [label(visits) for visits in guest.pop("mdvis")]
        columns = list(host.items())
        self.federate([guest | more, dict(columns[:2]), dict(columns[2:])])

    def assert_known(self, name):
        model = self.model()
        self.assertTrue(self.summary["converged"])
        self.assert_close(model, KNOWN[name], 1e-4)
        self.assertEqual(*({n for n, w in fit.items() if w == 0} for fit in (model, KNOWN[name])))

    def assert_known_errors(self, name, *settings):
        self.train("model.l2=0", "model.standard_errors=true", *settings)
        self.assert_errors(name)

    def assert_errors(self, name):
        errors = self.model(key="standard_errors")
        self.assertEqual(errors.keys(), KNOWN[name].keys())
        for column, expected in KNOWN[name].items():
            self.assertAlmostEqual(errors[column] / expected, 1, delta=1e-4, msg=column)

    def test_the_shipped_breast_job(self):
        options = [w for k, v in self.common.items() for w in ("--set", f"{k}={json.dumps(v)}")]
        options += ["--set", f"output={self.out}"]
        self.vfl("train", ROOT / "configs/breast.json", *options, ranks=3)
        self.parties, self.names = shipped("breast"), ["guest", "host"]
        self.summary = self.read("guest", "summary.json")
        self.assert_known("breast")
        self.assert_trained()

    def test_lasso(self):
        self.breast()
        self.train("model.l2=0", "model.l1=0.03")
        self.assert_known("lasso")

    def test_elastic_net(self):
        self.breast()
        self.train("model.l2=0.05", "model.l1=0.02")
        self.assert_known("elastic net")
        self.assert_trained(l2=0.05, l1=0.02)

    def test_row_weights(self):
        self.breast(w=weights_for(140))
        self.train("model.l2=0.1", "guest.weight=w")
        self.assert_known("weighted")
        self.assert_trained(l2=0.1, weights=weights_for(140))

    def test_balanced_classes(self):
        self.breast()
        self.train("model.l2=0.1", "model.class_weight=balanced")
        self.assert_known("balanced")

    def test_weighted_poisson(self):
        self.randhie(w=weights_for(400))
        self.train("model.family=poisson", "guest.weight=w")
        self.assert_known("weighted poisson")
        self.assert_trained("poisson", weights=weights_for(400))

    def test_gaussian_elastic_net(self):
        self.randhie()
        self.train("model.family=gaussian", "model.l1=0.2")
        self.assert_known("gaussian elastic net")
        self.assert_trained("gaussian", l1=0.2)

    def test_weighted_binomial_standard_errors(self):
        self.randhie(lambda visits: int(visits > 1), w=weights_for(400))
        self.assert_known_errors("weighted binomial errors", "guest.weight=w")

    def test_poisson_standard_errors_with_exposure(self):
        self.randhie(years=weights_for(400))
        self.assert_known_errors("poisson errors", "model.family=poisson", "guest.exposure=years")

    def test_weighted_gaussian_standard_errors_in_one_round(self):
        self.randhie(w=weights_for(400))
        settings = ("model.family=gaussian", "guest.weight=w", "train.solver=direct")
        self.assert_known_errors("weighted gaussian errors", *settings)
        self.assertLessEqual(self.summary["passes"], 2)  # one step, and one to see its end

    def each_way(self, *settings):
        """Fit the same model in plaintext, and under each protocol."""
        self.federate([self.parties[0], self.parties[1] | self.parties[2]])
        for command, protocol in (("fit", "arbiter"), ("train", "arbiter"), ("train", "two_party")):
            with self.subTest(command=command, protocol=protocol):
                errors = ("model.l2=0", "model.standard_errors=true", f"protocol={protocol}")
                self.vfl(*self.arguments(*errors, *settings, command=command))
                self.summary = self.read("guest", "summary.json")
                yield

    def test_the_insurers_families_with_an_offset(self):
        for family, shift, parameter in (
            ("gamma", 0.5, ()),
            ("tweedie", 0, ("model.power=1.3",)),
            ("negative_binomial", 0, ("model.theta=2",)),
        ):
            self.randhie(lambda y, shift=shift: y + shift, o=[w / 10 for w in weights_for(400)])
            for _ in self.each_way(f"model.family={family}", "guest.offset=o", *parameter):
                self.assert_known(family)
                self.assert_errors(f"{family} errors")
                figures = self.summary["metrics"] | {"dispersion": 1} | self.summary
                for key, value in KNOWN[f"{family} figures"].items():
                    self.assertAlmostEqual(figures[key] / value, 1, delta=1e-4, msg=key)

    def test_clustered_standard_errors(self):
        self.randhie(lambda visits: int(visits > 1), person=[i // 4 for i in range(400)])
        for _ in self.each_way("guest.group=person"):
            self.assert_errors("clustered errors")

    def test_robust_standard_errors(self):
        self.randhie()
        for _ in self.each_way("model.family=gaussian", "model.robust=true"):
            self.assert_errors("robust errors")
