"""An independent fit in long double, which shares nothing with the program."""

from tables import np

LONG = np.longdouble


def terms(family, z, y, parameter):
    """Each row's loss, and its slope and curvature."""
    mean = np.exp(np.minimum(z, 5000))
    if family == "gaussian":
        return (z - y) ** 2 / 2, z - y, np.ones_like(z)
    if family == "binomial":
        share = mean / (1 + mean)
        return np.log1p(mean) - y * z, share - y, share / (1 + mean)
    if family == "poisson":
        return mean - y * z, mean - y, mean
    if family == "gamma":
        return y / mean + z, 1 - y / mean, y / mean
    if family == "tweedie":
        a, b = mean ** (2 - parameter), y * mean ** (1 - parameter)
        loss = a / (2 - parameter) - b / (1 - parameter)
        return loss, a - b, (2 - parameter) * a + (parameter - 1) * b
    share, both = mean / (mean + parameter), y + parameter
    return both * np.log(mean + parameter) - y * z, both * share - y, both * share * (1 - share)


def solve(a, b):
    """Gaussian elimination, since numpy's solvers take only doubles."""
    m = np.column_stack([a, b])
    for k in range(len(b)):
        m[k] /= m[k, k]
        m -= np.outer(m[:, k] * (np.arange(len(b)) != k), m[k])
    return m[:, -1]


def fit(x, y, weights, family, l2, parameter=None):
    """The standardised coefficients after the intercept, or None if there is no optimum."""
    x, y, weights = (np.asarray(a, LONG) for a in (x, y, weights))
    x, y, weights = x[weights > 0], y[weights > 0], weights[weights > 0] / weights.sum()
    x = x - weights @ x
    x = np.column_stack([np.ones(len(y), LONG), x / np.sqrt(weights @ x**2)])
    ridge = LONG(l2) * (np.arange(x.shape[1]) > 0)
    w = np.zeros(x.shape[1], LONG)
    if family not in ("gaussian", "binomial"):
        w[0] = np.log(weights @ y)

    def objective(w):
        return weights @ terms(family, x @ w, y, parameter)[0] + ridge @ w**2 / 2

    for _ in range(200):
        _, slope, curvature = terms(family, x @ w, y, parameter)
        hessian = x.T @ (x * (weights * curvature)[:, None]) + np.diag(ridge)
        step = solve(hessian, x.T @ (weights * slope) + ridge * w)
        if np.abs(step).max() < 1e-9 * max(1, np.abs(w).max()):
            return w.astype(float)
        length, now = LONG(1), objective(w)
        while not objective(w - length * step) <= now + 1e-17 * abs(now) and length > 1e-12:
            length /= 2
        w -= length * step
    return None
