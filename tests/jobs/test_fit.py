"""vfl fit on whole jobs, and how "auto" chooses a device. No test depends on a speed."""

import json
import math
import os
import random
from pathlib import Path
from unittest import mock

from card import NEED_GPU, gpu_memory_taken, need_gpu, need_whole_gpu
from harness import ROOT, VFL
from pooled import TrainingTest, shipped, sigmoid, synthetic, weights_for

KNOWN = json.loads(Path(__file__).with_name("known_fits.json").read_text())


class FitTest(TrainingTest):
    def fit(self, *settings, status=0):
        done = self.vfl(*self.arguments(*settings, command="fit"), status=status)
        if status in (0, 3):
            self.summary = self.read("guest", "summary.json")
        return done.stderr

    def check_wide(self, device):
        """1,500 one-hot columns in a host's text column and the guest's sparse file."""
        draw = random.Random(2)
        ones = [[1 + i % 900, 901 + draw.randrange(300)] for i in range(6000)]
        towns = [f"t{draw.randrange(300)}" for _ in ones]
        y = [int(draw.random() < sigmoid(a % 3 - b % 2)) for a, b in ones]
        lines = [f"{i} {y[i]} {a}:1 {b}:1\n" for i, (a, b) in enumerate(ones)]
        guest = {"data": self.write("guest.txt", "".join(lines))}
        hosts = [{"data": self.table("host.csv", {"town": towns})}]
        self.job = self.write_job(
            {"guest": guest, "hosts": hosts, "device": device, "model": {"l2": 0.01}}
        )
        self.names = ["guest", "host"]
        self.fit()

        model = self.model()
        intercept = model.pop("intercept")
        self.assertEqual(len(model), 1200 + 299)
        self.assertEqual((self.summary["converged"], self.summary["device"]), (True, device))
        residuals = {name: [] for name in model}
        total = 0
        for (a, b), town, label in zip(ones, towns, y, strict=True):
            names = [name for name in (str(a), str(b), f"town={town}") if name in model]
            residual = sigmoid(intercept + sum(model[name] for name in names)) - label
            total += residual / len(y)
            for name in names:
                residuals[name].append(residual / len(y))
        self.assertAlmostEqual(total, 0, delta=1e-9)
        for name, terms in residuals.items():
            scale = math.sqrt(len(terms) / len(y) * (1 - len(terms) / len(y)))
            self.assertAlmostEqual(sum(terms) / scale, -0.01 * model[name] * scale, delta=1e-8)


