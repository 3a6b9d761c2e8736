"""Runs each page's ``sh``, ``python`` and ``toml`` blocks, in order and in one folder."""

import importlib.util
import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

from tests.helpers import DEMO, ROOT, cli, write_rows

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
OTHERS = [ROOT / "data" / "README.md", ROOT / "third_party" / "README.md"]
LIBRARIES = ("torch", "lhotse", "audiomentations", "nemo", "datasets")


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_the_examples_run(page, tmp_path):
    if page.stem == "training-loops" and not all(map(importlib.util.find_spec, LIBRARIES)):
        pytest.skip("needs the extra peers")
    (tmp_path / "clean").mkdir()
    for name in ("speech.flac", "clean/a.flac"):
        (tmp_path / name).write_bytes(DEMO.read_bytes())
    said = {"audio_filepath": "speech.flac", "text": "and mister john dashwood had then leisure"}
    write_rows(tmp_path / "clean.jsonl", [said])
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"

    for language, text in re.findall(r"```(\w+)\n(.*?)```", page.read_text("utf-8"), re.DOTALL):
        if language == "toml":
            (file := tmp_path / "example.toml").write_text(text)
            if "[[table]]" in text:
                cli("experiment", file, "--data", tmp_path, "-o", tmp_path / "results")
            else:
                cli("run", DEMO, tmp_path / "example.wav", "-c", file)
        elif language != "console":  # those install the project, and run these tests
            program = {"sh": ["sh", "-e"], "python": [sys.executable]}[language]
            subprocess.run(
                [*program, "-c", text], cwd=tmp_path, env=os.environ | {"PATH": path}, check=True
            )


@pytest.mark.parametrize("page", PAGES + OTHERS, ids=lambda page: str(page.relative_to(ROOT)))
def test_links_lead_somewhere(page):
    for target, anchor in re.findall(r"\]\((?!http)([^)#]+)#?([^)]*)\)", page.read_text("utf-8")):
        assert (page.parent / target).is_file()
        if anchor:
            assert (
                f"# {anchor.replace('-', ' ')}\n"
                in (page.parent / target).read_text("utf-8").lower()
            )
