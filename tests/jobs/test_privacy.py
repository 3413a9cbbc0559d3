"""Seven ways in which a party that follows the protocol could recover its partner's rows. Each
works where nothing stands in its way, and must fail under the default settings."""

import itertools
import json
import shutil

from harness import MPIRUN, VFL
from spied import GUEST, HOST, SpiedTest
from tables import logistic, np

WARN = "privacy.policy=warn"
PROTOCOLS = ("crypto.layout=features", "crypto.layout=residuals", "protocol=two_party")


def named(x, prefix="h"):
    return {f"{prefix}{j}": column for j, column in enumerate(x.T)}


def sparse_labels(x, sums):
    """The few rows that add up to the sums, by matching pursuit."""
    chosen, rest = [], sums
    while np.abs(rest).max() > 1e-3 and len(chosen) < x.shape[1] // 2:
        chosen.append(np.argmax(x @ rest / np.linalg.norm(x, axis=1)))
        shares = np.linalg.lstsq(x[chosen].T, sums)[0]
        rest = sums - shares @ x[chosen]
    return np.bincount(chosen, shares, len(x)).round()


class PrivacyTest(SpiedTest):
    policy = "refuse"

    def assert_refused(self, cause, *settings):
        """In every protocol, and before anything that depends on a cell has left."""
        for protocol in PROTOCOLS:
            self.assertIn(cause, self.spy(protocol, *settings, status=2))
            kinds = {kind for _, _, kind in self.messages()}
            self.assertEqual(
                [kind for kind in kinds if "encrypted" in kind or "masked" in kind], []
            )


