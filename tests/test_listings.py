import contextlib
import csv
import gzip
import json
import os
import shlex
import shutil
import subprocess
from pathlib import Path

import numpy as np
import pytest
import soundfile
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from tests.helpers import (
    cli,
    db,
    make_corpus,
    pitches,
    put,
    put_tones,
    refused,
    rows,
    tone,
    tree,
    write_rows,
)
from tetrasim import TetrasimError, read_audio, write_audio
from tetrasim.corpus.commands import parse_command
from tetrasim.corpus.formats import open_listing

needs_decoders = pytest.mark.skipif(
    not all(map(shutil.which, ("sox", "ffmpeg", "flac"))), reason="needs sox, ffmpeg and flac"
)


@pytest.fixture
def listings(data):
    return data / "odd-files" / "listings"


def table(path):
    return dict(line.split(" ", 1) for line in path.read_text("utf-8").splitlines())


def assert_kaldi_accepts(folder):
    """The checks of Kaldi's validate_data_dir.sh."""
    c_locale = os.environ | {"LC_ALL": "C"}
    for path in folder.iterdir():
        if path.is_file() and path.suffix != ".jsonl":
            subprocess.run(["sort", "-cu", "-k1,1", path], check=True, env=c_locale)
    subprocess.run(["sort", "-c", "-k2", folder / "utt2spk"], check=True, env=c_locale)
    speakers = table(folder / "utt2spk")
    assert [(u, s) for s, us in table(folder / "spk2utt").items() for u in us.split()] == list(
        speakers.items()
    )
    main = "segments" if (folder / "segments").exists() else "wav.scp"
    assert list(table(folder / main)) == list(speakers) == list(table(folder / "utt2dur"))
    assert list(table(folder / "reco2dur")) == list(table(folder / "wav.scp"))


@needs_decoders
@pytest.mark.parametrize(
    "name", ["kaldi-pipes", "kaldi-segments", "published/kaldi-mini-librispeech"]
)
@pytest.mark.parametrize("more", [[], ["--copies", 2, "--format", "wav"]])
def test_kaldi_directories(listings, tmp_path, name, more):
    source, out = listings / name, tmp_path / "out dir"
    cli("corpus", source, out, *more)
    assert_kaldi_accepts(out)
    suffixes = ["-copy0", "-copy1"] if more else [""]
    assert table(out / "text") == {
        u + s: t for u, t in table(source / "text").items() for s in suffixes
    }
    assert (out / "spk2gender").exists() == (source / "spk2gender").exists()
    assert not (out / "utt2num_frames").exists()
    cli("corpus", out, tmp_path / "again")  # what we write, we read without a shell

    lhotse = pytest.importorskip("lhotse")
    recordings, supervisions, _ = lhotse.load_kaldi_data_dir(out, 8000)
    lhotse.validate_recordings_and_supervisions(recordings, supervisions, read_data=True)
    assert len(supervisions) == len(rows(out / "manifest.jsonl"))


def test_kaldi_order_holds_for_copies_of_utterances_without_speakers(tmp_path):
    (source := tmp_path / "data").mkdir()
    write_audio(tmp_path / "a.wav", tone(300), 8000)
    names = ["a", "a-1", "a1", "Ä", "../../x"]
    (source / "wav.scp").write_text("".join(f"{name} a.wav\n" for name in names), "utf-8")
    (source / "utt2spk").write_text("".join(f"{name} {name}\n" for name in names), "utf-8")
    (source / "spk2gender").write_text("a f\n")
    (source / "feats.scp").write_text("a old.ark:7\n")
    cli("corpus", source, tmp_path / "deep" / "out", "--copies", 11)
    assert_kaldi_accepts(tmp_path / "deep" / "out")
    assert len(table(tmp_path / "deep" / "out" / "spk2gender")) == 11
    assert not (tmp_path / "deep" / "out" / "feats.scp").exists()
    assert os.listdir(tmp_path / "deep") == ["out"]


