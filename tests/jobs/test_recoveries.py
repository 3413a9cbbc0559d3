"""Ten ways in which a party that follows the protocol might recover its partner's secrets. Each is
carried out on the party's whole view of jobs between companies, and must fail. Each has a control:
it succeeds on the information that it needs, which is computed in plaintext or got by consent."""

import csv
import json
import shutil

from spied import GUEST, SpiedTest
from tables import logistic, np

HOLDERS = {17, 80, 151}
LINK, RANGE = 3, 6  # a kind of request, and the word of it that has the range (fl/mpc/request.h)


def named(x, prefix="h"):
    return {f"{prefix}{j}": column for j, column in enumerate(x.T)}


def standardised(x):
    return (x - x.mean(0)) / x.std(0)


def lists_in(value):
    """The numbers of every list and object in some JSON."""
    items = list(value.values()) if isinstance(value, dict) else value
    if isinstance(items, list):
        yield [item for item in items if isinstance(item, int | float)]
        for item in items:
            yield from lists_in(item)


def tables_in(view):
    for name, text in view.files.items():
        if name.endswith(".csv"):
            yield list(csv.DictReader(text.decode().splitlines()))


def vectors(view):
    """Every list of numbers that a party decrypts, is sent in clear, or finds in its files."""
    found = [items.ravel() for items in view.numbers("sums")]
    for kind, messages in view.received.items():
        if view.forms[kind] == "plain":
            found += [items.view(float).ravel() for items in messages if items.shape[1] % 8 == 0]
    for name, text in view.files.items():
        if name.endswith(".json"):
            found += lists_in(json.loads(text))
    for table in tables_in(view):
        for column in zip(*(row.values() for row in table), strict=True):
            found.append([float(c) for c in column if c.lstrip("-").replace(".", "").isdigit()])
    return [np.clip(np.nan_to_num(np.array(v, float)), -1e100, 1e100) for v in found]


class Run:
    """A host's training rows, its columns on them, and every vector that may be their sums."""

    def __init__(self, lines, x, candidates):
        self.lines, self.x = lines, x
        self.candidates = [v for v in candidates if len(v) == x.shape[1]]

    @classmethod
    def of(cls, view):
        lines = view.own["lines"][-1].view(np.uint32).ravel()
        return cls(lines, view.numbers("columns")[-1].T, vectors(view))

    def told(self, residuals):
        """The control: the same run, if the host were told its columns' sums of these."""
        return Run(self.lines, self.x, [self.x.T @ residuals[self.lines]])


def estimates(runs, y):
    """The labels of least norm that fit the runs' sums, for each vector in turn. The host is
    granted the number of events. A label is exact if its row is in the span of the columns."""
    design = []
    for run in runs:
        design.append(np.zeros((len(y), run.x.shape[1] + 1)))
        design[-1][run.lines] = np.c_[run.x, np.ones(len(run.lines))]
    inverse = np.linalg.pinv(np.hstack(design).T, 1e-6)
    totals = [np.sum(0.5 - y[run.lines]) for run in runs]
    for sums in zip(*(run.candidates for run in runs), strict=False):
        yield 0.5 - inverse @ np.concatenate(
            [np.r_[s, t] for s, t in zip(sums, totals, strict=True)]
        )


def labels_read(runs, y):
    return max(np.sum(abs(estimate - y) < 1e-3) for estimate in estimates(runs, y))


