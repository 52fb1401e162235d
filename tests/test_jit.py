"""Kernel compilation and caching, in real processes with their own cache directories."""

import os
import subprocess
import sys

import numpy as np
import pytest

from earmark.jit.dependencies import hash_dependencies
from earmark.jit.popcount import popcount

MODULES = {
    "constants": "OFFSET = 0",
    "callee": """
from earmark.jit.decorator import kernel

@kernel
def double(x):
    return 2 * x
""",
    "caller": """
import constants
from callee import double
from earmark.jit.decorator import kernel

@kernel
def quadruple(x):
    return double(double(x)) + constants.OFFSET

@kernel
def negate(x):
    return -x
""",
}
PRINT_RESULT_AND_MISSES = """
from caller import quadruple
print(quadruple(2), sum(quadruple.dispatcher.stats.cache_misses.values()))
"""
USE_UNKNOWN_NUMBA = """
import atexit, sys
from earmark.jit import dispatcher
dispatcher.KNOWN_NUMBA_VERSIONS.clear()
atexit.register(lambda: "earmark.jit.numba_cache" in sys.modules and print("private API"))
"""


@pytest.fixture
def start_process(tmp_path):
    for name, source in MODULES.items():
        (tmp_path / f"{name}.py").write_text(source)
    environment = os.environ | {
        "XDG_CACHE_HOME": str(tmp_path / "cache"),
        "HOME": str(tmp_path),
        "NUMBA_DISABLE_JIT": "0",
    }
    environment.pop("NUMBA_CACHE_DIR", None)

    def start(program=PRINT_RESULT_AND_MISSES, **variables):
        return subprocess.Popen(
            [sys.executable, "-c", program],
            cwd=tmp_path,
            env=environment | variables,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            text=True,
        )

    return start


def test_kernel_compiles_once_across_processes(start_process):
    outputs = [process.communicate() for process in [start_process() for _ in range(3)]]
    assert sorted(stdout for stdout, _ in outputs) == ["8 0\n", "8 0\n", "8 1\n"]
    assert "".join(stderr for _, stderr in outputs).count("Compiling") == 1
    assert start_process().communicate() == ("8 0\n", "")


@pytest.mark.slow
@pytest.mark.parametrize("pattern", ["*.nbi", "*.nbc"])
def test_kernel_recompiles_corrupt_cache_files(start_process, tmp_path, pattern):
    start_process().communicate()
    for path in tmp_path.rglob(pattern):
        path.write_bytes(path.read_bytes()[:40])
    assert [start_process().communicate()[0] for _ in range(2)] == ["8 1\n", "8 0\n"]


@pytest.mark.slow
def test_kernel_uses_user_cache_if_install_is_read_only(start_process, tmp_path):
    (tmp_path / "__pycache__").write_text("a file, so that not even root can write inside")
    assert [start_process().communicate()[0] for _ in range(2)] == ["8 1\n", "8 0\n"]


@pytest.mark.slow
@pytest.mark.parametrize("preamble", ["", USE_UNKNOWN_NUMBA], ids=["known", "unknown"])
def test_kernel_recompiles_when_a_dependency_changes(start_process, tmp_path, preamble):
    def run_program():
        return start_process(preamble + PRINT_RESULT_AND_MISSES).communicate()[0]

    assert [run_program(), run_program()] == ["8 1\n", "8 0\n"]
    (tmp_path / "callee.py").write_text(MODULES["callee"].replace("2 * x", "10 * x"))
    assert run_program() == "200 1\n"
    (tmp_path / "constants.py").write_text("OFFSET = 1000")
    assert run_program() == "1200 1\n"


@pytest.mark.usefixtures("start_process")
def test_hash_dependencies_changes_only_for_dependents(monkeypatch, tmp_path):
    monkeypatch.syspath_prepend(tmp_path)
    caller = __import__("caller")
    for name in MODULES:
        monkeypatch.delitem(sys.modules, name)
    kernels = caller.quadruple.py_func, caller.negate.py_func
    before = [hash_dependencies(function, {}) for function in kernels]
    caller.double.py_func = lambda x: 3 * x
    after = [hash_dependencies(function, {}) for function in kernels]
    assert (before[0] == after[0], before[1] == after[1]) == (False, True)


def test_kernel_runs_as_python_with_jit_disabled(start_process):
    program = (
        "import numpy; from caller import quadruple; from earmark.jit.popcount import popcount;"
        "print(quadruple(2), popcount(numpy.uint64(2**64 - 1)))"
    )
    assert start_process(program, NUMBA_DISABLE_JIT="1").communicate() == ("8 64\n", "")


def test_popcount_matches_numpy():
    words = np.random.default_rng(0).integers(2**64, size=100, dtype=np.uint64)
    assert [popcount(word) for word in words] == np.bitwise_count(words).tolist()