@pytest.mark.parametrize(
    "files",
    [
        {"wav.scp": "c call.wav", "segments": "left c 0 1 0\nright c 0 -1 1"},
        {"wav.scp": "left call.wav\nright call.wav", "reco2file_and_channel": "left c A\nright c B"},
        {"wav.scp": "left /kaldi/sph2pipe -f wav -p -c 1 call.wav |\nright sph2pipe -c 2 call.wav|"},
        {"m.json": '{"audio_filepath": "call.wav", "channel_selector": 0, "id": "left"}\n'
                   '{"audio_filepath": "call.wav", "channel": 1, "id": "right"}'},
    ],
)  # fmt: skip
def test_the_sides_of_a_call_stay_apart(tmp_path, files):
    (source := tmp_path / "in").mkdir()
    soundfile.write(source / "call.wav", np.stack([tone(300), tone(700)], 1), 8000)
    for name, text in files.items():
        (source / name).write_text(text)
    cli("corpus", source / next(iter(files)), tmp_path / "out", "-c", "narrowband")
    for row, hz in zip(rows(tmp_path / "out" / "manifest.jsonl"), (300, 700), strict=True):
        assert np.allclose(
            read_audio(tmp_path / "out" / row["audio_filepath"])[0], tone(hz), atol=1e-4
        )


@pytest.mark.parametrize(
    "command",
    [
        "flac -c -d -s 'my file.flac'",
        "/opt/kaldi/tools/sph2pipe -f wav -p -c 1 -t 0:5.5 a.sph",
        "sox -t sph a.sph -r 16000 -b 16 -t wav - remix 1 rate -v 8k",
        "ffmpeg -v 8 -i a.m4a -ar 16000 -af 'pan=mono|c0=c1' -acodec pcm_s16le -f wav pipe:1",
        "flac -cds a.flac | sox -t wav - -t wav - speed 0.9",
        "lame --decode --quiet a.mp3 -",
        "cat a.wav",
        "flac -cds a.flac | sox --vol 0.75 -t wav - -t wav -",
    ],
)
def test_usual_decoder_commands_need_no_shell(command):
    parsed = parse_command(command, "/data/{}".format, False)
    assert parsed.pipeline
    assert [os.path.dirname(path) for path in parsed.files] == ["/data"]


@pytest.mark.parametrize(
    "command",
    [
        "touch made", "cat a.wav; touch made", "cat a.wav > made", "cat $(touch made)", "",
        'cat "`touch made`"', "cat a.wav | sh", "cat a.wav || touch made", "cat 'a.wav",
        "flac -d a.flac", "flac -cd -o made a.flac", "flac -cd --delete-input-file a.flac",
        "sph2pipe a.sph made", "cat a | sph2pipe - made", "lame --decode a.mp3 made -",
        "sox a.wav made.wav", "sox '|touch made' -t wav -", "sox list.m3u -t wav -",
        "sox a.wav -t wav - noiseprof made", "sox a.wav -t wav - gain 1 ladspa x",
        *(
            "sox a.wav -t wav - made.wav",
            "sox -t alsa default -t wav -",
            "sox a.wav made.wav vol -",
        ),
        "sox - made.wav remix -", "cat a | sox -t wav - made.wav remix -",
        "ffmpeg -i a.wav made.wav -f wav -", "ffmpeg -i http://localhost/a -f wav -",
        "ffmpeg -f lavfi -i sine -f wav -", "ffmpeg -i a -af ametadata=file=made -f wav -",
    ],
)  # fmt: skip
def test_any_other_command_needs_consent(command):
    with pytest.raises(TetrasimError, match="--allow-shell"):
        parse_command(command, "/data/{}".format, False)


