"""ETSI's programs, codebooks and file formats."""

import contextlib
import hashlib
import json
import os
import subprocess
import zipfile

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.helpers import cli, make_corpus, pcm_of, refused, snr
from tetrasim import TetrasimError, load_channel
from tetrasim.audio.samples import to_pcm
from tetrasim.codecs import etsi
from tetrasim.codecs.tetra.etsi_package import parse_array
from tetrasim.link.tetra.etsi_files import from_serial, to_serial

# Stand-ins that write as many zeros as the real programs write bytes.
ZEROS = {
    "scoder": 'head -c $(( $(wc -c < "$1") / 480 * 276 )) /dev/zero > "$2"; echo frame=1',
    "sdecoder": 'head -c $(( $(wc -c < "$1") / 276 * 480 )) /dev/zero > "$2"; echo frame=1 >&2',
}


@pytest.fixture
def stand_in(tmp_path, monkeypatch):
    """Install stand-in programs that pass the trial, and return a function that replaces one."""

    def install(name, script):
        (tmp_path / "bin").mkdir(exist_ok=True)
        (tmp_path / "bin" / name).write_text(f"#!/bin/sh\n{script}\n")
        (tmp_path / "bin" / name).chmod(0o755)

    for (name, script), size in zip(ZEROS.items(), (276, 480), strict=True):
        install(name, script)
        monkeypatch.setitem(etsi.TRIAL_DIGESTS, name, hashlib.sha256(bytes(32 * size)).hexdigest())
    monkeypatch.setenv("TETRASIM_ETSI_DIR", str(tmp_path / "bin"))
    monkeypatch.setattr(etsi, "TIME_LIMIT_SECONDS", 1)
    return install


@pytest.mark.parametrize("name", ["scoder", "sdecoder"])
@pytest.mark.parametrize(
    ("script", "cause"),
    [
        ("exec sleep 30", "hung"),
        ("kill -SEGV $$", "crashed with signal 11"),
        ("echo cannot open file", "wrote 0 bytes"),
        ("exit 1", "failed with status 1"),
        ('{}; tr "\\0" "\\1" < "$2" > x; mv x "$2"', "does not give the reference's output"),
    ],
)
def test_a_bad_build_is_explained(stand_in, clip, tmp_path, name, script, cause):
    stand_in(name, script.format(ZEROS[name]))
    message = refused("run", clip, tmp_path / "out.wav", "-c", "tetra-etsi")
    assert f"{name}: {cause}" in message
    assert "32-bit" in message
    assert not (tmp_path / "out.wav").exists()


def test_no_partial_frame_is_dropped_and_path_is_searched(stand_in, tmp_path, monkeypatch):
    monkeypatch.delenv("TETRASIM_ETSI_DIR")
    monkeypatch.setenv("PATH", f"{tmp_path / 'bin'}{os.pathsep}{os.environ['PATH']}")
    channel = load_channel("tetra-etsi")
    assert [len(channel(np.ones(n), 8000)) for n in (1, 239, 241)] == [1, 239, 241]


def test_a_later_failure_with_status_0_is_named(stand_in, tmp_path):
    stand_in("scoder", f'[ $(wc -c < "$1") = 8160 ] && exit 0; {ZEROS["scoder"]}')
    source = make_corpus(tmp_path / "in", 1)
    finished = cli("corpus", source, tmp_path / "out", "-c", "tetra-etsi", status=1)
    assert "u0.wav" in finished.err
    assert "wrote 0 bytes" in finished.err


def test_missing_programs_are_not_replaced(clip, tmp_path, monkeypatch):
    monkeypatch.setenv("TETRASIM_ETSI_DIR", str(tmp_path))
    assert "TETRASIM_ETSI_DIR" in refused("run", clip, tmp_path / "out.wav", "-c", "tetra-etsi")


@pytest.mark.skipif(not os.environ.get("TETRASIM_ETSI_DIR"), reason="TETRASIM_ETSI_DIR is not set")
def test_the_output_is_that_of_the_real_programs(speech, tmp_path):
    to_pcm(speech, len(speech) + 480).tofile(tmp_path / "in")
    folder = os.path.abspath(os.environ["TETRASIM_ETSI_DIR"])
    for command in (["scoder", "in", "bits", "unused"], ["sdecoder", "bits", "out"]):
        subprocess.run([f"{folder}/{command[0]}", *command[1:]], cwd=tmp_path, capture_output=True)
    theirs = np.fromfile(tmp_path / "out", np.int16)[40 : 40 + len(speech)]
    assert np.array_equal(to_pcm(load_channel("tetra-etsi")(speech, 8000)), theirs)


