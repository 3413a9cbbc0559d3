"""Ways in which a party that follows the protocol could recover its partner's rows. Each works
where nothing stands in its way, and must fail under the default settings."""

import itertools
import json

from spied import GUEST, HOST, SpiedTest
from tables import logistic, np

WARN, SHARED = "privacy.policy=warn", "guest.share_model=true"
PROTOCOLS = ("crypto.layout=features", "crypto.layout=residuals", "protocol=two_party")


def named(x, prefix="h"):
    return {f"{prefix}{j}": column for j, column in enumerate(x.T)}


class PrivacyTest(SpiedTest):
    policy = "refuse"


class Recoveries(PrivacyTest):
    def test_scores_under_many_penalties(self):
        def explained(lists):
            basis = np.array([np.ones(len(x)), *lists]).T
            return 1 - np.var(x - basis @ np.linalg.lstsq(basis, x)[0]) / np.var(x)

        x = self.draw.normal(size=(600, 3)) @ self.draw.normal(size=(3, 3))
        self.use({"y": logistic(self.draw, x @ [1, -1, 1])}, named(x))
        penalties, lists = [1e-4, 0.01, 0.1, 10], []
        for l2 in penalties:
            self.run_job("fit", WARN, f"model.l2={l2}")
            self.run_job("predict", WARN)
            lists.append(-np.log(1 / self.column("prediction") - 1))
        self.assertGreater(explained(lists), 0.999)

        # A number for each row reaches the guest only in ciphertexts, shares and transfers, and in
        # the shuffled coarse scores of the chosen model, which folds must not add to.
        hidden = {
            "blinded-ids",
            "reblinded-ids",
            "host-tags",
            "encrypted-rows",
            "encrypted-shares",
            "masked-rows",
            "remainders",
            "transfer-request",
            "transfer-answer",
        }
        self.job["hosts"][0]["disclose"] = "nothing"
        for protocol in PROTOCOLS:
            self.spy(protocol)
            shuffled = len(self.messages()[HOST, GUEST, "shuffled-levels"])
            self.spy(protocol, f"validation={json.dumps({'folds': 2, 'l2': penalties})}")
            long = {
                kind
                for (_, to, kind), sent in self.messages().items()
                if to == GUEST and max(map(len, sent)) >= 250
            }
            self.assertLessEqual(long - hidden, {"shuffled-levels"})
            self.assertEqual(len(self.messages()[HOST, GUEST, "shuffled-levels"]), shuffled)

    def test_flags_from_one_score(self):
        def rows_read(*settings):
            self.spy(SHARED, *settings)
            self.spy(SHARED, *settings, command="predict")
            w = self.pooled()
            sums = patterns @ [w[name] for name in named(flags)] + w["intercept"]
            scores = -np.log(1 / self.column("prediction") - 1)
            guesses = patterns[np.abs(scores[:, None] - sums).argmin(1)]
            return (guesses == flags).all(1).mean()

        patterns = np.array(list(itertools.product((0, 1), repeat=8)))
        flags = self.draw.integers(2, size=(3000, 8))
        self.use({"y": logistic(self.draw, flags @ self.draw.normal(size=8) / 2)}, named(flags))
        self.assertGreater(rows_read(WARN), 0.99)
        self.assertLess(rows_read(), 0.1)
        self.assertIn("max_scores", self.run_job("predict", "hosts.0.max_scores=2999", status=2))

    def rows_among_the_sums(self):
        """How many of the host's rows point the same way as a sum that the guest was given."""
        rows = self.view().numbers("columns")[-1].T
        sums = np.array([s.ravel()[-rows.shape[1] :] for s in self.view(GUEST).numbers("sums")])
        lengths = np.outer(np.linalg.norm(rows, axis=1), np.linalg.norm(sums, axis=1) + 1e-9)
        return np.sum((abs(rows @ sums.T) > 0.99999 * lengths).any(1))

    def assert_rows_refused(self, cause, *settings):
        self.spy(WARN, *settings)
        self.assertGreater(self.rows_among_the_sums(), 0)
        self.assertIn(cause, self.spy(*settings, status=2))
        self.assertEqual(self.view(GUEST).numbers("sums"), [])

    def test_the_row_of_the_only_person_with_a_claim(self):
        x = self.draw.normal(size=(300, 6))
        self.use({"y": [2] + [0] * 299}, named(x), model={"family": "poisson", "l2": 1})
        self.assert_rows_refused("only 1 person")

    def test_the_row_of_the_only_event_in_a_batch(self):
        x, y = self.draw.normal(size=(1000, 6)), np.arange(1000) < 12
        self.use({"y": y.astype(int)}, named(x), model={"family": "poisson"})
        settings = ("train.solver=sgd", "train.max_passes=1")
        self.assert_rows_refused("in a batch", *settings, "train.batch_size=100")
        self.spy(*settings, "train.batch_size=500")

    def test_the_only_row_of_a_batch_that_has_a_weight(self):
        x, weights = self.draw.normal(size=(4000, 6)), np.arange(4000) < 100
        self.use(
            {"y": self.draw.normal(size=4000), "w": weights.astype(int)},
            named(x),
            guest={"weight": "w"},
            model={"family": "gaussian"},
            train={"solver": "sgd", "batch_size": 100, "max_passes": 1},
        )
        self.assert_rows_refused("a batch counts as 0 people")

    def test_a_sample_in_which_few_rows_have_a_weight(self):
        rows = 65536
        b, weights = self.draw.normal(size=rows), np.arange(rows) % 1600 == 0
        self.use(
            {"y": logistic(self.draw, b), "w": weights.astype(int)},
            {"b": b},
            guest={"weight": "w"},
            align="same_order",
        )
        self.spy("crypto.layout=features")
        self.assertEqual({len(own) for own in self.view(GUEST).numbers("scores")}, {rows})

    def test_a_row_by_resuming_with_one_label_changed(self):
        x = self.draw.normal(size=(300, 6))
        y = logistic(self.draw, x[:, 0])
        self.use({"y": y}, named(x), host={"max_passes": 3})
        for settings, most in (((), 3), (("--resume",), 0)):
            self.assertIn("max_passes", self.spy(*settings, status=2))
            self.assertEqual(len(self.view(GUEST).numbers("sums")), most)
        self.table("guest.csv", {"y": np.r_[1 - y[0], y[1:]]})
        self.assertIn("has changed", self.spy("--resume", "hosts.0.max_passes=99", status=2))
        self.assertEqual(self.view(GUEST).numbers("sums"), [])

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
            self.spy(SHARED, protocol)
            plain = self.messages()
            self.spy(SHARED, protocol, "model.standard_errors=true")
            self.assertEqual(len(self.read("host", "model.json")["standard_errors"]), 48)
            for key, sent in self.messages().items():
                if key[1] == HOST and key not in plain and "encrypted" not in key[2]:
                    self.assertLessEqual(sum(map(len, sent)), 4 * 48, key)