def test_a_shell_runs_only_with_consent(clip, tmp_path):
    (source := tmp_path / "data").mkdir()
    mark, quoted = tmp_path / "mark", shlex.quote(str(clip))
    (source / "wav.scp").write_text(f"a touch {mark}; cat {quoted} |\nb false | cat {quoted} |\n")
    assert "wav.scp, a: `touch" in refused("corpus", source, tmp_path / "out")
    assert not mark.exists()
    assert "status 1" in cli("corpus", source, tmp_path / "out", "--allow-shell", status=1).err
    assert [row["id"] for row in rows(tmp_path / "out" / "manifest.jsonl")] == ["a"]


@needs_decoders
@pytest.mark.parametrize(
    ("part", "lines"), [("", 5), ("recordings.jsonl.gz", 5), ("cuts.jsonl.gz", 5)]
)
@pytest.mark.parametrize("copies", [1, 2])
def test_lhotse_loads_what_we_write(listings, tmp_path, part, lines, copies):
    cli("corpus", listings / "lhotse" / part, tmp_path, "--copies", copies)
    assert len(rows(tmp_path / "manifest.jsonl")) == lines * copies
    lhotse = pytest.importorskip("lhotse")
    if part != "cuts.jsonl.gz":
        names = ("recordings", "supervisions")
        manifests = [lhotse.load_manifest(tmp_path / f"{name}.jsonl.gz") for name in names]
        lhotse.validate_recordings_and_supervisions(*manifests, read_data=True)
        call = manifests[0]["call" + "-copy1" * (copies - 1)].load_audio()
        assert db(call[0, 4000:16000]) > db(call[1, 4000:16000]) + 30
    if part != "recordings.jsonl.gz":
        cuts = lhotse.load_manifest(tmp_path / "cuts.jsonl.gz")
        lhotse.validate(cuts, read_data=True)
        old = lhotse.load_manifest(listings / "lhotse" / "cuts.jsonl.gz")
        assert [c.supervisions[0].text for c in cuts][::copies] == [
            c.supervisions[0].text for c in old
        ]


def test_lhotse_cuts_lose_their_features(listings, tmp_path):
    shutil.copy(listings / "published" / "lhotse-ami-cuts.json", tmp_path)
    write_audio(
        tmp_path / "test/fixtures/ami/ES2011a.Headset-0-40s-46s.wav", tone(300, 6, 16000), 16000
    )
    cli("corpus", tmp_path / "lhotse-ami-cuts.json", tmp_path / "out")
    lhotse = pytest.importorskip("lhotse")
    (cut,) = lhotse.load_manifest(tmp_path / "out" / "lhotse-ami-cuts.json")
    assert (cut.has_features, cut.load_audio().shape, len(cut.supervisions)) == (
        False,
        (1, 48000),
        2,
    )


def test_nemo_manifests(listings, tmp_path):
    cli("corpus", listings / "nemo", tmp_path)
    old, new = rows(listings / "nemo" / "manifest.json"), rows(tmp_path / "manifest.json")
    for before, after in zip(old, new, strict=True):
        assert after | before == after | {"audio_filepath": before["audio_filepath"]}
    assert new[2]["audio_filepath"] == new[3]["audio_filepath"]


@pytest.mark.parametrize("part", ["", "validated.tsv"])
def test_common_voice(listings, tmp_path, part):
    cli("corpus", listings / "common-voice" / part, tmp_path)
    old = (listings / "common-voice" / "validated.tsv").read_text()
    assert (tmp_path / "validated.tsv").read_text() == old.replace(".mp3", ".flac")
    assert (
        rows(tmp_path / "manifest.jsonl")[0]["text"]
        == "\"You don't mean that you thought me so silly?"
    )
    assert "common_voice_en_2.flac\t2470" in (tmp_path / "clip_durations.tsv").read_text()
    assert len(os.listdir(tmp_path / "clips")) == 4
    old_style = open_listing(listings / "published" / "common-voice-artie-excerpt.tsv")
    assert '"Then do it," he said with a smug grin.' in [u.text for u in old_style.utterances()]


