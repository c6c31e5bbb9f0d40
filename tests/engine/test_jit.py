import subprocess
import sys

import pytest

from engine.jit import kernel


def test_a_kernel_runs_where_it_cannot_be_cached():
    # Numba finds no folder for a function without a file, as when no folder can be written.
    with pytest.warns(UserWarning, match="NUMBA_CACHE_DIR"):
        double = kernel(eval("lambda number: 2 * number"))
    assert double(21) == 42
    assert double.signatures


def test_a_cached_kernel_follows_a_change_in_one_that_it_calls(tmp_path):
    head = "from engine.jit import kernel\n"
    outer = "from inner import inner\n@kernel\ndef outer(): return inner()\n"
    (tmp_path / "outer.py").write_text(head + outer)
    for value in (1, 22):
        (tmp_path / "inner.py").write_text(f"{head}@kernel\ndef inner(): return {value}\n")
        command = [sys.executable, "-c", "from outer import outer; print(outer())"]
        assert int(subprocess.check_output(command, cwd=tmp_path)) == value
