"""A tree as a notebook shows it: plain HTML and SVG, which no notebook strips or blocks."""

from html import escape

import numpy as np

from engine.jit import Array
from engine.tree import Tree
from engine.tree.rules import branch_label, headline

WIDTH, HEIGHT = 160, 36


def tree_html(tree: Tree) -> str:
    means = np.array([leaf.mean for leaf in tree.leaves])
    low, high = min(0.0, np.nanmin(means)), np.nanmax(means)
    rows, classes = [], tree.settings.classes
    for node in tree.walk():
        indent = 1.5 * len(tree.path(node.id))
        curve = "" if node.children else _sparkline((node.mean - low) / (high - low or 1))
        if classes:
            shares = zip(classes, node.mean, strict=True)
            curve = escape(", ".join(f"{name} {share:.0%}" for name, share in shares if share))
        rows.append(
            f'<tr><td style="text-align:left;padding-left:{indent}em">'
            f"{escape(branch_label(tree, node.id))}</td><td>{node.curves:,}</td>"
            f"<td>{node.meters:,}</td><td>{tree.numbers.get(node.id, '')}</td>"
            f"<td>{'' if node.children else node.id}</td><td>{curve}</td></tr>"
        )
    unit = "kW" if tree.settings.scale == "none" else "× the mean load"
    shown = "Classes" if classes else f"Mean curve, {low:.3g} to {high:.3g} {unit}"
    titles = ("", "Rows", "Meters", "Segment", "Id", shown)
    header = "".join(f"<th>{title}</th>" for title in titles)
    return f"<p>{headline(tree)}</p><table><tr>{header}</tr>{''.join(rows)}</table>"


def _sparkline(heights: Array) -> str:
    xs, ys = np.linspace(0, WIDTH, len(heights)), 1 + (HEIGHT - 2) * (1 - heights)
    points = " ".join(f"{x:.1f},{y:.1f}" for x, y in zip(xs, ys, strict=True) if y == y)
    return (
        f'<svg width="{WIDTH}" height="{HEIGHT}">'
        f'<polyline points="{points}" fill="none" stroke="#0072b2" stroke-width="2"/></svg>'
    )
