"""Whole encrypted jobs on small synthetic sets, held against pooled plaintext arithmetic."""

import math
import random

from pooled import TrainingTest, shipped, synthetic, weights_for


class Families(TrainingTest):
    def test_two_hosts_and_the_guest_has_only_labels(self):
        self.federate(synthetic(widths=(0, 2, 1)))
        self.train()
        self.assert_trained()

    def test_rows_of_several_chunks(self):
        self.federate(synthetic(rows=8300, widths=(1, 1)))
        self.train()
        self.assert_trained()

    def test_a_large_fit_cut_short_reports_its_models_log_loss(self):
        """Its passes' losses are noisy, and at first those of a sample."""
        self.federate(synthetic(rows=12288, widths=(1, 1)))
        for passes in (2, 3):
            self.train("protocol=two_party", f"train.max_passes={passes}", status=3)
            self.assertAlmostEqual(self.summary["metrics"]["log_loss"], self.log_loss(), delta=2e-6)

    def test_the_reference_device_and_a_long_key(self):
        self.federate(synthetic(rows=24, widths=(1, 1)))
        self.train("device=reference")
        self.assertEqual(self.summary["device"], "reference")
        self.assert_trained()
        self.train("crypto.key_bits=3072")
        self.assert_trained()

    def test_taylor_is_least_squares_on_a_stretched_label(self):
        self.federate(synthetic())
        self.train("model.sigmoid=taylor")
        stretched = [4 * y - 2 for y in self.parties[0]["y"]]
        self.assert_optimal(self.model(), "gaussian", l2=0.04, y=stretched)

    def test_gaussian_by_both_solvers(self):
        self.federate(synthetic("gaussian"))
        errors = []
        for solver in ("lbfgs", "direct"):
            self.train(
                "model.family=gaussian", f"train.solver={solver}", "model.standard_errors=true"
            )
            self.assert_trained("gaussian")
            errors.append(self.model(key="standard_errors"))
        for name, error in errors[0].items():
            self.assertAlmostEqual(error / errors[1][name], 1, delta=1e-6)

    def test_poisson_with_exposure_and_three_hosts(self):
        parties = synthetic("poisson", widths=(1, 1, 1, 1))
        parties[0]["years"] = weights_for(120)
        self.federate(parties)
        self.train("model.family=poisson", "guest.exposure=years")
        self.assert_trained("poisson", offset=[math.log(w) for w in weights_for(120)])

    def test_one_vs_rest_in_more_lanes_than_a_plaintext_holds(self):
        parties = synthetic(rows=150, widths=(1, 1))
        order = sorted(range(150), key=lambda i: parties[1]["p1x0"][i] + parties[0]["y"][i])
        parties[0]["y"] = [f"class{order.index(i) // 10}" for i in range(150)]
        self.federate(parties)
        self.train()
        for name in set(parties[0]["y"]):
            self.assert_optimal(self.model(name), y=[int(y == name) for y in parties[0]["y"]])

    def test_balanced_one_vs_rest_weights_each_class_apart(self):
        parties = synthetic(widths=(1, 1))
        labels = parties[0]["y"] = [y + (i % 5 == 0) for i, y in enumerate(parties[0]["y"])]
        self.federate(parties)
        self.train("model.class_weight=balanced")
        for name in range(3):
            y = [int(label == name) for label in labels]
            self.assert_optimal(
                self.model(str(name)), y=y, weights=[1 / y.count(v) for v in y], counts=None
            )

    def test_shards_give_the_same_model(self):
        parties = synthetic(rows=121)
        parties[0]["w"] = weights_for(121)
        self.federate(parties)
        results = []
        for shards in (1, 2):
            self.train("guest.weight=w", "model.standard_errors=true", shards=shards)
            self.assert_trained(weights=weights_for(121))
            results.append((self.model(), self.model(key="standard_errors")))
        self.assert_close(results[1][0], results[0][0], 1e-5)
        self.assert_close(results[1][1], results[0][1], 1e-5)