class Recoveries(PrivacyTest):
    def test_rare_events_from_many_columns(self):
        for rows, events, batches in ((1000, 5, 1), (2000, 10, 2)):
            y = np.bincount(self.draw.choice(rows, events, replace=False), minlength=rows)
            self.use(
                {"y": y, "a": self.draw.normal(size=rows)},
                named(self.draw.normal(size=(rows, 100))),
                model={"l2": 1},
            )
            if batches > 1:
                self.job["train"] = {"solver": "adam", "batch_size": 1000, "max_passes": 1}
            self.assert_refused("could work out labels")
            self.assertIn("could work out labels", self.spy(WARN))
            index, x, sums = self.view()
            found = [sparse_labels(*one) for one in zip(np.split(x, batches), sums, strict=True)]
            self.assert_near(np.concatenate(found), y[index])

    def test_small_levels_in_batches(self):
        def labels_read():
            index, x, sums = self.view()
            read = 0
            for rows, part, total in zip(np.split(index, 8), np.split(x, 8), sums, strict=True):
                for column, one in zip(part.T, total, strict=True):
                    low, high = column.min(), column.max()
                    if (column == high).sum() == 1 and (column == low).sum() == len(column) - 1:
                        label = (one - low * y[rows].sum()) / (high - low)
                        read += abs(label - y[rows[column.argmax()]]) < 1e-3
            return read

        y = self.draw.integers(2, size=8192)
        towns = self.draw.permutation([f"t{i // 20}" if i < 400 else "city" for i in range(8192)])
        self.use(
            {"y": y, "a": self.draw.normal(size=8192)},
            {"town": towns, "b": self.draw.normal(size=8192)},
            train={"solver": "adam", "max_passes": 1},
        )
        self.spy(WARN)
        self.assertGreater(labels_read(), 20)
        for protocol in PROTOCOLS:
            self.assertIn("pooled", self.spy(protocol))
            self.assertEqual(labels_read(), 0)

    def test_the_guests_levels_of_one_row(self):
        def scores_read():
            """At the optimum, a level's coefficient is its one row's residual."""
            ours, b_weight = self.read("guest", "model.json"), self.pooled()["b"]
            read = 0
            for i in range(20):
                w = ours["coefficients"].get(f"tag=r{i}", 0)
                mean = y[i] - 0.01 * w * (1 - 1 / len(y))
                if w != 0:
                    theirs = np.log(mean / (1 - mean)) - w - self.pooled()["intercept"]
                    read += abs(theirs / b_weight - b[i]) < 0.05
            return read

        b = self.draw.normal(size=2000)
        y = logistic(self.draw, b)
        tags = [f"r{i}" if i < 20 else "common" for i in range(2000)]
        self.use(
            {"y": y, "tag": tags},
            {"b": b},
            host={"allow_scoring": False},
            model={"l2": 0.01},
            guest={"base_levels": {"tag": "common"}},
        )
        self.spy(WARN)
        self.assertGreater(scores_read(), 15)
        for protocol in PROTOCOLS:
            self.spy(protocol)
            self.assertEqual(scores_read(), 0)
        weights = np.where(np.arange(2000) < 1, 1e4, 1)
        self.use(
            {"y": y, "a": b[::-1], "w": weights}, named(np.c_[b, b * b]), guest={"weight": "w"}
        )
        self.assert_refused("could")

    def test_scores_under_many_penalties(self):
        def explained(lists):
            basis = np.array([np.ones(len(x)), *lists]).T
            return 1 - np.var(x - basis @ np.linalg.lstsq(basis, x)[0]) / np.var(x)

        x = self.draw.normal(size=(3000, 3)) @ self.draw.normal(size=(3, 3))
        self.use({"y": logistic(self.draw, x @ [1, -1, 1])}, named(x))
        penalties, lists = [1e-4, 0.01, 0.1, 10], []
        for l2 in penalties:
            self.run_job("fit", WARN, f"model.l2={l2}")
            self.run_job("predict", WARN)
            lists.append(-np.log(1 / self.column("prediction") - 1))
        self.assertGreater(explained(lists), 0.999)

        # No number a row reaches the guest but ciphertexts, shares and transfers.
        hidden = {
            "blinded-ids",
            "reblinded-ids",
            "encrypted-rows",
            "encrypted-shares",
            "remainders",
            "transfer-request",
            "transfer-answer",
        }
        for protocol in PROTOCOLS:
            self.spy(protocol, f"validation={json.dumps({'folds': 2, 'l2': penalties})}")
            long = {
                kind
                for (_, to, kind), sent in self.messages().items()
                if to == GUEST and max(map(len, sent)) >= 1500
            }
            self.assertEqual(long - hidden, set())

    def test_flags_from_one_score(self):
        def rows_read(*settings):
            self.spy(*settings)
            self.run_job("predict", *settings)
            w = self.pooled()
            sums = patterns @ [w[name] for name in named(flags)] + w["intercept"]
            scores = -np.log(1 / self.column("prediction") - 1)
            guesses = patterns[np.abs(scores[:, None] - sums).argmin(1)]
            return (guesses == flags).all(1).mean()

        patterns = np.array(list(itertools.product((0, 1), repeat=8)))
        flags = self.draw.integers(2, size=(3000, 8))
        self.use({"y": logistic(self.draw, flags @ self.draw.normal(size=8) / 2)}, named(flags))
        self.assertGreater(rows_read(WARN), 0.99)
        for protocol in PROTOCOLS:
            self.assertLess(rows_read(protocol), 0.1)
        self.assertIn("max_scores", self.run_job("predict", "hosts.0.max_scores=2999", status=2))

    def test_variances_from_a_block_of_the_hessian(self):
        def rows_read(pairs):
            products = np.array([x[:, j] * x[:, k] for j, k in pairs])
            return np.mean(abs(np.linalg.lstsq(products, products @ v)[0] - v) < 1e-4)

        x, a = self.draw.normal(size=(1800, 48)), self.draw.normal(size=1800)
        x[1100:] = 0
        v = 1 / (2 + 2 * np.cosh(a))
        self.assertGreater(rows_read(itertools.combinations_with_replacement(range(48), 2)), 0.6)
        self.assertLess(rows_read((j, j) for j in range(48)), 0.01)

        self.use({"y": logistic(self.draw, a), "a": a}, named(x))
        for protocol in PROTOCOLS:
            self.spy(protocol)
            plain = self.messages()
            self.spy(protocol, "model.standard_errors=true")
            self.assertEqual(len(self.read("host", "model.json")["standard_errors"]), 48)
            for key, sent in self.messages().items():
                if key[1] == HOST and key not in plain and "encrypted" not in key[2]:
                    self.assertLessEqual(sum(map(len, sent)), 4 * 48, key)

    def test_twenty_more_rows(self):
        def train(rows, *settings):
            self.use({"y": y[:rows], "a": a[:rows]}, named(x))
            self.spy(*settings)
            index, encoded, (sums,) = self.view()
            raw = x[index]
            return sums * raw.std(0) + raw.mean(0) * y[:rows].sum()

        x, a = self.draw.normal(size=(3000, 24)), self.draw.normal(size=3000)
        y = logistic(self.draw, a)
        before = train(2000)
        self.use({"y": y[:2020], "a": a[:2020]}, named(x))
        self.assert_refused("an earlier run")
        self.assert_refused("an earlier run", f"output={self.folder / 'beside'}")
        train(2000)
        train(3000)
        found = np.linalg.lstsq(x[2000:2020].T, train(2020, WARN) - before)[0]
        self.assert_near(found, y[2000:2020], 0.01)

    def test_each_party_has_its_own_policy(self):
        self.use(
            {"y": [0, 1] * 30, "a": self.draw.normal(size=60)},
            named(self.draw.normal(size=(60, 9))),
        )
        self.assertIn("would be refused", self.run_job("check", status=2))
        paths = [
            self.write_job(self.job | {"protocol": "two_party", "privacy": {"policy": p}}, p)
            for p in ("refuse", "warn")
        ]
        words = [
            *MPIRUN,
            "-np",
            "1",
            VFL,
            "train",
            paths[0],
            ":",
            "-np",
            "1",
            VFL,
            "train",
            paths[1],
        ]
        self.assertIn("could work out labels", self.run_command(words, 2).stderr)