@pytest.mark.parametrize("part", ["", "train", "train/metadata.csv"])
def test_audiofolder(listings, tmp_path, part):
    cli("corpus", listings / "audiofolder" / part, tmp_path / "out")
    folder = tmp_path / "out" / ("" if part else "train")
    old = listings / "audiofolder" / "train" / "metadata.csv"
    with old.open() as before, (folder / "metadata.csv").open() as after:
        assert list(csv.reader(after)) == list(csv.reader(before))
    datasets = pytest.importorskip("datasets")
    builder = datasets.load_dataset_builder(
        "audiofolder", data_dir=str(tmp_path / "out"), cache_dir=str(tmp_path / "cache")
    )
    found = {os.path.basename(path) for path in builder.config.data_files["train"]}
    assert {"metadata.csv", "3331-159605-0004.flac"} <= found


def test_a_librispeech_tree(tmp_path):
    chapter = tmp_path / "in" / "dev" / "19" / "198"
    for number in (0, 1):
        write_audio(chapter / f"19-198-000{number}.flac", tone(300), 8000)
    (chapter / "19-198.trans.txt").write_text(
        "19-198-0000 ONE\n19-198-0001 TWO\n19-198-0002 GONE\n"
    )
    (tmp_path / "in" / "SPEAKERS.TXT").write_text("19 | F")
    assert (
        "19-198-0002.flac"
        in cli("corpus", tmp_path / "in", tmp_path / "out", "--copies", 2, status=1).err
    )
    texts = table(tmp_path / "out" / "dev" / "19" / "198" / "19-198.trans.txt")
    assert list(texts.values()) == ["ONE", "ONE", "TWO", "TWO"]
    assert all(
        (tmp_path / "out" / "dev" / "19" / "198" / f"{name}.flac").exists() for name in texts
    )
    assert rows(tmp_path / "out" / "manifest.jsonl")[0]["speaker"] == "19"
    assert (tmp_path / "out" / "SPEAKERS.TXT").read_text() == "19 | F"


CLEAN = {
    "kaldi": {"wav.scp": "ü1 ä.wav\n", "text": "ü1 Grüß dich\n", "utt2spk": "ü1 Jörg\n"},
    "tsv": {"a.tsv": "client_id\tpath\tsentence\nJörg\tä.wav\tGrüß dich\n"},
    "csv": {"metadata.csv": "file_name,text,speaker\nä.wav,Grüß dich,Jörg\n"},
}


@pytest.mark.parametrize(
    ("kind", "change"),
    [(kind, lambda text: "\ufeff\r\n" + text.replace("\n", "\r\n\r\n")) for kind in CLEAN]
    + [("kaldi", lambda text: text.replace(" ", "\t"))]
    + [("csv", lambda text, mark=mark: text.replace(",", mark)) for mark in (";", "\t", ", ")]
    + [
        (
            kind,
            lambda text: (
                "My corpus\n" + text.replace("path", "Path").replace("file_name", "FILE_NAME")
            ),
        )
        for kind in ("csv", "tsv")
    ]
    + [("csv", lambda text: text.replace("\n", ",,\n") + ",,,,\n")],
)
def test_listings_as_people_save_them_read_like_clean_ones(tmp_path, kind, change):
    write_audio(tmp_path / "in" / "ä.wav", tone(300), 8000)
    results = []
    for edit in (str, change):
        for name, text in CLEAN[kind].items():
            (tmp_path / "in" / name).write_bytes(edit(text).encode())
        cli("corpus", tmp_path / "in" / next(iter(CLEAN[kind])), tmp_path / "out")
        results.append(tree(tmp_path / "out"))
    assert results[0] == results[1]
    (row,) = rows(tmp_path / "out" / "manifest.jsonl")
    assert (row["text"], row["speaker"]) == ("Grüß dich", "Jörg")


def test_no_path_in_a_listing_leads_out_of_the_destination(tmp_path):
    source = make_corpus(tmp_path / "a" / "in", 2)
    listed = [
        {"audio_filepath": "../in/s0/u0.wav", "id": "../x"},
        {"audio_filepath": str(source / "s1/u1.wav")},
    ]
    manifest = write_rows(make_corpus(tmp_path / "a" / "lists", 1) / "m.jsonl", listed)
    before = tree(tmp_path)
    cli("corpus", manifest, tmp_path / "a" / "out")
    assert {name: data for name, data in tree(tmp_path).items() if "a/out/" not in name} == before


