"""Runs each page's ``sh``, ``python`` and ``toml`` blocks, in order and in one folder.

`manual_checks` then looks at what they left there, and at the variables of the Python blocks.
"""

import importlib.util
import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

from tests.helpers import DEMO, ROOT, cli, write_rows
from tests.manual_checks import SAID, assert_is_the_speech_but_changed

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
OTHERS = [ROOT / "data" / "README.md", ROOT / "third_party" / "README.md"]
LIBRARIES = ("torch", "lhotse", "audiomentations", "nemo", "datasets")
# The README has the same commands as the page on calibration.
RUN = [pytest.param(p, marks=[pytest.mark.slow] if p.stem == "calibration" else []) for p in PAGES]


def blocks(page):
    return re.findall(r"```(\w+)\n(.*?)```", page.read_text("utf-8"), re.DOTALL)


@pytest.mark.parametrize("page", RUN, ids=lambda page: page.name)
def test_the_examples_give_what_the_text_says(page, tmp_path, request):
    if page.stem == "tutorial":
        (tmp_path / "corpora").symlink_to(request.getfixturevalue("data"))
    if page.stem == "training-loops" and not all(map(importlib.util.find_spec, LIBRARIES)):
        pytest.skip("needs the extra peers")
    (tmp_path / "clean").mkdir()
    for name in ("speech.flac", "clean/a.flac"):
        (tmp_path / name).write_bytes(DEMO.read_bytes())
    said = {"audio_filepath": "speech.flac", "text": SAID}
    write_rows(tmp_path / "clean.jsonl", [said])
    for folder in (tmp_path / "data" / "train", tmp_path / "data" / "test"):
        folder.mkdir(parents=True)
        (folder / "wav.scp").write_text("a speech.flac\n")
        (folder / "text").write_text(f"a {said['text']}\n")
    if page.stem == "README":
        cli("demo", tmp_path / "tetrasim-demo")
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    environment = os.environ | {"PATH": path, "PYTHONPATH": str(ROOT)}
    here = {"cwd": tmp_path, "env": environment, "check": True}

    script = ""  # a page's Python blocks, which may build on each other
    for language, text in blocks(page):
        if language == "toml":
            (file := tmp_path / "example.toml").write_text(text)
            if "[[table]]" in text:
                cli("experiment", file, "--data", tmp_path, "-o", tmp_path / "results")
            elif page.stem == "traffic":
                cli("traffic", tmp_path / "clean.jsonl", tmp_path / "night", "--settings", file)
            else:
                cli("run", DEMO, tmp_path / "example.wav", "-c", file)
        elif language == "python":
            if "needs PyTorch" not in text:
                script += text
        elif language in ("sh", "bash"):  # `console` installs the project, and `pycon` is a doctest
            with open(tmp_path / "printed", "a") as printed:
                subprocess.run([language, "-ec", text], stdout=printed, **here)
    if re.search("```(sh|python|toml)", page.read_text("utf-8")):
        check = page.stem.lower().replace("-", "_")
        script += f"from tests import manual_checks; manual_checks.{check}(**globals())"
        subprocess.run([sys.executable, "-c", script], **here)


def test_the_readmes_dataset_gives_the_speech_through_a_radio(here):
    pytest.importorskip("torch").manual_seed(0)  # the dataset draws its radio from this
    cli("demo")
    script = "".join(text for language, text in blocks(PAGES[0]) if language == "python")
    exec(script, variables := {})
    assert variables["text"] == "its transcript"
    assert_is_the_speech_but_changed(variables["radio"], 16000)


@pytest.mark.parametrize("page", PAGES + OTHERS, ids=lambda page: str(page.relative_to(ROOT)))
def test_links_lead_somewhere(page):
    for target, anchor in re.findall(r"\]\((?!http)([^)#]+)#?([^)]*)\)", page.read_text("utf-8")):
        assert (page.parent / target).is_file()
        if anchor:
            assert (
                f"# {anchor.replace('-', ' ')}\n"
                in (page.parent / target).read_text("utf-8").lower()
            )
