"""A fit that says it has converged is right. VFL_TEST_PROBLEMS sets how many are drawn."""

import os
import subprocess
import sys
from collections import Counter

import newton
from harness import VFL
from tables import WAYS, TableTest, logistic, np

PROBLEMS = int(os.environ.get("VFL_TEST_PROBLEMS", "36"))
FAMILIES = ("binomial", "gaussian", "poisson", "gamma", "tweedie", "negative_binomial")


def awkward(draw, family):
    """Scales from 1e-6 to 1e9, near copies across parties, rare events, zero weights, outliers."""
    rows, each = draw.integers(150, 500), draw.integers(1, 4)
    x = draw.normal(size=(rows, 2 * each))
    likeness = draw.choice([0, 0.9, 0.999, 0.9999])
    x[:, each] = likeness * x[:, 0] + np.sqrt(1 - likeness**2) * x[:, each]
    z = x @ draw.normal(0, 0.5, 2 * each) - draw.choice([0, 3.5])
    y = {
        "binomial": lambda: logistic(draw, z),
        "gaussian": lambda: (z + draw.normal(size=rows) * 10 ** draw.uniform(-3, 0)) * 1e3,
        "gamma": lambda: draw.gamma(2, np.exp(z) * 10 ** draw.uniform(-2, 5)),
        "tweedie": lambda: draw.poisson(np.exp(z)) * draw.gamma(2, 10 ** draw.uniform(-1, 4), rows),
    }.get(family, lambda: draw.poisson(np.exp(z) * draw.gamma(3, 1 / 3, rows)))()
    if draw.random() < 0.3:
        x[draw.integers(rows), draw.integers(2 * each)] *= 10 ** draw.uniform(1, 3)
    weights = draw.choice([0, 0.5, 1, 7], rows) if draw.random() < 0.4 else np.ones(rows)
    scales = 10 ** draw.uniform(-6, 9, 2 * each)
    return (x + draw.choice([0, 100], 2 * each)) * scales, y, weights