PIECES = ["a", " ", "\t", "\n", ",", '"', "|", "0", "-1", "1e999", "\0", "path", "file_name", "sox"]
VALUES = st.recursive(
    st.sampled_from([None, 0, -1, 1.5, "a", "file", "command", True]),
    lambda inner: (
        st.lists(inner, max_size=2)
        | st.dictionaries(
            st.sampled_from(
                [
                    "id",
                    "sources",
                    "type",
                    "source",
                    "channels",
                    "channel",
                    "start",
                    "duration",
                    "offset",
                    "text",
                    "recording",
                    "supervisions",
                    "recording_id",
                    "audio_filepath",
                    "file_name",
                    "transforms",
                ]
            ),
            inner,
            max_size=6,
        )
    ),
    max_leaves=12,
)
FIXTURE_IS_SHARED = settings(suppress_health_check=[HealthCheck.function_scoped_fixture])


@FIXTURE_IS_SHARED
@given(
    st.sampled_from(["wav.scp", "segments", "a.tsv", "a.csv", "a.jsonl.gz"]),
    st.lists(st.sampled_from(PIECES)),
)
def test_any_text_is_a_listing_or_refused(tmp_path, name, pieces):
    (tmp_path / "wav.scp").write_text("a a.wav")
    content = "".join(pieces).encode()
    (tmp_path / name).write_bytes(
        gzip.compress(content)[: 5 * len(content)] if "gz" in name else content
    )
    with contextlib.suppress(TetrasimError):
        assert all(u.id for u in open_listing(tmp_path / name.replace("segments", "")).utterances())


@FIXTURE_IS_SHARED
@given(
    VALUES,
    st.sampled_from(["id", "sources", "recording", "supervisions", "audio_filepath"]),
    VALUES,
)
def test_any_json_is_a_listing_or_refused(tmp_path, row, key, value):
    row = (
        {"id": "a", "start": 0, "duration": 1, **row, key: value} if isinstance(row, dict) else row
    )
    with contextlib.suppress(TetrasimError):
        found = open_listing(write_rows(tmp_path / "cuts.jsonl", [row])).utterances()
        assert all(isinstance(u.text, str) for u in found)


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("a.tsv", '"client_id"\t"path"\t"sentence"\n"s"\t"a.wav"\t"Say ""b"""\n'),
        ("a.csv", 'Client ID,File Name,Text\ns,a.wav,"Say ""b"" "\n'),
        ("a.json", '[{"audio_filepath": "a.wav",\n"text": "Say \\"b\\"", "speaker": "s"}]'),
    ],
)
def test_listings_as_other_programs_export_them(tmp_path, name, content):
    write_audio(tmp_path / "a.wav", tone(300), 8000)
    (tmp_path / name).write_text(content)
    cli("corpus", tmp_path / name, tmp_path / "out", "-c", "narrowband")
    (row,) = rows(tmp_path / "out" / "manifest.jsonl")
    assert (row["id"], row["text"], row["speaker"]) == ("a.wav", 'Say "b"', "s")


def test_a_side_in_reco2file_and_channel_is_taken_if_the_file_has_sides(here):
    put_tones("call.wav", 400, 1000)
    put_tones("mono.wav", 700)
    put("d/wav.scp", "a cat call.wav |\nb call.wav\nc mono.wav\n")
    put("d/reco2file_and_channel", "a x A\nb y B\nc z B\n")
    cli("corpus", "d", "out", "-c", "narrowband")
    found = [pitches(*read_audio(f"out/audio/{name}.flac")) for name in "abc"]
    assert found == [[400], [1000], [700]]


