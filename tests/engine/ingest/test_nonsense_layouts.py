"""Known curves, in random layouts whose headers and labels mean nothing, are read right or asked.

A wrong guess shows as wrong curves, since no question about it is ever answered.
"""

import random
from collections import defaultdict
from dataclasses import dataclass, field

import pytest

from engine.ingest import Mapping, OpenQuestion
from tests.engine.ingest.samples import stamps

DAYS = ("2024-01-15", "2024-01-16")


@dataclass
class Export:
    """A file, and what only the person who made it knows."""

    draw: random.Random
    channel: str
    columns: dict = field(default_factory=dict)
    roles: dict = field(default_factory=dict)
    labels: dict = field(default_factory=dict)
    layout: str = "readings"
    kwh: dict = field(default_factory=lambda: defaultdict(float))

    def word(self):
        consonants, vowels = self.draw.choice([("bfgjklnrvxz", "aeiou"), ("бгджклфш", "аиуя")])
        syllables = range(self.draw.randint(3, 4))
        return "".join(self.draw.choice(consonants) + self.draw.choice(vowels) for _ in syllables)

    def add(self, role, cells, name=None):
        name = name or self.word()
        self.columns[name], self.roles[name] = cells, role
        return name

    def having(self, role):
        return [name for name in self.columns if self.roles[name] == role]

    def answer(self, question):
        answer = {
            "unit": "kWh",
            "cumulative": "no",
            "layout": self.layout,
            "meter": next(iter(self.having("meter")), ""),
            "value": self.having("import"),
            "roles": self.roles.get(question.column),
            "labels": self.labels.get(question.label),
            "imports": [label for label in question.choices if self.labels.get(label) == "import"],
        }[question.field]
        assert set(answer if question.takes_several else [answer]) <= set(question.choices)
        return answer

    def lines(self):
        names = list(self.columns)
        if self.layout != "days":
            self.draw.shuffle(names)
        rows = list(zip(*(self.columns[name] for name in names), strict=True))
        return [";".join(map(str, row)) for row in [names, *rows]]


def draw_registers(draw):
    """Each register's flow, and the hours in which it counts."""
    day, night = range(7, 22), [*range(7), 22, 23]
    imports = draw.choice([[range(24)], [range(24)], [day, night], [range(24), range(24)]])
    registers = [("import", hours) for hours in imports]
    if draw.random() < 0.6:
        registers.append(("export", draw.choice([range(24), range(10, 16)])))
    if draw.random() < 0.3:
        registers.append(("ignored", range(24)))
    draw.shuffle(registers)
    return registers


def make_export(seed):
    draw = random.Random(seed)
    form = draw.choice(["labels", "labels", "registers", "registers", "meters", "days"])
    registers = [("import", range(24))] if form == "meters" else draw_registers(draw)
    has_exports = any(flow == "export" for flow, _ in registers)
    made = Export(draw, draw.choice(["import", "import", "export", "net"][: 2 + 2 * has_exports]))
    naming = draw.choice([made.word, lambda: f"{draw.randrange(10**6):06}"])
    meters = [naming() for _ in range(draw.choice([2, 3, 6] if form == "meters" else [1, 1, 2, 6]))]
    values = {
        (meter, register, day, hour): draw.randint(1, 3000) / 1000 * (hour in hours)
        for meter in meters
        for register, (_, hours) in enumerate(registers)
        for day in DAYS
        for hour in range(24)
    }
    signs = {"import": {"import": 1}, "export": {"export": 1}, "net": {"import": 1, "export": -1}}
    for (meter, register, day, hour), kwh in values.items():
        made.kwh[meter, day, hour] += kwh * signs[made.channel].get(registers[register][0], 0)

    # A row stands for these; what it does not tell apart is spread over columns.
    rows = [
        (meter, register, day, hour)
        for meter in ([None] if form == "meters" else meters)
        for register in (range(len(registers)) if form in ("labels", "days") else [None])
        for day in DAYS
        for hour in ([None] if form == "days" else range(24))
    ]
    if draw.random() < 0.5:
        rows.sort(key=lambda row: (row[2], row[3] or 0))
    add_keys(made, form, rows, meters, registers)
    add_others(made, rows)
    add_readings(made, form, rows, meters, registers, values)
    return made


def add_keys(made, form, rows, meters, registers):
    style = "day" if form == "days" else made.draw.choice(["stamp", "clock", "hour"])
    made.add("time", [day + (f" {h:02}:00" if style == "stamp" else "") for *_, day, h in rows])
    if style in ("clock", "hour"):
        made.add("time", [f"{h:02}:00" if style == "clock" else h + 1 for *_, h in rows])
    if form != "meters" and (len(meters) > 1 or made.draw.random() < 0.5):
        made.add("meter", [row[0] for row in rows])
    if form in ("labels", "days") and len(registers) > 1:
        names = [made.word() for _ in registers] if made.draw.random() < 0.8 else "1234"
        made.labels = {name: flow for name, (flow, _) in zip(names, registers, strict=False)}
        made.add("label", [names[row[1]] for row in rows])


def add_others(made, rows):
    draw = made.draw
    kinds = [
        lambda: [10_000_001] * len(rows),
        lambda: [made.word()] * len(rows),
        lambda: [round(draw.gauss(230, 2), 1) for _ in rows],
        lambda: [f"{draw.getrandbits(128):032x}" for _ in rows],
    ]
    for make in draw.sample(kinds, draw.randint(0, 2)):
        made.add("attribute", make())


def add_readings(made, form, rows, meters, registers, values):
    unit = made.draw.choice(["", " [kWh]"])
    if form == "labels":
        made.add("import", [values[row] for row in rows], made.word() + unit)
    elif form == "registers":
        for at, (flow, _) in enumerate(registers):
            made.add(flow, [values[m, at, d, h] for m, _, d, h in rows], made.word() + unit)
    elif form == "meters":
        made.layout = "meters"
        for meter in meters:
            made.add("import", [values[meter, 0, d, h] for *_, d, h in rows], meter + unit)
    else:
        made.layout = "days"
        for hour, clock in enumerate(stamps(DAYS[0], 24, 60, "%H:%M")):
            made.add("import", [values[(*row[:3], hour)] for row in rows], clock)


@pytest.mark.parametrize("seed", range(100))
def test_known_curves_or_a_question(read, write, seed):
    made = make_export(seed)
    path, mapping = write(made.lines()), Mapping(channel=made.channel)
    for _ in range(12):
        try:
            found = read(path, **vars(mapping))
            break
        except OpenQuestion as error:
            mapping = mapping.answered(error.question, made.answer(error.question))
    else:
        pytest.fail(f"The questions do not end: {mapping}")

    several = len({meter for meter, *_ in made.kwh}) > 1
    assert found.kw == pytest.approx(
        {f"{m} " * several + f"{day} {hour:02}:00": kw for (m, day, hour), kw in made.kwh.items()},
        abs=1e-3,
    )