class ByAHost(SpiedTest):
    def run_of(self, *settings, **options):
        self.spy(*settings, **options)
        return Run.of(self.view())

    def assert_unread(self, runs, y, labels):
        self.assertGreaterEqual(labels_read([run.told(0.5 - y) for run in runs], y), labels)
        self.assertLess(labels_read(runs, y), 4)

    def test_a_level_whose_members_are_all_bad(self):
        def is_read():
            """From a table of its bins, or from its sums."""
            view = self.view()
            cells = [list(row.values()) for table in tables_in(view) for row in table]
            listed = any("hamlet" in row and row.count("12") > 1 for row in cells)
            sums = [estimate[:12].sum() for estimate in estimates([Run.of(view)], y)]
            return listed, any(abs(total - 12) < 0.01 for total in sums)

        a, b = self.draw.normal(size=(2, 300))
        y = np.r_[[1] * 12, logistic(self.draw, a + b - 1)[12:]]
        town = ["hamlet"] * 12 + list(self.draw.choice(["north", "south"], 288))
        self.use({"y": y, "a": a}, {"town": town, "b": b}, host={"bins": 3}, model={"l2": 0.01})
        self.spy(VFL_SPY_ONE_MACHINE="")
        self.assertTrue(is_read()[0])
        self.spy(fault="guest's masks modulo n")
        self.assertTrue(is_read()[1])
        for settings in ((), ("hosts.0.disclose=sums",)):
            shutil.rmtree(self.out)
            self.spy(*settings)
            self.assertEqual(is_read(), (False, False))

    def test_the_label_of_a_flag_s_only_holder_from_the_first_range(self):
        """The fit itself turns on that label if the host keeps the flag. docs/security.md states
        that limit."""

        def first_range(label, *settings):
            y[0] = label
            self.use({"y": y, "a": a}, {"flag": [1] + [0] * 399, "b": b})
            self.spy(*settings)
            requests = [items.view(np.uint32)[0] for items in self.view().received["request"]]
            return next(words[RANGE] for words in requests if words[0] == LINK)

        a, b = self.draw.normal(size=(2, 400))
        y, kept = logistic(self.draw, a / 2 - 2.5), "privacy.policy=warn"
        self.assertGreater(first_range(1, kept), 1.5 * first_range(0, kept))
        self.assertLess(first_range(1), 1.5 * first_range(0))

    def test_new_columns_on_the_same_rows(self):
        y, runs, unmasked = self.draw.integers(2, size=120), [], []
        for _ in range(3):
            self.use({"y": y}, named(self.draw.normal(size=(120, 40))), model={"l2": 1})
            runs.append(self.run_of())
            unmasked.append(self.run_of(fault="guest's masks modulo n"))
        self.assertEqual(labels_read(unmasked, y), 120)
        self.assert_unread(runs, y, 120)

    def test_cuts_that_move_by_one_row(self):
        y, runs = self.draw.integers(2, size=300), []
        self.use({"y": y}, {"b": self.draw.permutation(300)}, model={"l2": 1})
        for step in range(3):
            self.job["hosts"][0]["bins"] = {"b": [cut + step + 0.5 for cut in range(25, 300, 25)]}
            runs.append(self.run_of())
        self.assert_unread(runs, y, 22)

    def test_twenty_more_rows_with_a_second_host_and_another_folder(self):
        x, other = self.draw.normal(size=(320, 24)), {"c": self.draw.normal(size=320)}
        y = self.draw.integers(2, size=320)
        self.use({"y": y[:300]}, named(x), model={"l2": 1})
        before = self.run_of()
        self.out = self.folder / "elsewhere" / "out"
        self.use({"y": y}, named(x), other, model={"l2": 1})
        self.assert_unread([before, self.run_of()], y, 20)

    def test_who_claimed_when_the_weight_is_the_claim_count(self):
        def rightly_guessed():
            """By the rows that it trains on, or by any list with a number for each row."""
            view = self.view()
            lines = Run.of(view).lines
            guesses = [np.isin(np.arange(400), lines)]
            guesses += [
                v[np.argsort(lines)] != 0 for v in vectors(view) if len(v) == len(lines) == 400
            ]
            return max(np.mean(guess == (claims > 0)) for guess in guesses)

        a, b = self.draw.normal(size=(2, 400))
        claims = self.draw.poisson(0.7, 400)
        amount = np.where(claims > 0, self.draw.gamma(4, np.exp((a + b) / 3)), 0)
        self.use(
            {"y": amount, "claims": claims, "a": a},
            {"b": b},
            guest={"weight": "claims"},
            model={"family": "gamma"},
        )
        self.spy(VFL_SPY_ONE_MACHINE="")
        self.assertEqual(rightly_guessed(), 1)
        self.spy()
        self.assertLess(rightly_guessed(), 0.65)

    def test_who_has_the_largest_amount(self):
        def likeness(run):
            """The sums of heavy-tailed amounts point along the row that has the largest."""
            row = run.x[run.lines == y.argmax()][0]
            return max(
                abs(row @ v) / np.linalg.norm(row) / (np.linalg.norm(v) + 1e-9)
                for v in run.candidates
            )

        y = self.draw.pareto(0.7, 300)
        y[y.argmax()] *= 3
        self.use(
            {"y": y}, named(self.draw.normal(size=(300, 60))), model={"family": "gaussian", "l2": 1}
        )
        run = self.run_of("privacy.policy=warn")  # or it is refused, for the host's sake
        control = run.told(y)
        self.assertEqual(run.lines[np.argmax(run.x @ control.candidates[0])], y.argmax())
        self.assertGreater(likeness(control), 0.9)
        self.assertLess(likeness(run), 0.7)

    def test_label_noise_in_two_runs_that_differ_by_an_empty_bin(self):
        def noisy_sums():
            """At the optimum, the sums of the labels are those of the means, and the penalty."""
            w = self.pooled()
            slopes = np.array([w[name] for name in named(x)])
            bins = sum(value * (first > 0) for name, value in w.items() if name.startswith("first"))
            means = 1 / (1 + np.exp(-w["intercept"] - bins - x @ slopes))
            return z.T @ means + len(y) * 10 * slopes * x.std(0)

        def labels_from(one, two):
            """If the second run's noise is the first's, one place on, it cancels."""
            steps = (z[:, 1:] - z[:, :-1]).T
            found = np.linalg.lstsq(
                np.r_[steps, [np.ones(len(y))]], np.r_[one[1:] - two[:-1], y.sum()]
            )[0]
            return np.mean((found > 0.5) == y)

        x, first = self.draw.choice([-1.0, 1.0], size=(100, 110)), self.draw.normal(size=100)
        y, z, sums = self.draw.integers(2, size=100), standardised(x), []
        self.use(
            {"y": y}, {"first": first} | named(x), privacy={"label_epsilon": 2}, model={"l2": 10}
        )
        for cuts in ([0], [0, 99]):
            self.job["hosts"][0]["bins"] = {"first": cuts}
            self.spy()
            sums.append(noisy_sums())
        noise = np.array(sums) - z.T @ y
        # Balle and Wang's calibration gives 2.23 a unit of sensitivity, at 2 and 1e-6.
        self.assertTrue(
            0.7 < noise.std() / (2.23 * np.linalg.norm(z, axis=1).max()) < 1.6, noise.std()
        )
        self.assertEqual(labels_from(sums[0], z.T @ y + np.roll(noise[0], -1)), 1)
        self.assertLess(max(labels_from(*sums), labels_from(*sums[::-1])), 0.75)
        for shift in (-1, 0, 1):
            self.assertLess(np.corrcoef(noise[0], np.roll(noise[1], shift))[0, 1], 0.5)

    def test_the_true_loss_under_label_noise(self):
        def places(numbers, loss):
            """Where the loss is: as a mean or a sum, itself or as a deviance."""
            ratios = np.concatenate(numbers)[:, None] / (loss * np.array([1, 2, 300, 600]))
            return set(np.flatnonzero(abs(ratios - 1) < 1e-4))

        a, b = self.draw.normal(size=(2, 300))
        found, control = [], []
        for slope in (0.5, 3):
            y = logistic(self.draw, a + slope * b)
            self.use(
                {"y": y, "a": a},
                {"b": b},
                privacy={"label_epsilon": 4},
                model={"standard_errors": True},
            )
            self.spy()
            w = self.pooled()
            score = w["intercept"] + w["a"] * a + w["b"] * b
            loss = np.mean(np.logaddexp(0, score) - y * score)
            self.assertIn("b", self.read("host", "model.json")["standard_errors"])
            found.append(places(vectors(self.view()), loss))
            control.append(places(vectors(self.view(GUEST)), loss))
        self.assertTrue(all(control))  # the guest's own summary has it
        self.assertFalse(all(found))


