"""Check a page for text that overlaps or is cut off."""

from pathlib import Path

FIND_MISFITS = Path(__file__).with_suffix(".js").read_text("utf-8")


def misfits(page):
    return page.evaluate(FIND_MISFITS)
