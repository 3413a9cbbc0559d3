"""An experiment's results as one self-contained page, with a section for each group of cells."""

from html import escape
from typing import Any

import plots
from grid import Experiment
from runs import Run, coefficient_gap, figures, groups, speedup, spread

STYLE = """
*{box-sizing:border-box;print-color-adjust:exact;-webkit-print-color-adjust:exact}
body{margin:0 auto;max-width:1080px;padding:28px 32px;color:#1c2530;
font:15px/1.5 system-ui,'Segoe UI',Roboto,Helvetica,Arial,sans-serif}
h1{font-size:28px;margin:0}h2{font-size:19px;padding-top:14px;border-top:1px solid #dde3ea}
h2,p{overflow-wrap:anywhere}.muted{color:#5a6675}section,figure{break-inside:avoid}
.failed{padding:6px 12px;border-radius:6px;background:#fde7d7;color:#8f3c00}
table{width:100%;margin:14px 0 6px;border-collapse:collapse;font-size:14px}
th,td{padding:4px 10px;border-bottom:1px solid #e6ebf0;text-align:right}
td{white-space:nowrap;font-variant-numeric:tabular-nums}tr>:first-child{text-align:left}
thead th{color:#5a6675;font-size:13px;vertical-align:bottom}
.bar{display:block;width:100%;min-width:min(300px,28vw);height:16px}
.plots{display:grid;gap:18px;grid-template-columns:repeat(auto-fill,minmax(min(290px,30%),1fr))}
figure{margin:14px 0}figure svg{display:block}polyline{fill:none;stroke-width:2}
text{font-size:11px;fill:#5a6675;text-anchor:middle}text.y{text-anchor:end}
.key{margin-right:12px;font-size:13px;display:inline-block}
.key i{display:inline-block;width:10px;height:10px;margin-right:5px}
"""
FIT_COLUMNS = {
    "passes": ("Passes", "{}"),
    "converged": ("Converged", "{}"),
    "auc": ("AUC", "{:.4f}"),
    "log_loss": ("Log-loss", "{:.4f}"),
    "r2": ("R²", "{:.4f}"),
    "deviance": ("Deviance", "{:,.1f}"),
    "mean_prediction": ("Mean prediction", "{:.4g}"),
    "mean_label": ("Mean label", "{:.4g}"),
    "coefficient_gap": ("Coefficients off by", "{:.2%}"),
}
VISIBLE_GAP = 1e-3  # models nearer than this would be drawn on top of each other


def show(value: Any, form: str) -> str:
    if isinstance(value, bool):
        return "yes" if value else "no"
    return "–" if value is None else form.format(value)


def table(head: list[str], rows: list[tuple[Run, list[str]]]) -> str:
    """`head` and the rows' cells are markup already."""
    axis = escape(list(rows[0][0].cell.place)[-1])
    lines = [f"<table><thead><tr><th>{'</th><th>'.join([axis, *head])}</th></tr></thead><tbody>"]
    for run, cells in rows:
        lines.append(f"<tr><th>{escape(run.cell.name)}</th><td>{'</td><td>'.join(cells)}</td></tr>")
    return "\n".join([*lines, "</tbody></table>"])


def gain(runs: list[Run], index: int, key: str) -> str:
    """Against the first cell, and in brackets against the one before."""
    text = show(speedup(runs[index], runs[0], key), "{:,.1f}×")
    if ends := spread(runs[index], runs[0], key):
        text += " [{:,.1f} to {:,.1f}]".format(*ends)
    if index > 1:
        text += show(speedup(runs[index], runs[index - 1], key), " ({:,.1f}×)")
    return text


def time_table(runs: list[Run]) -> str:
    phases = list(dict.fromkeys(name for run in runs for name in run.phases))
    longest = max(max(run.summary["seconds"]["total"], sum(run.phases.values())) for run in runs)
    rows = []
    for i, run in enumerate(runs):
        cells = [plots.stacked_bar([(name, run.phases.get(name, 0)) for name in phases], longest)]
        for key in ("total", "pass"):
            cells += [show(run.summary["seconds"][key], "{:.3g} s"), gain(runs, i, key)]
        rows.append((run, cells))
    by_phase = [(run, [show(run.phases.get(name), "{:.3f}") for name in phases]) for run in runs]
    return table(["", "Whole job", "Speed-up", "Median pass", "Speed-up"], rows) + table(
        [plots.swatch(i, f"{name}, s") for i, name in enumerate(phases)], by_phase
    )


def fit_table(runs: list[Run]) -> str:
    found = [figures(run, runs) for run in runs]
    keys = [key for key in FIT_COLUMNS if any(one.get(key) is not None for one in found)]
    rows = [[show(one.get(key), FIT_COLUMNS[key][1]) for key in keys] for one in found]
    return table([FIT_COLUMNS[key][0] for key in keys], list(zip(runs, rows, strict=True)))


def model_plots(runs: list[Run]) -> str:
    first = runs[0]
    gaps = [coefficient_gap(run, first) for run in runs]
    if len(runs) > 1 and all(gap is not None and gap < VISIBLE_GAP for gap in gaps):
        return ""
    loss, calibration, coefficients = [], [], []
    for run, gap in zip(runs, gaps, strict=True):
        name, bins = run.cell.name, run.metrics.get("bins", [])
        loss.append((name, [(i + 1.0, value) for i, value in enumerate(run.summary["loss"])]))
        calibration.append((name, [(one["predicted"], one["observed"]) for one in bins]))
        shared = first.coefficients if gap is not None and run is not first else {}
        coefficients.append((name, [(w, run.coefficients[key]) for key, w in shared.items()]))
    drawn = [
        plots.plot(("Calibration", "Mean prediction", "Mean label"), calibration, diagonal=True),
        plots.plot(
            ("Standardised coefficients", first.cell.name, "The others"),
            coefficients,
            diagonal=True,
            joined=False,
        ),
        plots.plot(("Each cell’s own objective", "Pass", "Loss + penalty"), loss, diagonal=False),
    ]
    return f"<div class='plots'>{''.join(drawn)}</div>"


def section(title: str, runs: list[Run]) -> str:
    done = [run for run in runs if not run.error]
    parts = [f"<h2>{escape(title or 'Results')}</h2>"]
    parts += [
        f"<p class='failed'><b>{escape(run.cell.name)}</b> failed: {escape(run.error)}</p>"
        for run in runs
        if run.error
    ]
    if done:
        parts += [fit_table(done), model_plots(done), time_table(done)]
    return "<section>" + "\n".join(parts) + "</section>"


def render(experiment: Experiment, runs: list[Run]) -> str:
    done = [run for run in runs if not run.error]
    machines = dict.fromkeys(
        f"{run.summary['back_end']} on {run.summary['hardware'] or 'the CPU'}" for run in done
    )
    return "\n".join(
        [
            "<!DOCTYPE html>\n<html lang='en'><head><meta charset='utf-8'>",
            "<meta name='viewport' content='width=device-width, initial-scale=1'>",
            f"<title>{escape(experiment.title)}</title><style>{STYLE}</style></head><body>",
            f"<h1>{escape(experiment.title)}</h1><p>{escape(experiment.about)}</p>",
            f"<p class='muted'>{len(done)} of {len(experiment.cells)} cells ran. Each is compared "
            "with the first in its table, and in brackets with the one above it. "
            "Times are medians of repeated runs, and square brackets hold the least and the "
            "most speed-up between any two.</p>",
            *(section(title, group) for title, group in groups(runs).items()),
            f"<p class='muted'>Back ends: {escape('; '.join(machines) or 'none')}.</p>",
            "</body></html>\n",
        ]
    )
