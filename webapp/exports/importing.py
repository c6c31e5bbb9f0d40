"""Bring a tree's JSON file back, onto its own dataset or another."""

import json
from dataclasses import replace

from django.core.files.uploadedfile import UploadedFile

from engine.analysis.editing import Editor
from engine.analysis.own_dataset import is_own_dataset
from engine.analysis.segmented import split_on
from engine.dataset import Dataset
from engine.errors import InputError
from engine.growth import check_settings, fit_tree
from engine.growth.checks import offered_habits
from engine.growth.compute import Runner
from engine.growth.habits.columns import check_habits, habits_of
from engine.progress import Progress, part
from engine.tree import RowFilter, Tree, TreeSettings
from engine.tree.edits import annotate
from engine.tree.model import ROOT
from engine.tree.storage import tree_from_dict, tree_to_dict
from webapp.accounts.models import User
from webapp.datasets.models import StoredDataset
from webapp.jobs.compute import compute_for
from webapp.jobs.models import Job
from webapp.jobs.tasks import Attempt, Publish
from webapp.site.policy import MB, with_privacy_floor
from webapp.trees.work import TreeTask

LARGEST_FILE = 50 * MB


def submit_tree_file(
    user: User, dataset: StoredDataset, file: UploadedFile[bytes], name: str = ""
) -> Job:
    if (file.size or 0) > LARGEST_FILE:
        raise InputError(f"A tree file may hold up to {LARGEST_FILE // MB} MB.")
    try:
        document = json.load(file)
    except (ValueError, RecursionError) as error:
        raise InputError(f"{file.name} is not a tree file. Export a tree as JSON.") from error
    tree = tree_from_dict(document, str(file.name))
    try:
        # What every page reads: a wrong type is to fail here, not there.
        for node in tree.unpruned.walk():
            (node.name + node.note).encode()
            float(node.meters + node.curves + node.weight + node.inertia + node.gain)
        float(tree.explained_heldout or 0)
        settings = _settings_for(tree, dataset.data)
        check_settings(dataset.data.schema, settings)
        # The job gets the tree as text, since PostgreSQL refuses JSON with a NUL in a label.
        text = json.dumps(tree_to_dict(tree), allow_nan=False)
    except InputError:
        raise
    except (AttributeError, LookupError, TypeError, ValueError) as error:
        raise InputError(f"{file.name} is a damaged tree file: {error!r}") from error
    name = (name or str(file.name).removesuffix(".json") or "Imported tree")[:200]
    task = ImportTree(dataset=dataset.pk, name=name, tree=text)
    return task.submit(user, f"Import {name}", dataset.pk)


class ImportTree(TreeTask):
    """A file's figures are kept only if they are this dataset's. Else its rules are measured."""

    kind = "import-tree"

    tree: str

    def run(self, attempt: Attempt) -> Publish:
        dataset = self.find_dataset(attempt.job.owner)
        tree, data = tree_from_dict(json.loads(self.tree)), dataset.data
        compute = compute_for(attempt, data)
        with Runner(compute) as runner:
            if not (
                tree.schema.personal == data.schema.personal and is_own_dataset(tree, data, runner)
            ):
                tree = _measured(tree, data, runner, part(attempt.progress, 0, 0.9))
        return self.keep_tree(attempt, tree, tree.settings, compute)


def _settings_for(tree: Tree, data: Dataset) -> TreeSettings:
    """As in a comparison, the filter on levels carries over, but not that on dates or meters."""
    rows = RowFilter(levels=tree.settings.rows.levels)
    needed = set(split_on(tree.walk()))
    known = {attribute.name for attribute in data.schema.attributes}
    if tree.settings.uses_habits:
        check_habits(tree, data.schema, habits_of(tree))
        known |= {habit.name for habit in offered_habits(data.schema)}
    use = tuple(name for name in tree.attributes if name in known | needed)
    return replace(tree.settings.asked(), rows=rows, use=use, ignore=(), folds=0)


def _measured(source: Tree, data: Dataset, runner: Runner, progress: Progress) -> Tree:
    """The file's splits, made again one by one. The root's note lists those that failed."""
    settings = with_privacy_floor(_settings_for(source, data), data.schema)
    root_only = replace(settings, leaves=1, depth=None)
    tree = fit_tree(
        data.schema, data.shards, root_only, runner.compute, part(progress, 0, 0.2)
    ).tree
    editor = Editor(data.schema, data.shards, tree.settings, runner)
    tree = replace(tree.resized(1), grown=None, settings=replace(tree.settings, leaves=None))
    places, lost = {ROOT: ROOT}, []
    for done, fork in enumerate(map(source.nodes.__getitem__, source.order)):
        progress("Measuring the segments", 0.2 + 0.8 * done / len(source.order))
        if fork.id in places and fork.split:
            try:
                tree = editor.split(tree, places[fork.id], fork.split)
            except InputError as error:
                lost.append(str(error))
            else:
                places |= zip(fork.children, tree.nodes[places[fork.id]].children, strict=True)
    notes = {node: source.nodes[node].note for node in places}
    if lost:
        n_lost = len(source.order) - len(tree.order)
        notes[ROOT] = f"Splits of the file that do not hold here: {n_lost}. {lost[0]}"[:500]
    for node, place in places.items():
        tree = annotate(tree, place, source.nodes[node].name, notes[node])
    return tree