@pytest.fixture
def package(etsi_tables, tmp_path):
    """A folder with the test data's tables, written the way ETSI's package has them."""
    tables = json.loads(etsi_tables.read_text())

    def array(name, table, entry):
        lines = (", ".join(map(entry, row)) for row in tables[table]["values"])
        body = ", /* row 12 */\r\n".join(lines)
        return f"/* {name}[3] = {{1, 2}} */\r\nstatic Word16 {name}[size*3] = {{\r\n{body} }};\r\n"

    code = tmp_path / "package" / "C-CODE"
    code.mkdir(parents=True)
    lsp = (
        array(f"dico{i}_clsp", f"lsp_codebook_{i}", lambda v: f"{v // 2} * 2") for i in (1, 2, 3)
    )
    (code / "CLSP_334.TAB").write_text("".join(lsp), newline="")
    (code / "ener_qua.tab").write_text(array("t_qua_ener", "gain_codebook", str), newline="")
    return code.parent


def zipped(folder):
    with zipfile.ZipFile(folder.with_suffix(".zip"), "w") as archive:
        for path in folder.rglob("*"):
            archive.write(path, path.relative_to(folder))
    return folder.with_suffix(".zip")


@pytest.mark.parametrize("form", [zipped, lambda folder: folder, lambda folder: folder / "C-CODE"])
def test_imported_codebooks_decode_reference_bits(data, package, form, tmp_path, speech):
    bits = data / "tetra-reference" / "vectors" / "an4_male.bfi.bits"
    assert "codec import" in refused("codec", "decode", bits, tmp_path / "out.wav")
    before = load_channel("tetra")(speech, 8000)
    cli("codec", "decode", bits, tmp_path / "direct.wav", "--codebooks", form(package))
    cli("codec", "import", form(package))
    cli("codec", "decode", bits, tmp_path / "out.wav")
    assert snr(pcm_of(bits.with_suffix(".out.wav")), pcm_of(tmp_path / "out.wav")) > 40
    assert (tmp_path / "direct.wav").read_bytes() == (tmp_path / "out.wav").read_bytes()
    assert np.array_equal(load_channel("tetra")(speech, 8000), before)
    with_etsi = load_channel("tetra", overrides={"codec.codebooks": "etsi"})
    assert not np.array_equal(with_etsi(speech, 8000), before)


def test_a_changed_or_foreign_package_is_not_imported(package, tmp_path):
    table = package / "C-CODE" / "ener_qua.tab"
    table.write_text(table.read_text().replace("{\n12,", "{\n13,"))
    assert "differ from those of EN 300 395-2" in refused("codec", "import", package)
    table.unlink()
    assert "no ENER_QUA.TAB" in refused("codec", "import", zipped(package))
    (tmp_path / "page.zip").write_text("<html>")
    assert "not a readable zip" in refused("codec", "import", tmp_path / "page.zip")
    assert not os.listdir(os.environ["TETRASIM_DATA_DIR"])


def test_encode_and_decode_use_whole_frames(speech, tmp_path):
    to_pcm(speech[:8001]).tofile(tmp_path / "in.raw")
    own = ["--codebooks", "builtin"]
    assert "builtin" in refused("codec", "encode", tmp_path / "in.raw", tmp_path / "bits")
    cli("codec", "encode", tmp_path / "in.raw", tmp_path / "bits", *own)
    assert (tmp_path / "bits").stat().st_size == 34 * 276
    cli("codec", "decode", tmp_path / "bits", tmp_path / "out.wav", *own)
    y = pcm_of(tmp_path / "out.wav")
    assert len(y) == 34 * 240
    assert np.array_equal(y[40:8041], to_pcm(load_channel("tetra")(speech[:8001], 8000)))
    for size, cause in [(275, "less than one frame"), (276 * 50, "not a TETRA serial file")]:
        (tmp_path / "bits").write_bytes((tmp_path / "in.raw").read_bytes()[:size])
        assert cause in refused("codec", "decode", tmp_path / "bits", tmp_path / "x.wav", *own)


@given(st.binary(max_size=3).map(lambda b: b * 276) | st.binary(max_size=600))
def test_any_serial_file_is_read_or_refused(content):
    with contextlib.suppress(TetrasimError):
        bits, bad = from_serial(content)
        assert all(map(np.array_equal, from_serial(to_serial(bits, bad)), (bits, bad)))


@given(st.text("t[]{},*/ -0123\r\n", max_size=30))
def test_any_table_text_is_parsed_or_refused(text):
    with contextlib.suppress(ValueError):
        assert all(type(value) is int for value in parse_array(b"t[" + text.encode(), "t"))
