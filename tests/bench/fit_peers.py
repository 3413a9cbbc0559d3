"""Time scikit-learn's newton-cholesky and R's glm on a problem that build/bench/fit saved.

    build/bench/fit 2719348 27 cpu save=problem.bin
    python3 tests/bench/fit_peers.py problem.bin 2719348 27 sklearn glm glm.fit

OMP_NUM_THREADS sets the threads of all three. Each answer must agree with vfl's. Loading is not
timed. glm.fit is glm without its formula and data frame.
"""

import subprocess
import sys
import time

import numpy as np
import sklearn
from sklearn.linear_model import LogisticRegression

REPEATS = 3
AGREEMENT = 1e-6

R_PROGRAM = """
given <- commandArgs(trailingOnly = TRUE)
rows <- as.numeric(given[2]); columns <- as.numeric(given[3])
source <- file(given[1], "rb")
x <- matrix(readBin(source, "double", rows * columns), rows)
y <- readBin(source, "double", rows)
w <- readBin(source, "double", columns)
close(source)
frame <- data.frame(y = y, x[, -1])
for (run in seq_len(as.numeric(given[5]))) {
    fit <- NULL
    spent <- system.time(
        fit <- if (given[4] == "glm") glm(y ~ ., binomial, frame) else
            glm.fit(x, y, family = binomial()))
    cat(spent[3], spent[1] + spent[2], fit$iter, max(abs(coef(fit) - w)), "\\n")
}
"""

Run = tuple[float, ...]  # seconds, processor seconds, iterations and the largest difference


def time_sklearn(path: str, rows: int, columns: int) -> list[Run]:
    cells = np.fromfile(path)
    x = np.ascontiguousarray(cells[rows : rows * columns].reshape(columns - 1, rows).T)
    y, w = cells[rows * columns : -columns], cells[-columns:]
    runs: list[Run] = []
    for _ in range(REPEATS):
        wall, processor = time.perf_counter(), time.process_time()
        fit = LogisticRegression(C=np.inf, solver="newton-cholesky", tol=1e-8).fit(x, y)
        wall, processor = time.perf_counter() - wall, time.process_time() - processor
        difference = np.abs(np.append(fit.intercept_, fit.coef_) - w).max()
        runs.append((wall, processor, fit.n_iter_[0], difference))
    return runs


def time_r(path: str, rows: int, columns: int, function: str) -> list[Run]:
    command = ["Rscript", "-", path, str(rows), str(columns), function, str(REPEATS)]
    done = subprocess.run(command, input=R_PROGRAM, stdout=subprocess.PIPE, text=True, check=True)
    return [tuple(map(float, line.split())) for line in done.stdout.splitlines()]


def spread(values: tuple[float, ...]) -> str:
    return f"{min(values):.3f} / {np.median(values):.3f} / {max(values):.3f}"


def main(arguments: list[str]) -> None:
    if len(arguments) < 4 or not set(arguments[3:]) <= {"sklearn", "glm", "glm.fit"}:
        sys.exit(__doc__)
    path, rows, columns = arguments[0], int(arguments[1]), int(arguments[2])
    for peer in arguments[3:]:
        if peer == "sklearn":
            name, runs = f"scikit-learn {sklearn.__version__}", time_sklearn(path, rows, columns)
        else:
            name, runs = f"R's {peer}", time_r(path, rows, columns, peer)
        wall, processor, iterations, differences = zip(*runs, strict=True)
        if max(differences) > AGREEMENT:
            sys.exit(f"{name} differs from vfl by {max(differences):.1e}")
        print(
            f"{name}: {iterations[0]:.0f} iterations, within {max(differences):.0e} of vfl, "
            f"{spread(wall)} s (processor {spread(processor)})"
        )


if __name__ == "__main__":
    main(sys.argv[1:])
