"""The job that makes a draft copy, under the rules and beside the dataset's earlier copies."""

from collections.abc import Sequence
from dataclasses import replace
from zipfile import BadZipFile

from engine.analysis.privacy.census import Census
from engine.analysis.privacy.overlap import Fingerprint, Overlap, take_fingerprint
from engine.analysis.privacy.policy import Privacy
from engine.errors import InputError
from engine.reports.analyses.study import ProtectedStudy, Study
from engine.tree import Node
from engine.tree.model import ROOT
from webapp.core.ownership import Role
from webapp.jobs.tasks import Attempt, Publish
from webapp.publishing.content import write_content
from webapp.publishing.models import CONTENT_FOLDER, FINGERPRINT_FILE, PublishedCopy
from webapp.site.policy import site_privacy
from webapp.trees.studies import LiveStudy
from webapp.trees.tree_view import TreeViewTask

# Comparing with earlier copies takes time that grows with the cube of this.
MOST_SEGMENTS = 256


class DraftCopy(TreeViewTask):
    kind = "draft-copy"

    def run(self, attempt: Attempt) -> Publish:
        author = attempt.job.owner
        view = self.view(author, Role.OWNER)
        dataset, privacy = view.dataset, site_privacy(view.dataset.personal)
        earlier = list(PublishedCopy.ever_published(dataset.series))
        with LiveStudy.of(view, author).working(attempt) as live:
            # Readers get this one size, without the larger ones.
            study = replace(live, tree=replace(view.tree, grown=None))
            protected, fingerprint = _protect(study, privacy, earlier if dataset.personal else [])
            fingerprint.save(attempt.output / FINGERPRINT_FILE)
            write_content(protected, live, attempt.output / CONTENT_FOLDER)
        protection, forks = protected.protection, view.tree.nodes
        return lambda: PublishedCopy.objects.create(
            owner=dataset.owner,
            author=author,
            name=view.stored.name,
            location=attempt.job.output_location,
            tree=self.view(author, Role.OWNER).stored,
            series=dataset.series,
            dataset_name=dataset.name_and_version,
            n_segments=len(protected.tree.leaves),
            personal=dataset.personal,
            floor=(protection.policy or privacy).floor,
            max_share=privacy.cap,
            n_compared=len(earlier),
            notes=protection.notes(),
            folded=[
                f"The split of “{live.style.names[fork]}” by {split.attribute} {cause}."
                for fork, cause in protection.causes.items()
                if (split := forks[fork].split)
            ],
            source={
                "dataset": dataset.description,
                "tree": view.stored.describe(view.number, view.size),
            },
        )


def _protect(
    study: Study, privacy: Privacy, earlier: Sequence[PublishedCopy]
) -> tuple[ProtectedStudy, Fingerprint]:
    policy = privacy.for_tree(study.tree)
    too_few = f"fewer than {policy.floor} meters, or mostly one"
    fingerprint = take_fingerprint(Census.of(study.data, study.runner))
    overlap = Overlap(fingerprint, list(map(_fingerprint_of, earlier)), policy)
    if (position := overlap.conflict([ROOT])) is not None:
        copy = earlier[position]
        raise InputError(
            f"This tree’s rows differ from a group in “{copy.name}” (published on "
            f"{copy.published:%Y-%m-%d} from {copy.dataset_name}) by {too_few}. "
            "Anyone with both copies could subtract them and get those meters’ load. Publish a "
            "tree on the same rows as that one, or on rows that differ by more meters."
        )

    def beside_earlier(fork: Node) -> str:
        reveals = f"would reveal {too_few}, when compared with an earlier copy"
        return "" if overlap.conflict(fork.children) is None else reveals

    protected = study.protected(privacy, further=beside_earlier)
    if cause := protected.protection.root_objection:
        raise InputError(f"This tree cannot be published: even as a whole it has {cause}.")
    return protected, fingerprint.only(list(protected.tree.nodes))


def _fingerprint_of(copy: PublishedCopy) -> Fingerprint:
    try:
        return Fingerprint.load(copy.folder / FINGERPRINT_FILE)
    except (OSError, ValueError, EOFError, BadZipFile) as error:
        raise InputError(
            f"The record of who is in the earlier copy “{copy.name}” cannot be read, so nothing "
            "can be checked against it. Ask your administrator to restore it from a backup."
        ) from error
