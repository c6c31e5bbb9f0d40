import polars as pl
import pytest

from engine import ClassTree
from engine.apply.assign import Assignment
from engine.errors import InputError
from engine.ingest import Mapping, OpenQuestion, import_dataset, propose
from engine.settings import Uncertainty
from tests.engine.ingest.samples import stamps, table, wavy

DAY = stamps("2024-01-15", 48)
ROWS = [
    {"size": [1.2, 1.4], "fuel": {"gas": 0.7, "oil": 0.3}, "class": "a"},
    {"size": [2.5], "fuel": {"gas": 0.0, "oil": 1.0}, "class": "b"},
    {"size": None, "fuel": None, "class": "b"},
]


@pytest.fixture
def plain(tmp_path, write):
    def plain(*files, attributes=(), **options):
        tables = [write(content) for content in attributes]
        paths = [write(content, f"t{at or ''}.csv") for at, content in enumerate(files)]
        dataset = import_dataset(paths, tmp_path / "table", Mapping.from_dict(options), tables)
        return dataset, dataset.shards[0].load().attributes.to_pylist()

    return plain


def ways(dataset):
    return {a.name: a.uncertainty for a in dataset.schema.attributes if a.uncertainty}


def test_a_table_in_parts_is_proposed_imported_and_classified(plain, write):
    first = [",width,colour,class", *(f"{n},{n % 10},red,{'ab'[n % 10 > 3]}" for n in range(60))]
    second = [",class,colour,width", "0,b,Red,NA"]
    proposal = propose([write(first)])
    assert (proposal.mapping.layout, proposal.files[0].layout) == ("table", "table")
    assert not proposal.questions
    dataset, rows = plain(first, second)
    assert (dataset.schema.points, dataset.n_curves) == (0, 61)
    assert rows[-1] == {"width": None, "colour": "red", "class": "b"}
    tree = ClassTree(target="class", max_leaves=2).fit(dataset.location)
    assert tree.predict(pl.DataFrame({"width": [3, 4], "colour": "red"})).tolist() == ["a", "b"]


@pytest.mark.parametrize(
    "lines",
    [
        ["who,when,x", "a,early,1"],
        ["who,n,kWh", "a,1,0.5"],
        ["a,b,c", "m,15th of Brumaire 0h30,1"],
        ["a,b,c", "m,2024-01-15,1"],
        ["a,b,c", "m,202401150030,1"],
    ],
)
def test_what_may_be_readings_is_asked_about(plain, write, lines):
    with pytest.raises(OpenQuestion, match="Is it a plain table"):
        plain(lines)
    proposal = propose([write(lines)])
    assert (proposal.mapping.layout, proposal.questions[0].field) == (None, "layout")
    assert propose([write(lines)], mapping=Mapping("readings")).questions[0].field == "time"
    assert plain(lines, layout="table")[0].n_curves == 1


@pytest.mark.parametrize(
    "content",
    [
        ["size,fuel,class", "1.2|1.4,gas:0.7|oil:0.3,a", "2.5,oil,b", ",NA,b"],
        ["size;fuel;class", "1,2 | 1,4;gas: 70% | oil: 0,3;a", "2,5|;Oil:1|oil:0;b", ";;b"],
        "parquet",
    ],
)
def test_samples_and_probabilities(plain, tmp_path, content):
    if content == "parquet":
        pl.DataFrame(ROWS).write_parquet(content := tmp_path / "t.parquet")
    dataset, rows = plain(content)
    assert rows == ROWS
    assert ways(dataset) == {"size": Uncertainty("samples"), "fuel": Uncertainty("probabilities")}


@pytest.mark.parametrize("approach", ["distribution", "average"])
@pytest.mark.parametrize("cells", [("1|2|9", "8|9"), ("gas:0.9|oil:0.1", "Gas:0.2|oil:0.8")])
def test_a_tree_assigns_the_file_as_it_does_the_dataset(plain, tmp_path, approach, cells):
    dataset, _ = plain(["x,y,class", *[f"{cells[0]},0,a", f"{cells[1]},0,b"] * 9])
    model = ClassTree(target="class", max_leaves=2, approach=approach).fit(dataset.location)
    (rows,) = Assignment(model.tree_, tmp_path / "t.csv").frames()
    assert rows["segment"].to_list() == model.apply(dataset.location).tolist()
    assert rows["segment"].n_unique() == 2


def test_a_table_settles_its_decimal_mark_or_asks(plain):
    with pytest.raises(OpenQuestion, match="decimals or thousands"):
        plain(["x;y;class", "1,250;2;a"])
    assert plain(["x;y;class", "1,250;2,5;a"])[1] == [{"x": 1.25, "y": 2.5, "class": "a"}]


