"""An analysis's blocks as text in a terminal. Charts are left out."""

from collections.abc import Iterable

from rich import box
from rich.console import Console
from rich.table import Table as TerminalTable

from engine.reports.document import Block, Facts, Table, Text, printed

# Where the output is not a terminal, rows stay whole for the programs that read them.
UNWRAPPED = 10_000


def print_blocks(blocks: Iterable[Block]) -> None:
    width = None if Console().is_terminal else UNWRAPPED
    console = Console(width=width, markup=False, highlight=False, emoji=False)
    for block in printed(blocks):
        if isinstance(block, Text) and block.text:
            console.print(block.text)
        elif isinstance(block, Facts):
            console.print(
                *(f"{name}: {cell.with_note}" for name, cell in block.cells.items()), sep="\n"
            )
        elif isinstance(block, Table):
            table = TerminalTable(box=box.SIMPLE_HEAD)
            for column in block.columns:
                side = "left" if column.kind == "text" else "right"
                table.add_column(column.heading, justify=side, overflow="fold")  # type: ignore[arg-type]
            for row in block.rows:
                table.add_row(*(cell.with_note for cell in row))
            console.print(block.title, table)
