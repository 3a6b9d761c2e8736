"""These download facebook/wav2vec2-base-960h, and skip without the extra ctc."""

import csv

import numpy as np
import pytest

from tests.helpers import ROOT, cli, put, refused, spawn, speech_at, write_rows
from tetrasim import score, write_audio
from tetrasim.asr.language_model import read_arpa

kenlm = pytest.importorskip("kenlm")
pytest.importorskip("transformers")
MODEL = "ctc:facebook/wav2vec2-base-960h"
TEXT = (
    "and mister john dashwood had then leisure to consider how much there might be prudently in "
    "his power to do for them he was not an ill disposed young man"
)


def test_a_real_model_with_and_without_our_language_model(clip, tmp_path):
    write_audio(tmp_path / "long.wav", np.tile(speech_at(8000), 3), 8000)  # is heard in two pieces
    said = {"clip.flac": TEXT, "long.wav": " ".join([TEXT] * 3)}
    corpus = write_rows(
        tmp_path / "m.jsonl", [{"audio_filepath": n, "text": t} for n, t in said.items()]
    )
    cli("asr", "lm", corpus, tmp_path / "lm.arpa")
    found = []
    for more in ([], ["--lm", tmp_path / "lm.arpa"]):
        cli("asr", "decode", MODEL, corpus, "-o", tmp_path / "hyp", *more)
        heard = dict(line.split(" ", 1) for line in (tmp_path / "hyp").read_text().splitlines())
        found.append(score(said, heard).wer)
    assert found[1] <= found[0] < 12

    ours, words = read_arpa(tmp_path / "lm.arpa"), ("<s>", "and", "mister")
    theirs = kenlm.Model(str(tmp_path / "lm.arpa")).score("and mister", eos=False)
    assert theirs == pytest.approx(ours[words[:2]][0] + ours[words][0], abs=1e-4)


def test_a_loose_unigram_file_works_and_kenlm_says_nothing(clip, tmp_path):
    lines = [f"-1.5 {word}" for word in sorted(set(TEXT.split()))]
    arpa = ["\ufeffMade by hand", "\\data\\", "\\1-grams:", *lines, "\\end\\"]
    (tmp_path / "lm.arpa").write_bytes("\r\n".join(arpa).encode())
    finished = spawn(
        "asr", "decode", MODEL, clip, "-o", "-", "--lm", tmp_path / "lm.arpa", text=True
    )
    assert score({"a": TEXT}, {"a": finished.stdout.partition(" ")[2]}).wer < 12
    assert "Loading the LM" not in finished.stderr


def test_a_binary_model_in_lower_case_gives_what_its_arpa_file_gives(clip, here):
    """lower-case.klm is KenLM's build_binary of the model that is made here."""
    cli("asr", "lm", put("text", f"u {TEXT}\n"), "lm.arpa", "--order", 2)
    for name, lm in (("a", "lm.arpa"), ("b", ROOT / "tests" / "stored" / "lower-case.klm")):
        cli("asr", "decode", MODEL, clip, "-o", name, "--lm", lm)
    assert (here / "a").read_text() == (here / "b").read_text()
    assert score({"a": TEXT}, {"a": (here / "b").read_text().partition(" ")[2]}).wer < 12


def test_a_recipes_results_name_its_judge(clip, here):
    put("m.jsonl", [{"audio_filepath": clip.name, "text": TEXT}])
    recipe = f'version = 1\ntitle = "A"\njudge = "{MODEL}"\ndata.test = ["m.jsonl"]\n'
    put("r.toml", recipe + '[[table]]\ntitle = "B"\n')
    assert MODEL in cli("experiment", "r.toml", "-o", "out").out
    with open("out/results.csv") as file:
        (row,) = csv.DictReader(file)
    assert (row["recogniser"], row["frontend"], float(row["wer"]) < 12) == (MODEL, "", True)
    assert MODEL in (here / "out" / "report.html").read_text()
    put("r.toml", recipe + '[[table]]\ntitle = "B"\nmethods = ["htk+cmc"]\n')
    assert "a judge is not trained" in refused("experiment", "r.toml", "-o", "out")
