import ast
import inspect
import re
import runpy
import subprocess
import sys

import pytest

import tetrasim
from tests.helpers import ROOT, put


def test_the_page_is_that_of_the_docstrings():
    maker = runpy.run_path(str(ROOT / "docs" / "make_api.py"))
    assert maker["PAGE"].read_text("utf-8") == maker["page"](), "run python docs/make_api.py"


@pytest.mark.parametrize("name", tetrasim.__all__)
def test_each_name_has_its_parameters_and_an_example(name):
    thing = getattr(tetrasim, name)
    assert ">>> " in thing.__doc__
    if inspect.isfunction(thing):
        described = re.findall(r"^ +(\w+): ", thing.__doc__, re.MULTILINE)
        assert set(inspect.signature(thing).parameters) <= set(described)


def test_type_checkers_see_every_name():
    imports = (
        n for n in ast.walk(ast.parse(inspect.getsource(tetrasim))) if type(n) is ast.ImportFrom
    )
    seen = {alias.asname: node.module for node in imports for alias in node.names if alias.asname}
    assert seen == {name: getattr(tetrasim, name).__module__ for name in tetrasim.__all__}


def test_mypy_finds_a_users_mistakes(here):
    pytest.importorskip("mypy")
    lines = [
        "import numpy, tetrasim",
        'channel = tetrasim.load_channel(["field", "tetra"], rate=16000)',
        "rate: int = channel.simulate(numpy.zeros(9), 8000, key='a').rate",
        'tetrasim.load_channel("tetra", nonsense=3)',
        "tetrasim.load_chanel()",
        "text: str = channel.batch([numpy.zeros(9)], 8000)",
    ]
    command = [sys.executable, "-m", "mypy", put("script.py", "\n".join(lines))]
    found = subprocess.run(command, capture_output=True, text=True).stdout
    assert re.findall(r"script.py:(\d): error", found) == ["4", "5", "6"], found