def test_kaldi_accounts_for_each_line(here):
    put_tones("a.wav", 400)
    put("d/wav.scp", "r a.wav\nspare a.wav\n")
    put("d/segments", "u1 r 0 0.5\nu2 r 0.5 1.4\nu3 r 0.5 1.6\n")
    put("d/text", "U1 one\nu2 two\nu3 three\n")
    put("d/feats.scp", "u1 old.ark:3\n")
    finished = cli("corpus", "d", "out", status=1)
    assert "Read 3 utterances, 2 with text." in finished.out
    assert [row["name"] for row in rows("out/left-out.jsonl")] == ["spare", "U1", "feats.scp"]
    # Kaldi's extract-segments allows half a second past the end.
    assert table(here / "out" / "segments") == {"u1": "r 0.0 0.5", "u2": "r 0.5 1.0"}
    assert "u3: ends 0.6 s after" in cli("features", "d", "features", status=1).err
    put("d/text", "u1 one\nu1 won\n")
    assert "text: the id 'u1' is there twice" in refused("corpus", "d", "out")


def test_kaldis_stm_follows_the_copies(here):
    put_tones("call.wav", 400, 1000)
    put("d/wav.scp", "call-A call.wav\ncall-B call.wav\n")
    put("d/reco2file_and_channel", "call-A call A\ncall-B call B\n")
    put("d/stm", ";; a call\ncall A ann 0 1 <O> one two\ncall B ben 0 1 <O> three\n")
    cli("corpus", "d", "out", "--copies", 2, "--suffix", "-radio")
    words = {"A": ["one", "two"], "B": ["three"]}
    sides = sorted(line.split() for line in table(here / "out" / "reco2file_and_channel").values())
    assert sides == [[f"call-radio-copy{n}", side] for n in (0, 1) for side in "AB"]
    put(
        "hyp.ctm",
        "".join(f"{f} {s} 0.{n} 0.1 {w}\n" for f, s in sides for n, w in enumerate(words[s])),
    )
    scored = json.loads(cli("wer", "out/stm", "hyp.ctm", "--format", "stm", "--json").out)
    assert (scored["wer"], scored["words"]) == (0, 6)


def test_a_suffix_keeps_a_source_and_its_copy_apart(here):
    put_tones("a.wav", 400)
    put("d/wav.scp", "s-1 a.wav\n")
    put("d/text", "s-1 one\n")
    put("d/utt2spk", "s-1 s\n")
    cli("corpus", "d", "out", "--suffix", "-radio", "-c", "tetra-field")
    assert_kaldi_accepts(here / "out")
    found = [table(here / "out" / name) for name in ("text", "utt2spk", "utt2uniq")]
    assert found == [{"s-1-radio": value} for value in ("one", "s", "s-1")]
    cli("corpus", "d", "plain", "-c", "tetra-field")
    assert (
        Path("out/audio/s-1-radio.flac").read_bytes() == Path("plain/audio/s-1.flac").read_bytes()
    )
    assert "another suffix" in refused("corpus", "d", "out", "-c", "tetra-field")


def test_each_side_of_a_lhotse_cut_has_its_own_words_in_order(here):
    put_tones("call.wav", 400, 1000)
    source = {"type": "file", "channels": [0, 1], "source": "call.wav"}
    said = [("two", 0.5, 0), ("yes", 0.2, 1), ("one", 0, 0)]
    cut = {"id": "c", "start": 0, "duration": 1, "channel": [0, 1], "type": "MultiCut"}
    cut["recording"] = {"id": "r", "sources": [source]}
    cut["supervisions"] = [
        {"id": text, "text": text, "start": start, "duration": 0.2, "channel": channel}
        for text, start, channel in said
    ]
    put("d/cuts.jsonl", [cut])
    cli("corpus", "d", "out")
    assert [row["text"] for row in rows("out/manifest.jsonl")] == ["one two", "yes"]
    put("d/supervisions.jsonl", '{"id": "cut of')
    assert "supervisions.jsonl, line 1" in refused("corpus", "d", "other")