class Models(FitTest):
    def test_the_shipped_breast_job_matches_scikit_learn(self):
        self.vfl("fit", ROOT / "configs/breast.json", "--set", f"output={self.out}")
        self.parties, self.names = shipped("breast"), ["guest", "host"]
        self.assert_close(self.model(), KNOWN["breast"], 1e-8)

    def test_penalties_and_weights_match_scikit_learn(self):
        guest, host = shipped("breast", 140)
        for name, more, settings in [
            ("lasso", {}, ["model.l2=0", "model.l1=0.03"]),
            ("elastic net", {}, ["model.l2=0.05", "model.l1=0.02"]),
            ("balanced", {}, ["model.l2=0.1", "model.class_weight=balanced"]),
            ("weighted", {"w": weights_for(140)}, ["model.l2=0.1", "guest.weight=w"]),
        ]:
            with self.subTest(name):
                self.federate([guest | more, host])
                self.fit(*settings)
                self.assert_close(self.model(), KNOWN[name], 1e-6)

    def test_standard_errors_match_statsmodels(self):
        guest, host = shipped("randhie", 400)
        visits = guest.pop("mdvis")
        for name, y, settings in [
            ("weighted binomial errors", [int(v > 1) for v in visits], ["guest.weight=w"]),
            ("poisson errors", visits, ["model.family=poisson", "guest.exposure=w"]),
            ("weighted gaussian errors", visits, ["model.family=gaussian", "guest.weight=w"]),
        ]:
            with self.subTest(name):
                self.federate([guest | {"y": y, "w": weights_for(400)}, host])
                self.fit("model.l2=0", "model.standard_errors=true", *settings)
                errors = self.model(key="standard_errors")
                self.assertEqual(errors.keys(), KNOWN[name].keys())
                for column, expected in KNOWN[name].items():
                    self.assertAlmostEqual(errors[column] / expected, 1, delta=1e-6, msg=column)

    def test_with_no_hosts_it_fits_the_guests_file(self):
        for family in ("binomial", "gaussian", "poisson"):
            with self.subTest(family):
                self.federate(synthetic(family, widths=(3,)))
                self.job = self.write_job({"guest": {"data": "guest.csv"}, "model": {"l2": 0.01}})
                self.fit(f"model.family={family}")
                self.assert_trained(family)
                self.assertEqual([path.name for path in self.out.iterdir()], ["guest"])
                self.assertEqual(self.summary["bytes_sent"], 0)
                self.assertIn("p0x2", (self.out / "guest/report.html").read_text())

    def test_each_class_of_one_vs_rest_is_its_own_optimum(self):
        parties = synthetic()
        labels = parties[0]["y"] = ["abc"[y + (i % 3 == 0)] for i, y in enumerate(parties[0]["y"])]
        self.federate(parties)
        self.fit()
        for outcome in "abc":
            self.assert_optimal(self.model(outcome), y=[label == outcome for label in labels])

    def test_cross_validation_ends_with_the_best_penalty_on_all_rows(self):
        self.federate(synthetic(rows=300))
        self.fit('validation={"folds": 3, "l2": [100, 0.01, 10]}')
        table = self.summary["cross_validation"]
        self.assertEqual([row["chosen"] for row in table], [False, True, False])
        self.assertLess(table[1]["loss"], table[2]["loss"])
        self.assert_trained(l2=0.01)

    def test_collinear_columns_are_named_to_their_owner(self):
        guest, host = synthetic()
        guest["twice"] = [2 * x + 1 for x in guest["p0x0"]]
        host["sum"] = [a + b for a, b in zip(guest["p0x1"], host["p1x0"], strict=True)]
        self.federate([guest, host])
        said = self.fit("model.l2=0", "model.standard_errors=true")
        self.assertRegex(said, r'guest: warning: collinear .*: "twice"\n')
        self.assertRegex(said, r'host1: warning: collinear .*: "sum"\n')
        self.assertEqual({name for name, w in self.model().items() if w == 0}, {"twice", "sum"})
        self.assertIsNone(self.model(key="standard_errors")["sum"])
        self.assert_trained(l2=0)
        self.assertNotIn("collinear", self.fit())

    def test_separation_and_running_out_of_passes_have_a_status_of_their_own(self):
        guest, host = synthetic()
        host["leak"] = [y * (i % 2) for i, y in enumerate(guest["y"])]
        self.federate([guest, host])
        self.assertRegex(
            self.fit("model.l2=0", status=3), r'host1: warning: separation .*: "leak"\n'
        )
        self.assertFalse(self.summary["converged"])
        self.assertIn(
            "not converged at train.max_passes = 2", self.fit("train.max_passes=2", status=3)
        )
        self.assertEqual((self.summary["converged"], self.summary["passes"]), (False, 2))

    def test_wide_sparse_data(self):
        self.check_wide("cpu")

    def test_far_more_columns_than_rows(self):
        draw = random.Random(4)
        guest = {f"x{j}": [draw.randrange(99) for _ in range(20)] for j in range(20000)}
        self.federate([guest | {"y": [0, 1] * 10}])
        self.run_command(
            ["bash", "-c", 'ulimit -d 1000000; exec "$@"', "-", VFL, *self.arguments(command="fit")]
        )
        self.assert_optimal(self.model())

    def test_predict_scores_with_its_models(self):
        self.federate(synthetic())
        self.fit()
        self.vfl("predict", self.job)
        lines = (self.out / "guest/predictions.csv").read_text().splitlines()[1:]
        for line, score in zip(lines, self.scores(self.model()), strict=True):
            self.assertAlmostEqual(float(line.split(",")[1]), sigmoid(score), delta=1e-6)


class Devices(FitTest):
    def test_a_small_job_never_looks_for_cuda(self):
        self.federate(synthetic())
        with mock.patch.dict(os.environ, LD_DEBUG="files"):
            self.assertNotIn("libcuda", self.fit())
            self.assertEqual(self.summary["device"], "cpu")
            self.assertIn("libcuda", self.fit("device=gpu", status=0 if NEED_GPU else 1))
        self.assert_trained()

    def test_wide_sparse_data_on_the_gpu(self):
        need_gpu()
        self.check_wide("gpu")

    def test_data_larger_than_the_gpus_memory_is_streamed(self):
        """Repeating every row leaves the optimum where it was."""
        need_whole_gpu()
        draw = random.Random(3)
        guest = {f"x{j}": draw.choices(range(10), k=499) for j in range(100)}
        guest["y"] = [int(draw.random() < x / 10) for x in guest["x0"]]
        self.federate([guest])
        rows = [",".join(map(str, row)) for row in zip(*guest.values(), strict=True)]
        lines = [f"{i},{rows[i % 499]}\n" for i in range(499 * 1400)]
        self.write("guest.csv", f"id,{','.join(guest)}\n" + "".join(lines))
        with gpu_memory_taken(spare=1600 << 20):
            self.assertIn("streamed", self.fit("device=gpu"))
        self.assert_trained()
