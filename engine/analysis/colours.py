"""One colour for each segment, wherever it is shown."""

from dataclasses import dataclass

from engine.tree import Tree
from engine.tree.model import ROOT


@dataclass(frozen=True)
class Colour:
    """For a light and for a dark background."""

    light: str
    dark: str

    @property
    def css(self) -> str:
        return f"light-dark({self.light}, {self.dark})"


# After the colour-blind safe palettes of Okabe and Ito, and of Paul Tol.
PALETTE = (
    Colour("#0072b2", "#3d9be0"),
    Colour("#d55e00", "#f0803c"),
    Colour("#009e73", "#2fc096"),
    Colour("#cc79a7", "#d98cb6"),
    Colour("#e69f00", "#f0c24b"),
    Colour("#56b4e9", "#9bd6f7"),
    Colour("#332288", "#9f8ff0"),
    Colour("#77772b", "#b5b55a"),
    Colour("#882255", "#e0607e"),
    Colour("#44aa99", "#9fe3d0"),
    Colour("#663300", "#c99a78"),
    Colour("#777f8c", "#c4cad4"),
)


def class_colour(position: int) -> Colour:
    return PALETTE[position % len(PALETTE)]


def segment_colours(tree: Tree) -> dict[int, Colour]:
    """By id, for every node in all of the tree's nested sizes.

    The largest child keeps its parent's colour. The others' colours follow from their ids, which
    neither resizing nor an edit elsewhere changes. Large trees repeat colours, but not in siblings.
    """
    tree = tree.grown or tree
    places = {ROOT: 0}
    multiway = [node.children for node in tree.walk() if len(node.children) > 2]
    for fork in tree.walk():
        if not fork.children:
            continue
        heir = max(fork.children, key=lambda child: tree.nodes[child].curves)
        # The nth split in two makes the nodes 2n - 1 and 2n, and brings in the nth colour.
        # Each further child of an earlier fork took one id, but a whole colour.
        first = min(fork.children)
        place = (first + 1 + sum(len(ids) - 2 for ids in multiway if min(ids) < first)) // 2
        for child in fork.children:
            if child != heir:
                place += place % len(PALETTE) == places[fork.id]
            places[child] = places[fork.id] if child == heir else place % len(PALETTE)
            place += child != heir
    return {node: PALETTE[place] for node, place in places.items()}
