"""Write known_fits.json from scikit-learn and statsmodels. The tests need neither."""

import json
from pathlib import Path

import numpy as np
import sklearn
import statsmodels
import statsmodels.api as sm
from pooled import shipped, weights_for
from sklearn.linear_model import ElasticNet, LogisticRegression, PoissonRegressor


def pool(name, label, rows=None):
    guest, host = shipped(name, rows)
    y = np.array(guest.pop(label))
    columns = guest | host
    return list(columns), np.array(list(columns.values())).T, y


def penalised(estimator, names, x, y, weights=None):
    mean = np.average(x, axis=0, weights=weights)
    scale = np.sqrt(np.average((x - mean) ** 2, axis=0, weights=weights))
    estimator.fit((x - mean) / scale, y, sample_weight=weights)
    slopes = np.ravel(estimator.coef_) / scale
    intercept = np.ravel(estimator.intercept_)[0] - slopes @ mean
    return {"intercept": intercept, **dict(zip(names, slopes, strict=True))}


def logistic(total, l2, l1=0.0, **options):
    solver = "saga" if l1 else "newton-cholesky"
    mix = {"l1_ratio": l1 / (l1 + l2)} if l1 else {}
    if l1 and tuple(map(int, sklearn.__version__.split(".")[:2])) < (1, 8):
        mix["penalty"] = "elasticnet"
    strength = 1 / (total * (l1 + l2))
    return LogisticRegression(
        C=strength, solver=solver, tol=1e-11, max_iter=10**6, **mix, **options
    )


def errors(result, names):
    return dict(zip(["intercept", *names], result.bse, strict=True))


def main():
    fits = {"by": f"scikit-learn {sklearn.__version__}, statsmodels {statsmodels.__version__}"}
    names, x, y = pool("breast", "y")
    fits["breast"] = penalised(logistic(len(y), 0.01), names, x, y)

    names, x, y = pool("breast", "y", 140)
    w = np.array(weights_for(len(y)))
    fits["lasso"] = penalised(logistic(len(y), 0, 0.03), names, x, y)
    fits["elastic net"] = penalised(logistic(len(y), 0.05, 0.02), names, x, y)
    fits["weighted"] = penalised(logistic(w.sum(), 0.1), names, x, y, w)
    fits["balanced"] = penalised(logistic(len(y), 0.1, class_weight="balanced"), names, x, y)

    names, x, y = pool("randhie", "mdvis", 400)
    w = np.array(weights_for(len(y)))
    poisson = PoissonRegressor(alpha=0.01, solver="newton-cholesky", tol=1e-12)
    fits["weighted poisson"] = penalised(poisson, names, x, y, w)
    net = ElasticNet(alpha=0.21, l1_ratio=0.2 / 0.21, tol=1e-14, max_iter=10**6)
    fits["gaussian elastic net"] = penalised(net, names, x, y)

    design = sm.add_constant(x)
    visited = sm.GLM((y > 1) * 1.0, design, sm.families.Binomial(), freq_weights=w)
    fits["weighted binomial errors"] = errors(visited.fit(tol=1e-12), names)
    counts = sm.GLM(y, design, sm.families.Poisson(), exposure=w)
    fits["poisson errors"] = errors(counts.fit(tol=1e-12, scale="X2"), names)
    fits["weighted gaussian errors"] = errors(sm.GLM(y, design, freq_weights=w).fit(), names)

    links = sm.families.links
    for name, family, label in (
        ("gamma", sm.families.Gamma(links.Log()), y + 0.5),
        ("tweedie", sm.families.Tweedie(var_power=1.3), y),
        ("negative_binomial", sm.families.NegativeBinomial(alpha=1 / 2), y),
    ):
        result = sm.GLM(label, design, family, offset=w / 10).fit(tol=1e-13)
        fits[name] = dict(zip(["intercept", *names], result.params, strict=True))
        fits[f"{name} errors"] = errors(result, names)
        fits[f"{name} figures"] = {"deviance": result.deviance, "dispersion": result.scale}
    events = sm.GLM((y > 1) * 1.0, design, sm.families.Binomial())
    clusters = {"groups": np.arange(len(y)) // 4}
    fits["clustered errors"] = errors(events.fit(cov_type="cluster", cov_kwds=clusters), names)
    fits["robust errors"] = errors(sm.OLS(y, design).fit(cov_type="HC1"), names)
    Path(__file__).with_name("known_fits.json").write_text(json.dumps(fits, indent=1) + "\n")


if __name__ == "__main__":
    main()
