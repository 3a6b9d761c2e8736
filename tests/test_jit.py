import os
import shutil
import subprocess
import sys

import pytest

from tests.helpers import ROOT

SCRIPT = "from tetrasim.outer import answer; print(answer())"


@pytest.fixture
def package(tmp_path):
    """A copy of the numerical layer, with a kernel that calls a step in another file."""
    shutil.copytree(ROOT / "tetrasim" / "numerics", tmp_path / "tetrasim" / "numerics")
    (tmp_path / "tetrasim" / "__init__.py").touch()
    (tmp_path / "tetrasim" / "outer.py").write_text(
        "from tetrasim.numerics.jit import kernel\nfrom tetrasim.inner import value\n"
        "@kernel\ndef answer(): return value()"
    )
    write_step(tmp_path, 1)
    return tmp_path


def write_step(folder, value):
    source = f"from tetrasim.numerics.jit import step\n@step\ndef value(): return {value}"
    (folder / "tetrasim" / "inner.py").write_text(source)


def run(folder, **variables):
    command = [sys.executable, "-B", "-c", SCRIPT]
    done = subprocess.run(command, cwd=folder, env=os.environ | variables, capture_output=True)
    return int(done.stdout), b"Compiling" in done.stderr


def test_the_cache_follows_code_in_other_files(package):
    assert [run(package), run(package)] == [(1, True), (1, False)]
    write_step(package, 2)
    assert run(package) == (2, True)


def test_kernels_run_with_nowhere_to_write(package):
    blocked = package / "tetrasim" / "__pycache__"
    blocked.touch()  # a file where the folder would be stops root as well
    nowhere = dict.fromkeys(["HOME", "XDG_CACHE_HOME", "NUMBA_CACHE_DIR"], str(blocked))
    assert [run(package, **nowhere), run(package, **nowhere)] == [(1, True), (1, True)]