class Noise(PrivacyTest):
    def setUp(self):
        super().setUp()
        self.x = self.draw.choice([-1.0, 1.0], size=(300, 60))
        self.y = self.draw.integers(2, size=300)
        self.keys = {"privacy": {"label_epsilon": 2}, "model": {"l2": 10}, "align": "same_order"}

    def sums(self, y, *settings):
        self.use({"y": y}, named(self.x), **self.keys)
        self.spy(*settings)
        return self.view()

    def test_neighbouring_files_are_as_hard_to_tell_apart_as_promised(self):
        """The best test of one label is the sums' projection on its row."""
        errors, evidence = [], []
        for trial in range(24):
            shutil.rmtree(self.out, ignore_errors=True)
            y = np.r_[trial % 2, self.y[1:]]
            index, x, (sums,) = self.sums(y, PROTOCOLS[trial % 3])
            errors += list(sums - x.T @ y[index])
            row = x[index == 0][0]
            evidence.append((sums - x.T @ y[index] + y[0] * row) @ row / (row @ row) - 0.5)
        # Balle and Wang's calibration gives 2.23 a unit of sensitivity, at 2 and 1e-6.
        least = 2.23 * np.linalg.norm(x, axis=1).max()
        self.assertTrue(0.9 * least < np.std(errors) < 1.3 * least, (np.std(errors), least))
        self.assertLess(np.mean((np.array(evidence) > 0) == np.arange(24) % 2), 0.95)

    def test_no_true_loss_goes_with_the_standard_errors(self):
        told = []
        for y in (self.y, (self.x[:, 0] > 0).astype(int)):
            self.sums(y, "model.standard_errors=true")
            told.append([m.tobytes() for m in self.messages()[1, 2, "dispersion"]])
        self.assertEqual(len(told[0]), 1)
        self.assertEqual(told[0], told[1])

    def test_every_run_draws_fresh_noise_and_spends_more(self):
        first = self.sums(self.y)[2]
        self.assertIn("spent epsilon 2 ", (self.out / "guest/report.html").read_text())
        self.assertGreater(np.std(self.sums(self.y)[2] - first), 10)
        self.assertGreater(np.std(self.sums(self.y, "--resume")[2] - first), 10)  # none to resume
        self.assertIn("spent epsilon 6 ", (self.out / "guest/report.html").read_text())
        self.assertNotIn("secret", self.read("guest", "cohorts.json"))
