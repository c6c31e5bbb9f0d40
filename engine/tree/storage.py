"""Trees and ensembles as versioned JSON."""

import json
from collections.abc import Mapping
from dataclasses import replace
from datetime import date
from pathlib import Path
from typing import Any

import numpy as np

from engine.dataset import Schema
from engine.dataset.documents import from_plain, reading, to_plain
from engine.dataset.files import published
from engine.errors import InputError
from engine.jit import Array
from engine.settings import TreeSettings
from engine.tree.ensemble import Ensemble, EnsembleMember
from engine.tree.model import (
    ROOT,
    BareNode,
    FittedSettings,
    LevelSplit,
    Node,
    Split,
    ThresholdSplit,
    Tree,
    Validation,
)
from engine.tree.profile_terms import ProfileTerms
from engine.tree.routing import RoutableNode

TREE_FORMAT, ENSEMBLE_FORMAT = "loadtree-tree", "loadtree-ensemble"
VERSION = 2


def save_tree(tree: Tree, path: str | Path) -> None:
    _write_json(tree_to_dict(tree), path)


def load_tree(path: str | Path) -> Tree:
    return tree_from_dict(_read_json(path), str(path))


def tree_to_dict(tree: Tree) -> dict[str, Any]:
    """The unpruned tree, and the size that is in use. It holds no meter's id."""
    return _header(TREE_FORMAT, tree) | {
        "leaves": len(tree.leaves),
        "order": list(tree.unpruned.order),
        "nodes": [to_plain(node) for node in tree.unpruned.walk()],
        "validation": to_plain(tree.validation),
        "dates": to_plain(tree.dates),
        "within_meters": to_plain(tree.within_meters),
        "profile_terms": to_plain(tree.profile_terms),
    }


def tree_from_dict(document: Any, source: str = "The file") -> Tree:
    with reading(document, TREE_FORMAT, VERSION, source):
        tree = Tree(
            schema=from_plain(Schema, document["schema"]),
            settings=from_plain(FittedSettings, document["settings"]),
            nodes={node["id"]: from_plain(Node, node) for node in document["nodes"]},
            order=tuple(document["order"]),
            validation=document["validation"] and from_plain(Validation, document["validation"]),
            typical_kw=document["typical_kw"],
            dates=tuple(map(date.fromisoformat, document.get("dates", ()))),
            within_meters=np.array(document.get("within_meters", ()), float),
            profile_terms=(terms := document.get("profile_terms"))
            and from_plain(ProfileTerms, terms),
        )
        _check_structure(tree, tree.nodes, tree.order)
        if any(node.mean_kw.shape != (tree.schema.points,) for node in tree.nodes.values()):
            raise ValueError("a curve has the wrong number of points")
        if tree.within_meters.shape not in ((0,), (tree.schema.points,)):
            raise ValueError("the variation within meters has the wrong number of points")
        _check_profiles(tree)
        return tree.resized(document["leaves"])


def save_ensemble(ensemble: Ensemble, path: str | Path) -> None:
    def nodes(member: EnsembleMember) -> list[dict[str, Any]]:
        names = ("mean", "split", "children", "gain")
        return [
            {"id": node_id} | {name: to_plain(getattr(node, name)) for name in names}
            for node_id, node in member.nodes.items()
        ]

    members = [{"say": member.weight, "nodes": nodes(member)} for member in ensemble.members]
    body = {"kind": ensemble.kind, "baseline": to_plain(ensemble.baseline), "members": members}
    _write_json(_header(ENSEMBLE_FORMAT, ensemble) | body, path)


def load_ensemble(path: str | Path) -> Ensemble:
    def member(plain: dict[str, Any]) -> EnsembleMember:
        ids = [node.pop("id") for node in plain["nodes"]]
        nodes = (from_plain(BareNode, node) for node in plain["nodes"])
        return EnsembleMember(dict(zip(ids, nodes, strict=True)), plain["say"])

    document = _read_json(path)
    with reading(document, ENSEMBLE_FORMAT, VERSION, str(path)):
        ensemble = Ensemble(
            document["kind"],
            from_plain(Schema, document["schema"]),
            from_plain(FittedSettings, document["settings"]),
            tuple(map(member, document["members"])),
            np.array(document["baseline"], float),
            document["typical_kw"],
        )
        for nodes in (each.nodes for each in ensemble.members):
            forks = tuple(node_id for node_id in sorted(nodes) if nodes[node_id].children)
            _check_structure(ensemble, nodes, forks)
        return ensemble


