"""Plots in inline SVG."""

import math
from html import escape

COLOURS = ("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#555", "#aaa")
LEFT, RIGHT, TOP, BOTTOM = 56, 318, 8, 192

Points = list[tuple[float, float]]


def colour(index: int) -> str:
    return COLOURS[index % len(COLOURS)]


def swatch(index: int, name: str) -> str:
    return f"<span class='key'><i style='background:{colour(index)}'></i>{escape(name)}</span>"


def stacked_bar(parts: list[tuple[str, float]], longest: float) -> str:
    shapes, start = [], 0.0
    for i, (name, seconds) in enumerate(parts):
        width = 100 * seconds / longest
        shapes.append(
            f"<rect x='{start:.2f}%' width='{width:.2f}%' height='16' fill='{colour(i)}'>"
            f"<title>{escape(name)}: {seconds:.3g} s</title></rect>"
        )
        start += width
    return f"<svg class='bar'>{''.join(shapes)}</svg>"


def ticks(values: list[float], least_step: float = 0) -> list[float]:
    """Round numbers that cover the values."""
    low, high = min(values), max(values)
    rough = max(high - low, abs(high) * 5e-3, 1e-12) / 5
    power = 10.0 ** math.floor(math.log10(rough))
    step = max(next(m * power for m in (1, 2, 5, 10) if m * power >= 0.99 * rough), least_step)
    first = math.floor(low / step)
    return [i * step for i in range(first, max(math.ceil(high / step), first + 1) + 1)]


def plot(
    titles: tuple[str, str, str],
    series: list[tuple[str, Points]],
    *,
    diagonal: bool,
    joined: bool = True,
) -> str:
    """`titles` are the plot's and its axes'. With `diagonal`, both axes have one range and the line
    y = x is ruled; otherwise x is a count."""
    series = [(name, [p for p in points if None not in p]) for name, points in series]
    xs = [x for _, points in series for x, _ in points]
    ys = [y for _, points in series for _, y in points]
    if not xs:
        return ""
    across, up = (ticks(xs + ys),) * 2 if diagonal else (ticks(xs, 1), ticks(ys))

    def x_at(x: float) -> str:
        return f"{LEFT + (x - across[0]) / (across[-1] - across[0]) * (RIGHT - LEFT):.1f}"

    def y_at(y: float) -> str:
        return f"{BOTTOM - (y - up[0]) / (up[-1] - up[0]) * (BOTTOM - TOP):.1f}"

    title, x_title, y_title = map(escape, titles)
    shapes = [
        f"<text x='{(LEFT + RIGHT) / 2}' y='{BOTTOM + 32}'>{x_title}</text>",
        f"<text transform='rotate(-90)' x='{-(TOP + BOTTOM) / 2}' y='10'>{y_title}</text>",
    ]
    for x in across:
        shapes.append(f"<path stroke='#e6ebf0' d='M{x_at(x)} {TOP}V{BOTTOM}'/>")
        shapes.append(f"<text x='{x_at(x)}' y='{BOTTOM + 15}'>{x:g}</text>")
    for y in up:
        shapes.append(f"<path stroke='#e6ebf0' d='M{LEFT} {y_at(y)}H{RIGHT}'/>")
        shapes.append(f"<text class='y' x='{LEFT - 5}' y='{y_at(y)}' dy='4'>{y:g}</text>")
    if diagonal:
        shapes.append(f"<path stroke='#9aa5b1' d='M{LEFT} {BOTTOM}L{RIGHT} {TOP}'/>")
    for i, (_, points) in enumerate(series):
        if joined:
            path = " ".join(f"{x_at(x)},{y_at(y)}" for x, y in points)
            shapes.append(f"<polyline stroke='{colour(i)}' points='{path}'/>")
        if not joined or len(points) <= 20:
            shapes += [
                f"<circle cx='{x_at(x)}' cy='{y_at(y)}' r='2.6' fill='{colour(i)}'/>"
                for x, y in points
            ]
    key = "".join(swatch(i, name) for i, (name, points) in enumerate(series) if points)
    return (
        f"<figure><b>{title}</b><svg viewBox='0 0 330 230' role='img' aria-label='{title}'>"
        f"{''.join(shapes)}</svg><figcaption>{key}</figcaption></figure>"
    )
