"""What the pages share: the tree as it is shown, and results that are worked out only once."""

import hashlib
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, TypeVar
from urllib.parse import urlencode
from uuid import UUID

from django.http import HttpResponseBase
from django.shortcuts import render
from django.urls import reverse

from engine.analysis.segmented import TreeData
from engine.dataset import Dataset
from engine.errors import InputError
from engine.growth.compute import Runner
from engine.reports.figures import DARK, Look
from engine.tree.rules import rule
from engine.tree.uncertain_routing import is_fractional
from webapp.accounts.models import SignedInRequest
from webapp.datasets.access import may_see_customer_data
from webapp.insights.pictures import send_picture, view_to_save
from webapp.jobs.tasks import current_attempt
from webapp.trees.passes import runner_for
from webapp.trees.readers import view_tree
from webapp.trees.viewing import TreeView, cached_json

Result = TypeVar("Result")


def cache_file(view: TreeView, topic: str, *arguments: object) -> Path:
    """`arguments` are all that the result depends on besides the tree and its size."""
    digest = hashlib.sha256(repr((view.policy, arguments)).encode()).hexdigest()[:24]
    return view.cache / f"{topic}-{view.size}-{digest}.json"


@dataclass(frozen=True, eq=False)
class Page:
    request: SignedInRequest
    view: TreeView

    @classmethod
    def open(cls, request: SignedInRequest, pk: UUID) -> "Page":
        view = view_tree(request, pk)
        return cls(request, view_to_save(request, view) if "save" in request.GET else view)

    @property
    def has_curves(self) -> bool:
        return bool(self.view.tree.schema.points)

    @cached_property
    def look(self) -> Look:
        return Look(self.view.tree, self.request.GET.get("unit") == "kw")

    @cached_property
    def lists_meters(self) -> bool:
        has_meters = self.has_curves and self.view.data.schema.has_meters
        return has_meters and may_see_customer_data(self.request.user, self.view.dataset)

    def cached(
        self,
        topic: str,
        find: Callable[[TreeData, Runner], Result],
        *arguments: object,
        others: Sequence[Dataset] = (),
    ) -> Result:
        """`others` are the datasets that it reads besides the tree's."""

        def compute() -> Result:
            with runner_for(self.view.data, *others) as runner:
                return find(self.view.tree_data, runner)

        result: Result = cached_json(cache_file(self.view, topic, *arguments), compute)
        return result

    def url(self, name: str, *arguments: object, **query: object) -> str:
        path = reverse(name, args=[self.view.stored.pk, *arguments])
        return f"{path}?{self.view.query}" + (f"&{urlencode(query)}" if query else "")

    def segment(self, node_id: int, **more: Any) -> dict[str, Any]:
        """What `insights/segment_name.html` and the cards show of a node."""
        tree = self.view.tree
        return {
            "node": tree.nodes[node_id],
            "name": self.look.names[node_id],
            "colour": self.look.colours[node_id].css,
            "rule": rule(tree, node_id),
            "share": tree.nodes[node_id].curves / tree.root.curves,
            "url": self.url("insights:meters", node_id) if self.lists_meters else "",
            **more,
        }

    def segments(self) -> list[dict[str, Any]]:
        return [self.segment(leaf.id) for leaf in self.view.tree.leaves]

    def render(
        self, template: str, tab: str, status: int = 200, **context: Any
    ) -> HttpResponseBase:
        if current_attempt.get():
            # Nobody reads what a job renders, and a refusal is not kept for the page to find.
            if refusal := context.get("refusal"):
                raise InputError(refusal)
        elif "save" in self.request.GET:
            return send_picture(self.request, self.view, context)
        shared = {"view": self.view, "look": self.look, "current_tab": tab, "dark": DARK}
        shared |= {
            "noun": "curve" if self.has_curves else "row",
            "is_fractional": is_fractional(self.view.tree.attributes),
        }
        return render(self.request, f"insights/{template}.html", shared | context, status=status)