def test_a_first_row_of_values_is_not_taken_for_the_header(plain):
    with pytest.raises(InputError, match="starts with numbers"):
        plain(["5.1,3.5,3.5,setosa", "4.9,3.0,1.4,setosa"])


@pytest.mark.parametrize("footer", ["Total,3,", "```"])
def test_a_total_or_a_row_of_dashes_is_no_case(plain, footer):
    dataset, rows = plain(["x,y,class", "-,-,", "p,1,a", "q,2,b", footer, ""])
    assert [row["y"] for row in rows] == [1, 2]
    notes = dataset.origin["summary"]["notes"]
    assert notes == ["Passed over: t.csv, line 5, which closes the table."]


def test_rows_of_one_key_are_samples(plain):
    lines = ["case,frame,x,floor,class", "7,1,1.5,3,a", "8,1,4,2,b", "7,2,2.5,3,a"]
    _, rows = plain(lines, samples_by="case")
    assert rows == [
        {"x": [1.5, 2.5], "floor": 3, "class": "a"},
        {"x": [4], "floor": 2, "class": "b"},
    ]


def test_a_table_takes_meters_weights_and_joined_tables(plain):
    lines = ["home,x,n", "q,1,2", "p,2,1", "q,3,2"]
    dataset, rows = plain(lines, attributes=[["home,y", "p,5", "q,6"]], meter="home", weight="n")
    assert rows == [{"x": 2, "y": 5}, {"x": 1, "y": 6}, {"x": 3, "y": 6}]
    assert (dataset.n_meters, dataset.shards[0].load().weights.tolist()) == (2, [1, 2, 2])


def test_curves_take_uncertain_attributes(read):
    uncertain = {"area": Uncertainty("gaussian", "error"), "age": Uncertainty("uniform", 5)}
    found = read(
        table("meter,time,kW,size", "m", DAY, 1, "1.2|1.4"),
        attributes=[["meter,area,error,age,fuel", "m,80,4,30,gas:0.7|oil:0.3"]],
        uncertain=uncertain,
    )
    shown = {"size": Uncertainty("samples"), "fuel": Uncertainty("probabilities")}
    assert ways(found.dataset) == uncertain | shown
    (values,) = found.values.values()
    assert (values["size"], values["fuel"]) == (ROWS[0]["size"], ROWS[0]["fuel"])
    assert Mapping.from_dict(found.dataset.origin["mapping"]).uncertain == uncertain


def gaussian(name, spread):
    return {"uncertain": {name: {"kind": "gaussian", "spread": spread}}}


@pytest.mark.parametrize(
    ("rows", "options", "message"),
    [
        (["1|2|3,1,a", "1|x,1,b"], {}, r"t.csv, line 3: 'x' is '1\|x', but samples must be numb"),
        (["a:1,1,a", "a:0.7|b:0.2,1,b"], {}, "t.csv, line 3: .* add up to 0.9, not 1"),
        (["a:1.5|b:-0.5,1,b"], {}, "t.csv, line 2: .* from 0 to 1"),
        (["1,1,a", "2,-1,b"], gaussian("x", "y"), "t.csv, line 3: .* spread cannot be negative"),
        (["1,1,a"], gaussian("x", -1), "spread of 'x' must be finite and not negative"),
        (["1,1,a"], gaussian("x", "z"), "no attribute 'z'"),
        (["1,1,a"], gaussian("class", 1), "'class' cannot be numeric"),
        (["1,1,a", "1,5,b"], {"samples_by": "x"}, "t.csv, line 3: 'class' differs"),
        (["1,1,a", ",5,b"], {"samples_by": "x"}, "t.csv, line 3: 'x' is empty"),
    ],
)
def test_bad_uncertainty_is_named(plain, rows, options, message):
    with pytest.raises(InputError, match=message):
        plain(["x,y,class", *rows], **options)


@pytest.mark.parametrize("header", ["time,kW", ",time,kW"])
def test_meters_that_nothing_tells_apart_are_not_averaged_unasked(read, asked, header):
    ids = ["7,", "7,"] if header[0] == "," else ["", ""]
    lines = [header]
    for start, kw in zip(ids, (1, 3), strict=True):
        lines += [f"{start}{at},{kw + more}" for at, more in zip(DAY[:8], wavy(8), strict=True)]
    assert asked(lines) == "meter"
    assert read(lines, meter="").kw["2024-01-15 00:00"] == 2 + wavy(1)[0]