def suspects(z, block):
    """The three rows whose sum is nearest to the span of the block's columns."""
    rest = z - z @ block @ np.linalg.pinv(block)
    products = (rest @ rest.T).astype(np.float32)
    pairs = np.add.outer(np.diag(products), np.diag(products)) / 2 + 2 * products
    np.fill_diagonal(pairs, np.inf)
    misses = pairs[:, :, None] + pairs[:, None, :] + pairs[None, :, :]
    return set(np.unravel_index(misses.argmin(), misses.shape))


class ByTheGuest(SpiedTest):
    def test_the_score_of_a_month_or_a_validation_file_of_one_person(self):
        def losses_read(summary):
            """A figure over one row, or the whole less all the months that are given."""
            months = [month["metrics"] for month in summary["by_month"].values()]
            whole = summary["validation_metrics"]
            rest = whole["rows"] * whole["log_loss"] - sum(
                m["rows"] * m["log_loss"] for m in months
            )
            return [rest, *(month["log_loss"] for month in months if month["rows"] == 1)]

        def figures(rows):
            return {"rows": rows.sum(), "log_loss": losses[rows].mean()}

        a, b = self.draw.normal(size=(2, 400))
        y = logistic(self.draw, a + b)
        months = np.array([1] * 279 + [2, 3, 4] * 40 + [5])
        guest = {"y": y, "a": a, "day": [f"2024-{month:02}-05" for month in months]}
        self.use(guest, {"b": b}, host={"allow_scoring": False}, model={"l2": 0})
        dated = ("guest.date=day", "validation.after=2024-01-31")
        self.run_job("fit", *dated)
        w = self.pooled()
        scores = w["intercept"] + w["a"] * a + w["b"] * b
        losses = np.logaddexp(0, scores) - y * scores
        for given in ((2, 3, 4, 5), (2, 3, 4)):
            every = {"validation_metrics": figures(months > 1)}
            every["by_month"] = {month: {"metrics": figures(months == month)} for month in given}
            self.assertLess(min(abs(losses_read(every) - losses[-1])), 1e-3)
        self.spy(*dated)
        self.assert_near(self.summary["validation_metrics"]["log_loss"], losses[279:].mean())
        self.assertGreater(min(abs(losses_read(self.summary) - losses[-1])), 0.1)

        shutil.rmtree(self.out)
        self.job["guest"] |= {
            "columns": ["a"],
            "validation": self.table("one.csv", {"y": [1], "a": [0]}),
        }
        self.job["hosts"][0]["validation"] = self.table("its.csv", {"b": [0.7]})
        self.assertIn("20", self.spy(status=2))
        view = self.view(GUEST)
        self.assertEqual((view.numbers("sums"), view.files), ([], {}))

    def test_who_shares_a_pattern_of_flags(self):
        def share_matched(scores):
            """People with one pattern have scores that differ by whole years' worth. The guest is
            granted the best value of a year, and pairs each with the next in the remainders."""
            year = np.linalg.lstsq(np.c_[age, flags, np.ones(1000)], scores)[0][0]
            orders = [np.argsort(scores % year), np.argsort(scores)]
            return max(np.mean((flags[o[1:]] == flags[o[:-1]]).all(1)) for o in orders)

        flags, age = self.draw.integers(2, size=(1000, 6)), self.draw.integers(20, 70, 1000)
        exact = flags @ self.draw.normal(size=6) / 2 + 0.03 * (age - 45)
        self.use({"y": logistic(self.draw, exact)}, named(flags) | {"age": age})
        self.assertGreater(share_matched(exact), 0.9)
        self.spy()
        self.spy(command="predict")
        order = np.argsort(self.column("id"))
        scores = -np.log(1 / self.column("prediction")[order] - 1)
        self.assertGreater(np.corrcoef(scores, exact)[0, 1], 0.9)
        self.assertLess(share_matched(scores), 0.15)

    def rare_flag(self, effect, **keys):
        """The host has the flag and one other column, which has this effect on the label."""
        x, b = self.draw.normal(size=(300, 16)), self.draw.normal(size=300)
        flag = np.isin(np.arange(300), list(HOLDERS))
        y = logistic(self.draw, x[:, 0] / 2 + effect * b + 2 * flag)
        self.use({"y": y} | named(x, "g"), {"flag": flag.astype(int), "b": b}, **keys)
        return standardised(x), np.c_[flag, b]

    def test_who_holds_a_rare_flag_from_the_cross_block(self):
        def attempts():
            """On any matrix that was opened, and on the sums of any one pass."""
            view = self.view(GUEST)
            blocks = [matrix[1:17, 17:] for matrix in view.numbers("matrix")]
            blocks += [v[1:17, None] for v in vectors(view) if len(v) == 19]
            return [suspects(z, block) for block in blocks]

        z, hosts = self.rare_flag(1, protocol="two_party")
        self.assertEqual(suspects(z, z.T @ hosts), HOLDERS)
        self.spy("hosts.0.disclose=sums")
        self.assertIn(HOLDERS, attempts())
        self.spy("privacy.policy=warn")  # the host keeps its flag
        self.assertNotIn(HOLDERS, attempts())

    def suspects_from_gradients(self, effect, *settings):
        """What the host's scores add to the guest's own sums is about the cross block times v."""
        z, _ = self.rare_flag(effect)
        self.spy(*settings)
        view = self.view(GUEST)
        x = view.numbers("columns")[-1][1:]
        passes = zip(view.numbers("scores"), view.numbers("sums")[1:], strict=False)
        added = [sums.ravel()[1:17] - x @ np.tanh(own.ravel() / 2) / 2 for own, sums in passes]
        axes = np.linalg.svd(np.transpose(added))[0]
        return [suspects(z, axes[:, :count]) for count in (1, 2, 3)]

    def test_who_holds_a_rare_flag_from_the_gradients(self):
        self.assertIn(HOLDERS, self.suspects_from_gradients(0, "privacy.policy=warn"))
        self.assertNotIn(HOLDERS, self.suspects_from_gradients(0))
        self.assertNotIn(HOLDERS, self.suspects_from_gradients(1, "privacy.policy=warn"))
