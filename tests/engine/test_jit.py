import pytest

from engine.jit import kernel


def test_a_kernel_runs_where_it_cannot_be_cached():
    # Numba finds no folder for a function without a file, as when no folder can be written.
    with pytest.warns(UserWarning, match="NUMBA_CACHE_DIR"):
        double = kernel(eval("lambda number: 2 * number"))
    assert double(21) == 42
    assert double.signatures
