"""Small federations for the training tests, and the pooled arithmetic to hold them against."""

import csv
import gzip
import math
import random
import statistics

from harness import DATASETS, JobTest


def shipped(name, rows=None):
    """The guest's and the host's columns of a shipped numeric set, joined, as dicts of lists."""
    tables = []
    for party in ("guest", "host"):
        (path,) = DATASETS.glob(f"{name}_{party}.csv*")
        with (gzip.open if path.suffix == ".gz" else open)(path, "rt") as file:
            tables.append({row.pop("id"): row for row in csv.DictReader(file)})
    ids = [key for key in tables[0] if key in tables[1]]
    ids = ids[:: len(ids) // rows][:rows] if rows else ids
    return [{c: [float(t[key][c]) for key in ids] for c in t[ids[0]]} for t in tables]


def weights_for(rows):
    return [0.25 + i * 7 % 5 for i in range(rows)]


def sigmoid(z):
    return 0.5 + math.tanh(z / 2) / 2


# How far a reported loss may be off. A large logistic fit's has a deviation of up to 2.5e-6
# (fl/learn/link_noise.c), and is allowed six of them.
PRECISE_LOSS_ERROR, NOISY_LOSS_ERROR = 3e-6, 1.5e-5
LEAST_NOISY_ROWS = 8192

MEAN = {"binomial": sigmoid, "gaussian": lambda z: z, "poisson": math.exp}
LOSS = {
    "binomial": lambda z, y: max(z, 0) - y * z + math.log1p(math.exp(-abs(z))),
    "gaussian": lambda z, y: (y - z) ** 2 / 2,
    "poisson": lambda z, y: math.exp(z) - y * z,
}


def synthetic(family="binomial", rows=120, widths=(2, 2), seed=1):
    """Correlated columns, with a label `y` at the guest that depends on all of them."""
    draw = random.Random(seed)
    common = [draw.gauss(0, 0.5) for _ in range(rows)]
    parties = [
        {f"p{p}x{j}": [c + draw.gauss(j, 1) for c in common] for j in range(width)}
        for p, width in enumerate(widths)
    ]
    columns = [column for party in parties for column in party.values()]
    z = [sum((-0.6) ** k * c[i] for k, c in enumerate(columns)) for i in range(rows)]
    label = {
        "binomial": lambda z: int(draw.random() < sigmoid(z)),
        "gaussian": lambda z: 5000 + 300 * draw.gauss(z, 1),
        "poisson": lambda z: int(draw.expovariate(math.exp(-2 - z / 3))),
    }[family]
    parties[0]["y"] = [label(value) for value in z]
    return parties


class TrainingTest(JobTest):
    # Keys of every job. The sets are too small for the guards, which test_privacy.py covers.
    common = {"crypto": {"key_bits": 1024}, "privacy": {"policy": "warn"}, "model": {"l2": 0.01}}

    def table(self, name, columns):
        rows = enumerate(zip(*columns.values(), strict=True))
        lines = [",".join(["id", *columns])] + [",".join(map(str, [i, *row])) for i, row in rows]
        return self.write(name, "\n".join(lines) + "\n")

    def federate(self, parties):
        """Write the parties' files and a quick job: a short key, and no set intersection."""
        self.parties = parties
        self.names = ["guest"] + [f"host{k}" for k in range(1, len(parties))]
        files = [self.table(f"{n}.csv", p) for n, p in zip(self.names, parties, strict=True)]
        hosts = [{"name": n, "data": f} for n, f in zip(self.names[1:], files[1:], strict=True)]
        job = {"guest": {"data": files[0]}, "hosts": hosts, "align": "same_order"}
        self.job = self.write_job(job | self.common)

    def arguments(self, *settings, command="train"):
        options = [[s] if s.startswith("--") else ["--set", s] for s in settings]
        return [command, self.job, *(word for option in options for word in option)]

    def train(self, *settings, status=0, shards=1):
        done = self.vfl(*self.arguments(f"shards={shards}", *settings), status=status)
        if status in (0, 3):
            self.summary = self.read("guest", "summary.json")
        return done.stderr

    def model(self, outcome=None, key="coefficients"):
        """The pooled model: each column's coefficient or standard error, and the intercept's."""
        parts = [self.read(name, "model.json") for name in self.names]
        parts = [part["classes"][outcome] if outcome else part for part in parts]
        pooled = {name: value for part in parts for name, value in part[key].items()}
        if key == "coefficients":
            pooled["intercept"] = parts[0]["intercept"] + sum(p["offset"] for p in parts[1:])
        return pooled

    def columns(self, model):
        return {n: c for party in self.parties for n, c in party.items() if n in model}

    def scores(self, model):
        columns = self.columns(model)
        rows = range(len(self.parties[0]["y"]))
        return [model["intercept"] + sum(model[n] * c[i] for n, c in columns.items()) for i in rows]

    def assert_close(self, actual, expected, tolerance):
        """In the relative L2 norm, on the standardised scale."""
        columns = self.columns(expected)

        def standardised(model):
            centre = sum(model[name] * statistics.fmean(c) for name, c in columns.items())
            slopes = [model[name] * statistics.pstdev(c) for name, c in columns.items()]
            return [model["intercept"] + centre, *slopes]

        self.assertEqual(actual.keys(), expected.keys())
        distance = math.dist(standardised(actual), standardised(expected))
        self.assertLess(distance, tolerance * math.hypot(*standardised(expected)))

    def assert_optimal(self, model, family="binomial", l2=0.01, l1=0.0, **given):
        """Check the optimum's conditions, and give the objective. Takes y, weights, offset, and
        counts: the weights that scale the columns, where they differ."""
        y = given.get("y", self.parties[0]["y"])
        weights = given.get("weights", [1] * len(y))
        offset = given.get("offset", [0] * len(y))
        z = [s + o for s, o in zip(self.scores(model), offset, strict=True)]
        share = [w / sum(weights) for w in weights]
        d = [s * (MEAN[family](a) - b) for s, a, b in zip(share, z, y, strict=True)]
        objective = sum(s * LOSS[family](a, b) for s, a, b in zip(share, z, y, strict=True))
        tolerance = 3e-5 * statistics.pstdev(y)

        self.assertLess(abs(sum(d)), tolerance)
        for name, column in self.columns(model).items():
            counts = given.get("counts", weights)
            mean = statistics.fmean(column, counts)
            scale = math.sqrt(statistics.fmean([(x - mean) ** 2 for x in column], counts)) or 1
            w = model[name] * scale
            slope = sum(r * (x - mean) / scale for r, x in zip(d, column, strict=True)) + l2 * w
            excess = abs(slope + math.copysign(l1, w)) if w else abs(slope) - l1
            self.assertLess(excess, tolerance, name)
            objective += l2 / 2 * w * w + l1 * abs(w)
        return objective

    def log_loss(self):
        """The saved model's mean log-loss on the parties' rows."""
        pairs = zip(self.scores(self.model()), self.parties[0]["y"], strict=True)
        return statistics.fmean(LOSS["binomial"](z, y) for z, y in pairs)

    def assert_trained(self, family="binomial", **given):
        """The saved model is the optimum, and the reported loss is its pooled objective."""
        objective = self.assert_optimal(self.model(), family, **given)
        self.assertTrue(self.summary["converged"])
        noisy = family == "binomial" and len(self.parties[0]["y"]) >= LEAST_NOISY_ROWS
        error = NOISY_LOSS_ERROR if noisy else PRECISE_LOSS_ERROR
        self.assertAlmostEqual(
            self.summary["loss"][-1], objective, delta=error * max(1, abs(objective))
        )