class AwkwardData(TrainingTest):
    def test_huge_tiny_and_constant_columns(self):
        parties = synthetic()
        parties[0]["p0x0"] = [1e6 + 1e5 * x for x in parties[0]["p0x0"]]
        parties[1]["p1x0"] = [1e-6 * x for x in parties[1]["p1x0"]]
        parties[1]["same"] = [7] * 120
        parties.append({"also": [1] * 120})
        self.federate(parties)
        self.assertIn("same", self.train("model.standard_errors=true"))
        self.assert_trained()
        self.assertEqual(self.model()["same"], 0)

    def test_categories_stay_sparse_and_exact(self):
        parties = synthetic(rows=200)
        draw = random.Random(2)
        levels = parties[1]["kind"] = [draw.choice("abcdef") for _ in range(200)]
        self.federate(parties)
        self.train()
        parties[1] |= {f"kind={level}": [int(v == level) for v in levels] for level in "bcdef"}
        self.assert_trained()

    def test_collinear_columns_are_named(self):
        parties = synthetic(rows=200)
        parties[1]["twice"] = [2 * x for x in parties[1]["p1x0"]]
        parties[1]["copy"] = parties[0]["p0x1"]
        self.federate(parties)
        said = self.train("model.l2=0", "model.standard_errors=true")
        self.assert_trained(l2=0)
        self.assertRegex(said, 'host1: warning: collinear.* "twice"')
        self.assertRegex(said, 'host1: warning: no standard error exists.*: "copy"')
        self.assertRegex(said, 'guest: warning: no standard error exists.*: "p0x1"')
        errors = self.model(key="standard_errors")
        self.assertEqual({n for n in errors if errors[n] is None}, {"twice", "copy", "p0x1"})

    def test_separation_is_named(self):
        parties = synthetic()
        parties[1]["leak"] = [int(y and i % 3 == 0) for i, y in enumerate(parties[0]["y"])]
        self.federate(parties)
        for protocol in ("arbiter", "two_party"):
            said = self.train("model.l2=0", f"protocol={protocol}", status=3)
            self.assertFalse(self.summary["converged"])
            self.assertRegex(said, 'host1: warning: the labels are separated by .*: "leak"')
            for party in self.names:
                self.assertIn(f"{party}: warning: no optimum exists", said)
        self.assertIn(
            "did not converge", self.vfl(*self.arguments(command="predict"), status=2).stderr
        )
        self.vfl(*self.arguments("allow_unconverged=true", command="predict"))

    def test_a_rare_level_without_events_is_named(self):
        for seed in range(4):
            parties = synthetic(rows=150, seed=seed)
            rare = [i for i, y in enumerate(parties[0]["y"]) if y == 0][: 2 + 3 * seed]
            parties[1]["rare"] = [int(i in rare) for i in range(150)]
            self.federate(parties)
            self.assertRegex(self.train("model.l2=0", status=3), 'separated by.*: "rare"')

    def test_separation_beyond_the_clip_stops_early(self):
        """The breast set is separable, but only by scores far past train.max_score."""
        self.federate(shipped("breast"))
        self.assertIn("warning", self.train("model.l2=0", "train.max_score=16", status=3))
        self.assertFalse(self.summary["converged"])
        self.assertLess(self.summary["passes"], 100)

    def test_a_far_score_is_exact(self):
        parties = synthetic()
        self.federate(parties)
        self.train("model.l2=0")
        # An outlier that agrees with the other rows scores far out, and does not move the fit.
        parties[1]["p1x0"][0], parties[0]["y"][0] = 100 / self.model()["p1x0"], 1
        self.federate(parties)
        self.train("model.l2=0")
        self.assert_optimal(self.model(), l2=0)


