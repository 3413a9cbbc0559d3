"""Compare `"bins": "auto"` with optbinning's pooled scorecard, on the same held-out rows.

    python3 tests/jobs/measure_bins.py JOB.json [--seeds 3] [KEY=VALUE ...]

The job has one host and two classes, and both files call their id "id". Each KEY=VALUE is set for
both parties. It needs optbinning, which the tests do not. docs/performance.md has the results.
"""

import argparse
import json
import subprocess
import tempfile
from pathlib import Path

import pandas as pd
from harness import VFL
from optbinning import BinningProcess, Scorecard
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import roc_auc_score


def fit(job, seed, settings, out):
    """The held-out Gini, the bins of the columns that are kept, and the held-out ids."""
    keys = ["validation.fraction=0.3", f"train.seed={seed}", f"output={out}", "scorecard={}"]
    keys += [f"{party}.{key}" for party in ("guest", "hosts.0") for key in settings]
    arguments = [word for key in keys for word in ("--set", key)]
    subprocess.run([VFL, "fit", job, *arguments], check=True, capture_output=True)
    auc = json.loads((out / "guest/summary.json").read_text())["validation_metrics"]["auc"]
    bins = 0
    for path in out.glob("*/bins.csv"):
        bins += (pd.read_csv(path)["rows"] > 0).sum()
    return 2 * auc - 1, bins, set(pd.read_csv(out / "guest/held_out.csv", dtype=str)["id"])


def rival(table, y, held_out, trend):
    """The held-out Gini of optbinning's scorecard, and its bins that have any rows."""
    names = list(table.columns)
    numbers = table.select_dtypes("number").columns
    process = BinningProcess(
        names,
        categorical_variables=[name for name in names if name not in numbers],
        binning_fit_params={name: {"monotonic_trend": trend} for name in numbers},
    )
    card = Scorecard(process, LogisticRegression(max_iter=1000))
    card.fit(table[~held_out], y[~held_out], metric_missing="empirical")
    auc = roc_auc_score(y[held_out], card.predict_proba(table[held_out])[:, 1])
    return 2 * auc - 1, (card.table(style="detailed")["Count"] > 0).sum()


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("job", type=Path)
    parser.add_argument("settings", nargs="*", metavar="KEY=VALUE")
    parser.add_argument("--seeds", type=int, default=3)
    options = parser.parse_intermixed_args()
    job = json.loads(options.job.read_text())
    guest, host = (
        pd.read_csv(options.job.parent / party["data"], dtype={"id": str}).set_index("id")
        for party in (job["guest"], job["hosts"][0])
    )
    table = guest.join(host.add_prefix("host: "), how="inner")
    y = (table.pop(job["guest"]["label"]).astype(str) == job["guest"].get("event", "1")) * 1

    results = []
    for seed in range(1, options.seeds + 1):
        for monotone, trend in (("none", "auto"), ("auto", "auto_asc_desc")):
            with tempfile.TemporaryDirectory() as folder:
                settings = ["bins=auto", f"monotone={monotone}", *options.settings]
                gini, bins, ids = fit(options.job, seed, settings, Path(folder))
            theirs = rival(table, y, table.index.isin(ids), trend)
            results.append((monotone, seed, gini, bins, *theirs))
    columns = ["monotone", "seed", "gini", "bins", "their gini", "their bins"]
    results = pd.DataFrame(results, columns=columns).sort_values(columns[:2])
    print(results.round(4).to_string(index=False))
    print(results.drop(columns="seed").groupby("monotone").mean().round(4))


if __name__ == "__main__":
    main()
