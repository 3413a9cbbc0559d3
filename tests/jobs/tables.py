"""Jobs on made-up columns, held in arrays."""

import csv
import json

from harness import JobTest

import numpy as np  # isort: skip (the harness finds it)

WAYS = (("fit", "arbiter"), ("train", "arbiter"), ("train", "two_party"))


def logistic(draw, z):
    return (draw.logistic(size=len(z)) < z).astype(int)


class TableTest(JobTest):
    policy = "warn"

    def setUp(self):
        super().setUp()
        self.draw = np.random.default_rng(1)

    def table(self, name, columns):
        """NaN and None are blank, and the ids are row numbers unless there is an id."""
        rows = len(next(iter(columns.values())))
        columns = columns if {"id", "person"} & set(columns) else {"id": range(rows)} | columns
        with open(self.folder / name, "w", newline="") as file:
            csv.writer(file).writerows(
                [
                    columns,
                    *(
                        [c if c == c else "" for c in row]
                        for row in zip(*columns.values(), strict=True)
                    ),
                ]
            )
        return name

    def use(self, guest, /, *hosts, **keys):
        self.job = {
            "guest": {"data": self.table("guest.csv", guest)},
            "hosts": [{"data": self.table(f"host{k}.csv", host)} for k, host in enumerate(hosts)],
            "crypto": {"key_bits": 1024},
            "privacy": {"policy": self.policy},
            "device": "cpu",
        }
        for party in (self.job["guest"], *self.job["hosts"]):
            party |= keys.pop("guest" if party is self.job["guest"] else "host", {})
        self.job |= keys

    def words(self, command, *settings):
        options = [s if s.startswith("--") else f"--set={s}" for s in settings]
        return [command, self.write_job(self.job), *options]

    def run_job(self, command, *settings, status=0):
        done = self.vfl(*self.words(command, *settings), status=status)
        return done.stdout + done.stderr

    def each_way(self, *settings, status=0):
        """Fit in plaintext and under each protocol, and give what was said."""
        for command, protocol in WAYS:
            with self.subTest(command=command, protocol=protocol):
                yield self.run_job(command, f"protocol={protocol}", *settings, status=status)

    @property
    def summary(self):
        return self.read("guest", "summary.json")

    def pooled(self, key="coefficients"):
        models = [json.loads(p.read_text()) for p in self.out.glob("*/model.json")]
        found = {name: value for model in models for name, value in model[key].items()}
        if key == "coefficients":
            found["intercept"] = sum(m.get("intercept", m.get("offset")) for m in models)
        return found

    def rows(self, party, name):
        with open(self.out / party / name, newline="") as file:
            return list(csv.DictReader(file))

    def column(self, name, file="predictions.csv", party="guest"):
        return np.array([float(row[name] or "nan") for row in self.rows(party, file)])

    def assert_near(self, actual, expected, tolerance=1e-4):
        if isinstance(expected, dict):
            self.assertEqual(actual.keys(), expected.keys())
            actual, expected = ([one[key] for key in expected] for one in (actual, expected))
        np.testing.assert_allclose(actual, expected, rtol=tolerance, atol=tolerance)
