"""A block of the engine's documents, with the template that shows it on a page."""

from dataclasses import dataclass

from engine.reports.document import Block


@dataclass(frozen=True)
class ShownBlock:
    block: Block
    # The name of the analysis whose chart it is, if the user may save it.
    saved_as: str = ""

    @property
    def template(self) -> str:
        return f"insights/blocks/{type(self.block).__name__.lower()}.html"
