import numpy as np
import pyarrow as pa
import pytest

from engine.dataset import Attribute
from engine.dataset.columns import MISSING, UNSEEN, encode
from engine.errors import InputError

TEXT = ["b", None, "c", "a"]


def encoded(values, *levels):
    return encode(
        pa.table({"x": values}), Attribute("x", "category" if levels else "numeric", levels)
    )


@pytest.mark.parametrize(
    "values",
    [
        pa.array(TEXT),
        pa.array(TEXT, pa.large_string()),
        pa.array(TEXT, pa.string_view()),
        pa.array(TEXT).dictionary_encode(),
        pa.array(TEXT).dictionary_encode(null_encoding="encode"),
        pa.array(TEXT, pa.dictionary(pa.uint8(), pa.string())),
        pa.array(["z", *TEXT]).dictionary_encode()[1:],
        pa.chunked_array([pa.array(part).dictionary_encode() for part in (TEXT[:2], TEXT[2:])]),
    ],
)
def test_levels_are_found_however_text_is_stored(values):
    assert encoded(values, "a", "b").tolist() == [1, MISSING, UNSEEN, 0]


def test_numbers_and_booleans_can_be_levels():
    assert encoded([3.0, float("nan"), 2.5], "2.5", "3").tolist() == [1, MISSING, 0]
    assert encoded([3, None], "2.5", "3").tolist() == [1, MISSING]
    assert encoded([True, False, None], "no", "yes").tolist() == [1, 0, MISSING]


def test_a_code_is_the_same_level_as_an_integer_and_as_a_float():
    # A column of integers becomes one of floats in pandas as soon as a value is missing.
    assert encoded([12345678901.0, -0.0], "0", "12345678901").tolist() == [1, 0]


def test_empty_columns_are_missing():
    assert encoded(pa.nulls(2), "a").tolist() == [MISSING, MISSING]
    assert np.isnan(encoded(pa.nulls(2))).all()
    assert encoded(pa.chunked_array([], pa.string()), "a").tolist() == []


@pytest.mark.parametrize(
    "values", [[2, None], [2.0, None], ["2", None], pa.array([2, None]).dictionary_encode()]
)
def test_numbers_are_floats_with_nan(values):
    np.testing.assert_array_equal(encoded(values), [2.0, np.nan])


def test_a_wrong_column_is_named():
    with pytest.raises(InputError, match=r"'x' should hold numbers.*many"):
        encoded(["1", "many"])
    with pytest.raises(InputError, match="'x' should hold"):
        encoded([[1], [2]], "1")
    with pytest.raises(InputError, match="'area' is missing"):
        encode(pa.table({"x": [1]}), Attribute("area"))
