"""Small jobs cut from the shipped data, each with validation files.

Run as a script, this writes outputs_expected.json: scikit-learn's metrics of its own fits of them.
"""

import csv
import gzip
import json

from harness import DATASETS, ROOT

EXPECTED = ROOT / "tests/jobs/outputs_expected.json"
CASES = {  # the set, the family, the label from the guest's row, and whether rows have weights
    "binomial": ("breast", "binomial", lambda row: row["y"], False),
    "weighted": ("randhie", "binomial", lambda row: int(row["mdvis"] != "0"), True),
    "classes": ("randhie", "binomial", lambda row: min(int(row["mdvis"]) // 2, 2), False),
    "gaussian": ("randhie", "gaussian", lambda row: row["mdvis"], False),
    "poisson": ("randhie", "poisson", lambda row: row["mdvis"], True),
}
PARTS = {  # which ids are training and validation rows
    "breast": {"data": range(1, 401), "validation": range(401, 561)},
    "randhie": {"data": range(50, 20001, 50), "validation": range(25, 20001, 100)},
}


def shipped(name):
    (path,) = DATASETS.glob(f"{name}.csv*")
    with (gzip.open if path.suffix == ".gz" else open)(path, "rt") as file:
        return {int(row["id"]): row for row in csv.DictReader(file)}


def tables(case):
    """Rows as dictionaries, by party and then by "data" or "validation"."""
    name, _, label, weighted = CASES[case]
    rows = {party: shipped(f"{name}_{party}") for party in ("guest", "host")}
    for number, row in rows["guest"].items():
        row["y"] = label(row)
        row.pop("mdvis", None)
        if weighted:
            row["w"] = 0.5 + number % 7
    return {
        party: {part: [by_id[i] for i in ids] for part, ids in PARTS[name].items()}
        for party, by_id in rows.items()
    }


def expected(case):
    import numpy as np
    import pandas as pd
    from sklearn import calibration, linear_model, metrics, preprocessing

    def fit(x, y, w):
        rows = w.sum()
        if family == "gaussian":
            return linear_model.Ridge(alpha=0.01 * rows).fit(x, y, w).predict
        options = {"solver": "newton-cholesky", "tol": 1e-12}
        if family == "poisson":
            return linear_model.PoissonRegressor(alpha=0.01, **options).fit(x, y, w).predict
        models = [
            linear_model.LogisticRegression(C=100 / rows, **options).fit(x, y == k, w)
            for k in np.unique(y)
        ]
        return lambda x: np.array([model.predict_proba(x)[:, 1] for model in models])

    def binary(y, p, w):
        auc = metrics.roc_auc_score(y, p, sample_weight=w)
        alarms, hits, _ = metrics.roc_curve(y, p, sample_weight=w)
        return {
            "auc": auc,
            "gini": 2 * auc - 1,
            "ks": np.abs(hits - alarms).max(),
            "log_loss": metrics.log_loss(y, p, sample_weight=w),
            "brier": metrics.brier_score_loss(y, p, sample_weight=w),
        }

    def measure(y, p, w):
        if family != "binomial":
            power = int(family == "poisson")
            return {
                "rmse": metrics.mean_squared_error(y, p, sample_weight=w) ** 0.5,
                "r2": metrics.r2_score(y, p, sample_weight=w),
                "deviance": metrics.mean_tweedie_deviance(y, p, sample_weight=w, power=power)
                * w.sum(),
            }
        classes = {str(k): binary(y == k, p[k], w) for k in range(len(p))}
        found = pd.DataFrame(classes).mean(axis=1).to_dict()  # of two, both are alike
        found["accuracy"] = metrics.accuracy_score(y, p.argmax(0), sample_weight=w)
        found["confusion"] = metrics.confusion_matrix(y, p.argmax(0), sample_weight=w).tolist()
        if len(p) > 2:
            found["classes"] = classes
        if case == "binomial":  # the only one without ties or weights, which the curve ignores
            bins = 10 if len(y) >= 200 else 5  # tenths of under 20 people merge in pairs
            seen, said = calibration.calibration_curve(y, p[1], n_bins=bins, strategy="quantile")
            lift = np.cumsum(seen[::-1]) / np.arange(1, bins + 1) / y.mean()
            found["bins"] = np.array([[1 / bins] * bins, said[::-1], seen[::-1], lift]).T.tolist()
        return found

    family, rows, result = CASES[case][1], tables(case), {}
    for prefix, parties in (("", ("guest", "host")), ("baseline_", ("guest",))):
        parts = []
        for part in ("data", "validation"):
            frame = pd.concat([pd.DataFrame(rows[p][part]) for p in parties], axis=1).astype(float)
            w = frame.pop("w").to_numpy() if "w" in frame else np.ones(len(frame))
            parts.append((frame.drop(columns=["id", "y"]), frame["y"].to_numpy(), w))
        scaler = preprocessing.StandardScaler().fit(parts[0][0], sample_weight=parts[0][2])
        predict = fit(scaler.transform(parts[0][0]), *parts[0][1:])
        for key, (x, y, w) in zip(("metrics", "validation_metrics"), parts, strict=True):
            result[prefix + key] = measure(y, predict(scaler.transform(x)), w)
    return json.loads(json.dumps(result), parse_float=lambda text: round(float(text), 8))


if __name__ == "__main__":
    lines = [
        f'"{case}.{key}": {json.dumps(figures)}'
        for case in CASES
        for key, figures in expected(case).items()
    ]
    EXPECTED.write_text("{\n" + ",\n".join(lines) + "\n}\n")