def settings_to_dict(settings: TreeSettings) -> dict[str, Any]:
    """What was asked, with the filter's meter ids, for a job or a row of the database."""
    plain: dict[str, Any] = to_plain(settings.asked())
    return plain


def settings_from_dict(plain: dict[str, Any]) -> TreeSettings:
    """What was asked. Stored settings may also hold what a fit added, which is dropped."""
    known = TreeSettings.__dataclass_fields__
    return from_plain(TreeSettings, {key: plain[key] for key in plain if key in known}).asked()


def split_from_dict(plain: dict[str, Any]) -> Split:
    return from_plain(LevelSplit, plain) if "groups" in plain else ThresholdSplit(**plain)


def curve_to_list(curve: Array) -> list[float | None]:
    """With None for NaN, which JSON lacks."""
    return [None if value != value else value for value in curve.tolist()]


def _header(kind: str, model: Tree | Ensemble) -> dict[str, Any]:
    rows = model.settings.rows
    if rows.meters or rows.excluded_meters:
        rows = replace(rows, meters=(), excluded_meters=(), meters_withheld=True)
    return {
        "format": kind,
        "version": VERSION,
        "schema": to_plain(model.schema),
        "settings": to_plain(replace(model.settings, rows=rows)),
        "typical_kw": model.typical_kw,
    }


def _write_json(document: dict[str, Any], path: str | Path) -> None:
    try:
        with published(Path(path)) as aside:
            aside.write_text(json.dumps(document, allow_nan=False), encoding="utf-8")
    except OSError as error:
        raise InputError(f"Cannot write {path}: {error.strerror}.") from error


def _read_json(path: str | Path) -> Any:
    try:
        return json.loads(Path(path).read_bytes())
    except (OSError, ValueError, RecursionError) as error:
        raise InputError(f"{path} is not a readable tree file: {error}") from error


def _check_structure(
    model: Tree | Ensemble, nodes: Mapping[int, RoutableNode], order: tuple[int, ...]
) -> None:
    """Kernels trust a tree, so refuse one that would send them in circles or out of bounds."""
    leaves, seen = {ROOT}, [ROOT]
    for node_id in order:
        if node_id not in leaves or not _split_fits(nodes[node_id], model.schema):
            raise ValueError(f"the split of node {node_id} is out of order, or does not fit")
        leaves.remove(node_id)
        leaves.update(nodes[node_id].children)
        seen += nodes[node_id].children
    has_more = any(nodes[leaf].children or nodes[leaf].split for leaf in leaves)
    if has_more or sorted(seen) != sorted(nodes) or min(seen) < ROOT:
        raise ValueError("the nodes do not form one tree")
    if model.settings.predicts_classes != bool(model.settings.classes):
        raise ValueError("a target and its classes must come together")
    if any(node.mean.shape != (model.settings.width(model.schema),) for node in nodes.values()):
        raise ValueError("a mean has the wrong number of values")


def _check_profiles(tree: Tree) -> None:
    shape = len(tree.profile_terms.names if tree.profile_terms else ()), tree.schema.points
    for profile in filter(None, (node.profile for node in tree.nodes.values())):
        if profile.coefficients.shape != shape or profile.usual.shape != shape[:1]:
            raise ValueError("a profile has the wrong number of coefficients")
    if terms := tree.profile_terms:
        # This fails if a term is named that its description cannot give.
        terms.matrix(terms.normal_year())


def _split_fits(node: RoutableNode, schema: Schema) -> bool:
    if (split := node.split) is None:
        return False
    children, is_number = (
        range(len(node.children)),
        schema.by_name[split.attribute].kind == "numeric",
    )
    if isinstance(split, LevelSplit):
        fits = (
            not is_number and len(split.groups) == len(children) and split.default_child in children
        )
    else:
        fits = is_number and len(children) == 2 and isinstance(split.threshold, int | float | None)
    return fits and split.missing_child in children
