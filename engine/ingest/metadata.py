"""What the rows above a header say."""

import re
from collections.abc import Sequence

from engine.ingest import words
from engine.ingest.header import Row
from engine.ingest.words import Measure


def stated_measure(preamble: Sequence[Row]) -> Measure | None:
    """The unit that titles and metadata name, apart from figures such as `Total: 12 kWh`."""
    found = set()
    for row in preamble:
        line = " ".join(row)
        if not words.UNIT(line) and (words.CAPACITY(line) or words.TOTAL(line)):
            continue
        cells = (cell for cell in row if not re.search(r"(?i)\d\s*[kmg]?wh?\b", cell))
        found |= set(map(words.measure_in, cells)) - {None}
    return found.pop() if len(found) == 1 else None


def stated_meter(preamble: Sequence[Row]) -> str | None:
    """An id after, beside or under a label such as `Meter number`."""
    found = []
    for line, row in enumerate(preamble):
        under = preamble[line + 1] if line + 1 < len(preamble) else []
        for at, cell in enumerate(row):
            label, _, after = cell.partition(":")
            rank = words.meter_rank(label)
            if rank is not None and rank <= 2 and len(label.split()) <= 4:
                near = (
                    after.strip(),
                    *row[at + 1 : at + 2],
                    *(under[at : at + 1] if len(row) > 1 else ()),
                )
                ids = (text for text in near if re.fullmatch(r"(?=.*\d)[\w.-]+(?: \d+)*", text))
                found += [(rank, text) for text in ids][:1]
    return min(found, key=lambda ranked: ranked[0])[1] if found else None