class Solvers(TrainingTest):
    def test_stopping_early_has_a_status_of_its_own(self):
        self.federate(synthetic(widths=(4, 4)))
        for passes in (1, 2, 4):
            self.assertIn("not converged", self.train(f"train.max_passes={passes}", status=3))
            self.assertEqual((self.summary["passes"], self.summary["converged"]), (passes, False))
            self.assertEqual(len(self.summary["loss"]), passes)

    def test_each_minibatch_rule_nears_the_optimum(self):
        self.federate(synthetic(rows=123))  # the last 3 rows must not become a batch
        self.train()
        best = self.summary["metrics"]["log_loss"]
        rates = {"sgd": 1, "momentum": 0.2, "adagrad": 0.4, "rmsprop": 0.05, "adam": 0.1}
        for rule, rate in rates.items():
            with self.subTest(rule):
                settings = ("train.batch_size=60", "train.max_passes=12")
                self.train(f"train.solver={rule}", f"train.learning_rate={rate}", *settings)
                self.assertAlmostEqual(self.summary["metrics"]["log_loss"], best, delta=0.02)

    def test_divergence_names_the_learning_rate(self):
        self.federate(synthetic("gaussian"))
        settings = ("model.family=gaussian", "train.solver=sgd", "train.learning_rate=100")
        self.assertIn("train.learning_rate", self.train(*settings, status=1))

    def test_warm_start(self):
        self.federate(synthetic(widths=(3, 3)))
        self.train()
        cold = self.summary["passes"]
        self.train(f"train.warm_start={self.out}")
        self.assert_trained()
        self.assertLess(self.summary["passes"], cold / 2)


class Validation(TrainingTest):
    def test_folds_in_lanes_agree_with_the_plaintext_fit(self):
        for family in ("binomial", "poisson"):
            self.federate(synthetic(family, rows=90))
            settings = (f"model.family={family}", "validation.folds=3", "validation.l2=[9,0.02]")
            self.train(*settings)
            (chosen,) = (c for c in self.summary["cross_validation"] if c["chosen"])
            self.assert_trained(family, l2=chosen["l2"])
            self.vfl(*self.arguments(*settings, command="fit"))
            plain = self.read("guest", "summary.json")["cross_validation"]
            for ours, theirs in zip(self.summary["cross_validation"], plain, strict=True):
                self.assertEqual(ours["chosen"], theirs["chosen"])
                self.assertAlmostEqual(ours["loss"], theirs["loss"], delta=1e-4)

    def test_a_held_out_fraction(self):
        self.federate(synthetic())
        self.train("validation.fraction=0.25")
        kept, held = self.summary["metrics"], self.summary["validation_metrics"]
        self.assertEqual((kept["rows"], held["rows"]), (88, 32))
        mixed = (88 * kept["log_loss"] + 32 * held["log_loss"]) / 120
        self.assertAlmostEqual(self.log_loss(), mixed, delta=1e-6)

    def test_validation_files(self):
        self.federate(synthetic())
        later = synthetic(rows=40, seed=2)
        guest = f"guest.validation={self.table('g2.csv', later[0])}"
        host = f"hosts.0.validation={self.table('h2.csv', later[1])}"
        self.assertIn("same ids", self.train(guest, status=2))
        self.train(guest, host)
        self.parties = later
        loss = self.log_loss()
        self.assertAlmostEqual(self.summary["validation_metrics"]["log_loss"], loss, delta=1e-6)

    def test_a_host_can_refuse_scoring(self):
        self.federate(synthetic())
        refusal = "hosts.0.allow_scoring=false"
        for solver in ("adam", "lbfgs"):
            self.train(refusal, f"train.solver={solver}", "train.max_passes=12")
            self.assertAlmostEqual(self.summary["metrics"]["log_loss"], self.log_loss(), delta=2e-6)
        done = self.vfl(*self.arguments(refusal, command="predict"), ranks=3, status=2)
        self.assertIn("refuses", done.stderr)
