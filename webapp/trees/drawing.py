"""A tree as the plain data that its page draws."""

from dataclasses import asdict
from math import floor, log10
from typing import Any

import numpy as np

from engine.analysis.classification import class_base, classed_rows, split_explains
from engine.analysis.profiles import CurveBand
from engine.jit import Array
from engine.reports.analyses.segments import SegmentCurves
from engine.reports.analyses.splits import OfferedSplit
from engine.reports.analyses.study import Study
from engine.reports.colours import class_colour
from engine.reports.figures import SKETCH_POINTS, run_means, sketch_stride
from engine.tree import Node, Tree
from engine.tree.conditions import conditions
from engine.tree.edits import condition_at
from engine.tree.model import ROOT
from engine.tree.names import condition_parts
from engine.tree.rules import rule
from engine.tree.storage import curve_to_list
from engine.tree.uncertain_routing import is_fractional

SHAPE_UNITS = {"meter": "Load ÷ the meter’s mean", "day": "Load ÷ the curve’s own mean"}
DIGITS = 5


def drawing(study: Study, revision: int, target: str) -> dict[str, Any]:
    """It holds all of the nested sizes, so that the slider needs no request."""
    tree, schema = study.tree.unpruned, study.tree.schema
    settings, row_noun = tree.settings, "curve" if schema.points else "row"
    return {
        "rev": revision,
        "size": len(study.tree.leaves),
        "order": tree.order,
        "slots": schema.slot_labels(),
        "curveNoun": schema.period if schema.step_minutes else row_noun,
        "rowNoun": row_noun,
        "target": target,
        "classes": [
            {"name": name, "colour": asdict(class_colour(position))}
            for position, name in enumerate(settings.classes)
        ],
        "impurity": "Gini impurity" if settings.criterion == "gini" else "entropy",
        "byRatio": settings.predicts_classes and settings.criterion == "gain_ratio",
        "isFractional": is_fractional(tree.attributes),
        "hasMeters": schema.has_meters and (schema.points or tree.root.meters < tree.root.curves),
        "byCustomer": tree.settings.by_customer,
        "shapeUnit": SHAPE_UNITS.get(tree.settings.scale or "none"),
        "intervalBy": study.result(SegmentCurves()).interval_by,
        "nodes": [_node(study, tree, node) for node in tree.walk()],
    }


def full_curves(study: Study, node_id: int) -> dict[int, dict[str, Any]]:
    """What the panel shows of a node and its children, where the page has only sketches."""
    tree = study.tree.unpruned
    shown = (node_id, *tree.nodes[node_id].children) if tree.schema.points else ()
    return {node: _curves(study, node) for node in shown}


def ways_to_split(tree: Tree, node_id: int, others: list[OfferedSplit]) -> dict[str, Any]:
    """The ranked splits, and what a split by hand may choose from."""
    current = tree.nodes[node_id].split
    known = [condition_at(tree, node_id, name) for name in tree.attributes]
    return {
        "current": current and asdict(current),
        "others": [
            {
                "split": asdict(other.split),
                "isCurrent": other.split == current,
                "explains": other.explains,
                "merit": other.merit,
                "labels": other.labels,
                "shares": other.shares,
                "means": list(map(_short if tree.predicts_classes else _sketch, other.means)),
            }
            for other in others
        ],
        "attributes": [
            {
                "name": condition.attribute.name,
                "numeric": condition.attribute.kind == "numeric",
                "levels": condition.levels,
                "hasMissing": condition.missing and condition.attribute.has_missing,
            }
            for condition in known
        ],
    }


def _node(study: Study, tree: Tree, node: Node) -> dict[str, Any]:
    branch = None
    if node.id != ROOT and (split := tree.nodes[tree.parents[node.id]].split):
        branch = condition_parts(conditions(tree, node.id)[split.attribute])
    colour, more = study.style.colours[node.id], {}
    is_long, is_at_top = tree.schema.points > SKETCH_POINTS, tree.parents.get(node.id, ROOT) == ROOT
    if tree.schema.points and (is_at_top or not is_long):
        more = _curves(study, node.id)
    if is_long:
        more["sketch"] = {
            unit: {name: _sketch(getattr(band, name)) for name in ("mean", "p10", "p90")}
            for unit, band in _bands(study, node.id).items()
        }
    if tree.predicts_classes:
        colour, more["mix"] = class_colour(int(node.mean.argmax())), _short(node.mean)
        more |= {"classed": classed_rows(tree, node), "classBase": class_base(tree, node)}
    return {
        "id": node.id,
        "parent": tree.parents.get(node.id),
        "children": node.children,
        "name": study.style.bare_names[node.id],
        "ownName": node.name,
        "note": node.note,
        "colour": asdict(colour),
        "branch": branch,
        "rule": rule(tree, node.id),
        "curves": node.curves,
        "meters": node.meters,
        "energy": node.energy_kwh,
        "splitBy": node.split and node.split.attribute,
        "explains": split_explains(tree, node),
        **more,
    }


def _bands(study: Study, node_id: int) -> dict[str, CurveBand]:
    profile = study.result(SegmentCurves()).nodes[node_id]
    return {"kw": profile.kw} | (
        {} if study.tree.settings.scale == "none" else {"shape": profile.shape}
    )


def _curves(study: Study, node_id: int) -> dict[str, Any]:
    profile = study.result(SegmentCurves()).nodes[node_id]
    curves: dict[str, Any] = {"hours": profile.split_explains.round(3).tolist()}
    for unit, band in _bands(study, node_id).items():
        curves[unit] = {name: _short(curve) for name, curve in vars(band).items()}
        curves[unit]["seasons"] = [
            {"season": part.season, "dayType": part.day_type, "mean": _short(getattr(part, unit))}
            for part in profile.seasons
        ]
    return curves


def _sketch(curve: Array) -> list[float | None]:
    return _short(run_means(curve, sketch_stride(len(curve))))


def _short(curve: Array) -> list[float | None]:
    largest = np.fmax.reduce(np.abs(curve))
    return curve_to_list(curve.round(DIGITS - floor(log10(largest))) if largest > 0 else curve)
