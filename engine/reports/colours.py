"""One colour for each segment, wherever it is shown."""

from dataclasses import dataclass
from itertools import count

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


# After the colour-blind safe palettes of Okabe and Ito, and of Paul Tol. The later ones were picked
# for their distance from the rest, with and without red-green colour blindness.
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
    Colour("#ad3498", "#ab4998"),
    Colour("#663300", "#c99a78"),
    Colour("#777f8c", "#c4cad4"),
    Colour("#71d172", "#7edf7f"),
    Colour("#18671e", "#3d873f"),
    Colour("#ada773", "#e0daa4"),
    Colour("#5e3fc0", "#7260cb"),
    Colour("#a42e07", "#cd5535"),
    Colour("#ab9bcb", "#b8a8d8"),
    Colour("#89555b", "#996369"),
    Colour("#025146", "#4d8e82"),
    Colour("#297cef", "#3d7ede"),
    Colour("#4b4771", "#8a86b5"),
    Colour("#0a95cb", "#4cbef7"),
    Colour("#44aa99", "#9fe3d0"),
)


def class_colour(position: int) -> Colour:
    return PALETTE[position % len(PALETTE)]


def segment_colours(tree: Tree) -> dict[int, Colour]:
    """By id, for every node in all of the tree's nested sizes.

    The largest child keeps its parent's colour. The others' colours follow from their ids, which
    neither resizing nor an edit elsewhere changes. Large trees repeat colours, but at no size in
    segments that are next to each other.
    """
    tree = tree.unpruned
    colours, leaves = {ROOT: PALETTE[0]}, [ROOT]
    multiway = [node.children for node in tree.walk() if len(node.children) > 2]
    for fork in map(tree.nodes.__getitem__, tree.order):
        heir = max(fork.children, key=lambda child: tree.nodes[child].curves)
        colours[heir] = colours[fork.id]
        at = leaves.index(fork.id)
        taken = {colours[near] for near in leaves[max(0, at - 1) : at + 2]}
        leaves[at : at + 1] = fork.children
        # Colours follow from ids, so that they stay the same at every size. The nth split in two
        # makes the nodes 2n - 1 and 2n and gets the nth colour; wider forks before it used more.
        first = min(fork.children)
        start = (first + 1 + sum(len(ids) - 2 for ids in multiway if min(ids) < first)) // 2
        free = (colour for colour in map(class_colour, count(start)) if colour not in taken)
        colours |= {child: next(free) for child in fork.children if child != heir}
    return colours
