import sys

import pytest

from engine.errors import InputError
from engine.estimators.spark_frames import ColumnRoles, write_frame


def test_a_spark_frame_is_refused_before_it_is_touched(monkeypatch, tmp_path):
    monkeypatch.setitem(sys.modules, "pandas", None)
    roles = ColumnRoles({"size": "size"}, ("kw",), None, None, None, frozenset())
    with pytest.raises(InputError, match="pip install pandas"):
        write_frame(object(), roles, str(tmp_path))