class Awkward(TableTest):
    def verdict(self, seed):
        draw = np.random.default_rng(seed)
        family = FAMILIES[seed % 6]
        command, protocol = WAYS[seed // 6 % 3]
        x, y, weights = awkward(draw, family)
        l2 = draw.choice([0, 1e-4, 0.01])
        parameter = {"tweedie": {"power": draw.choice([1.01, 1.3, 1.7, 1.99])}}
        parameter |= {"negative_binomial": {"theta": draw.choice([0.2, 3.0, 100.0])}}
        given = parameter.get(family, {})
        guest, host = ({f"x{j}": c for j, c in enumerate(half.T)} for half in np.hsplit(x, 2))
        weighted = {"weight": "w"} if len(set(weights)) > 1 else {}
        model = {"family": family, "l2": l2} | given
        guest |= {"y": y} | ({"w": weights} if weighted else {})
        self.use(guest, host, guest=weighted, model=model, protocol=protocol, align="same_order")
        done = subprocess.run([VFL, *self.words(command)], capture_output=True, text=True)
        if done.returncode in (2, 3):
            return "refused"
        if done.returncode != 0:
            return f"failed: seed {seed}: {done.stderr.splitlines()[-1]}"
        with np.errstate(all="ignore"):
            expected = newton.fit(x, y, weights, family, l2, *given.values())
        ours = np.hstack([self.read(p, "model.json")["standardised"] for p in ("guest", "host")])
        unit = np.std(y) if family == "gaussian" else 1
        if expected is not None and np.linalg.norm(ours - expected) < 1e-3 * max(
            unit, np.linalg.norm(expected)
        ):
            return "right"
        return f"wrong: seed {seed}"

    def test_no_awkward_problem_ends_wrong(self):
        verdicts = Counter(map(self.verdict, range(PROBLEMS)))
        print(dict(verdicts), file=sys.stderr)
        self.assertLessEqual(set(verdicts), {"right", "refused"})
        self.assertGreater(verdicts["right"], 0.9 * PROBLEMS)


class Cases(TableTest):
    def setUp(self):
        super().setUp()
        self.a, self.c = self.draw.normal(size=(2, 400))
        self.y = logistic(self.draw, self.a + self.c)

    def test_a_row_of_weight_k_is_that_row_k_times(self):
        times = self.draw.integers(0, 4, 400)
        skewed = np.where(np.arange(400) % 7 == 0, np.nan, self.c + times)
        skewed[times == 0] = 1e6
        kinds = np.array(list("abc"))[(times + np.arange(400) % 2) % 3]
        guest, host = {"y": self.y, "a": self.a * (1 + times)}, {"c": skewed, "kind": kinds}
        model = {"l2": 0.1, "standard_errors": True}
        self.use(
            *({k: np.repeat(v, times) for k, v in p.items()} for p in (guest, host)), model=model
        )
        self.run_job("fit")
        expected = self.pooled(), self.pooled("standard_errors")
        self.use(guest | {"w": times}, host, guest={"weight": "w"}, model=model)
        for _ in self.each_way():
            self.assert_near(self.pooled(), expected[0])
            self.assert_near(self.pooled("standard_errors"), expected[1])
            self.assertEqual(self.summary["rows"], np.count_nonzero(times))

    def test_the_default_penalty_is_one_row_s_and_errors_leave_the_model_alone(self):
        self.use({"y": self.y, "a": self.a}, {"c": self.c})
        expected = newton.fit(np.c_[self.a, self.c], self.y, np.ones(400), "binomial", 1 / 400)
        for errors in ("false", "true"):
            for _ in self.each_way(f"model.standard_errors={errors}"):
                self.assertEqual(self.summary["l2"], 1 / 400)
                self.assert_near(self.pooled()["c"] * self.c.std(), expected[2])

    def test_shares_of_trials_need_their_key(self):
        shares = self.draw.binomial(5, 1 / (1 + np.exp(-self.a - self.c))) / 5
        self.use({"y": shares, "a": self.a, "n": [5] * 400}, {"c": self.c}, guest={"weight": "n"})
        self.assertIn("guest.proportions", self.run_job("fit", status=2))
        expected = newton.fit(np.c_[self.a, self.c], shares, np.ones(400), "binomial", 0)
        for _ in self.each_way("guest.proportions=true", "model.l2=0"):
            self.assert_near(self.pooled()["c"] * self.c.std(), expected[2])

    def test_no_events_is_refused(self):
        self.use({"y": self.y, "a": self.a, "w": 1 - self.y}, {"c": self.c}, guest={"weight": "w"})
        for family, cause in (("binomial", "only one class"), ("poisson", "0 in every training")):
            for said in self.each_way(f"model.family={family}", status=2):
                self.assertIn(cause, said)
        self.assertIn("above 0", self.run_job("fit", "model.family=gamma", status=2))

    def test_a_huge_cell_is_named(self):
        self.use({"y": self.y, "a": self.a}, {"c": np.r_[self.c[:9], 999999999, self.c[10:]]})
        for said in self.each_way("model.l2=0", status=2):
            self.assertIn('line 11: column "c" has 999999999', said)

    def test_a_column_that_is_constant_but_for_rounding(self):
        self.use({"y": self.y, "a": self.a}, {"c": self.c, "same": [0.3, 0.1 + 0.2] * 200})
        for _ in self.each_way("model.l2=0"):
            self.assertEqual(self.pooled()["same"], 0)

    def test_two_clocks_whose_difference_is_the_signal(self):
        start = 1.7e9 + 1e5 * self.a
        self.use({"y": 2 * self.c + self.y, "start": start}, {"end": start + 30 * self.c})
        self.run_job("fit", "model.family=gaussian", "model.l2=0")
        expected = self.pooled()["end"]
        for _ in self.each_way("model.family=gaussian", "model.l2=0"):
            self.assert_near(self.pooled()["end"] / expected, 1)
        self.use({"y": 2 * self.c + self.y, "start": start}, {"end": start + 2 * self.c})
        said = self.run_job("train", "model.family=gaussian", "model.l2=0", status=3)
        self.assertRegex(said, 'host: warning: .*collinear.*"end"')

    def test_a_copy_of_the_label_is_named_to_its_owner(self):
        self.use({"y": self.y, "a": self.a}, {"c": self.c, "paid": 1 - self.y})
        for said in self.each_way():
            self.assertRegex(said, 'host: warning: these columns all but copy the label.*: "paid"')
            self.assertNotIn("paid", (self.out / "guest/report.html").read_text())

    def test_rates_are_ranked_and_quoted(self):
        years = self.draw.uniform(0.1, 5, 4000)
        a, c = self.draw.normal(size=(2, 4000))
        counts = self.draw.poisson(years)
        self.use({"y": counts, "a": a, "years": years}, {"c": c}, guest={"exposure": "years"})
        self.job["model"] = {"family": "poisson"}
        for _ in self.each_way():
            self.assert_near(self.summary["metrics"]["bins"][0]["lift"], 1, 0.06)
            self.assertLess(abs(self.summary["metrics"]["gini"]), 0.04)
        self.run_job("predict")
        expected = self.column("prediction") / years
        self.table("guest.csv", {"a": a})
        self.assertIn("rates", self.run_job("predict"))
        self.assert_near(self.column("prediction"), expected, 1e-9)

    def test_folds_are_scaled_and_filled_without_their_own_rows(self):
        c = np.where(np.arange(400) % 5 == 0, np.nan, self.c + 50 * (np.arange(400) == 3))
        self.use({"y": self.y, "a": self.a}, {"c": c}, model={"l2": 0.05})
        self.run_job("fit", "validation.fraction=0.5")
        held = np.isin(np.arange(400), self.column("id", "held_out.csv"))
        losses = []
        for part in (held, ~held):
            filled = np.c_[self.a, np.where(np.isnan(c), np.nanmean(c[~part]), c)]
            x = (filled - filled[~part].mean(0)) / filled[~part].std(0)
            w = newton.fit(x[~part], self.y[~part], np.ones(200), "binomial", 0.05)
            losses.append(
                newton.terms("binomial", w[0] + x[part] @ w[1:], self.y[part], 0)[0].mean()
            )
        for _ in self.each_way("validation.folds=2"):
            self.assert_near(self.summary["cross_validation"][0]["loss"], np.mean(losses))
