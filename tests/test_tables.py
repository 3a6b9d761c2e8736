"""Listings that are tables, and accounting for all that a source holds."""

import csv
import json
import os
import shutil
import zipfile
from pathlib import Path

import numpy as np
import pytest
import soundfile
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from tests.helpers import cli, pitches, put, put_tones, refused, rows, tone
from tetrasim import TetrasimError, transform_corpus, write_audio
from tetrasim.corpus.formats import open_listing
from tetrasim.corpus.loading import distinct_utterances, load_utterances

SAID = "unit four is clear"
pytestmark = pytest.mark.usefixtures("here")


def corpus(source, *options, status=0):
    finished = cli("corpus", source, "out", "-c", "narrowband", "-j", 1, *options, status=status)
    return finished.out + finished.err


def heard(source):
    """Each utterance's text, pitches and duration, as our commands load it."""
    speech = load_utterances(distinct_utterances(source))
    return [(u.text, pitches(x, rate), round(len(x) / rate, 3)) for u, x, rate in speech]


def cells(path, **dialect):
    with open(path, newline="", encoding="utf-8") as file:
        return list(csv.DictReader(file, **dialect))


@pytest.fixture
def audio():
    """A second at 400 Hz and one at 1000 Hz."""
    write_audio("in/wavs/a.wav", np.append(tone(400, rate=16000), tone(1000, rate=16000)), 16000)


WHOLE, SECOND_HALF = [(SAID, [400, 1000], 2)], [(SAID, [1000], 1)]
A = "wavs/a.wav"
FORMS = {
    "manifest.jsonl": ([{"audio_filepath": A, "duration": 2, "text": SAID}], WHOLE),
    "train_manifest.json": ([{"audio_filename": A, "normalized_text": SAID}], WHOLE),
    "cut.jsonl": ([{"audio_filepath": A, "duration": 1, "text": SAID}], [(SAID, [400], 1)]),
    "rest.jsonl": ([{"audio_filepath": A, "offset": 1, "duration": 0, "text": SAID}], SECOND_HALF),
    "endless.json": ([{"audio_filepath": A, "duration": 100000, "text": SAID}], WHOLE),
    "metadata.csv": (f"a|unit 4 is clear|{SAID}\n", WHOLE),
    "metadata.jsonl": ([{"audio_file_name": A, "start": 1, "transcription": SAID}], WHOLE),
    "saved.csv": (f'My calls\n"a";"{SAID}";\n', WHOLE),
    "filelist.csv": (f"{A}|{SAID}\n", WHOLE),
    "brain.csv": (f"ID,duration,wav,spk_id,wrd\nu,2.0,$data_root/{A},s,{SAID}\n", WHOLE),
    "samples.csv": (f"ID,duration,wav,start,stop,wrd\nu,1,{A},16000,32000,{SAID}\n", SECOND_HALF),
    "seconds.csv": (f"ID,duration,start,stop,wav,words\nu,1,1.0,2.0,{A},{SAID}\n", SECOND_HALF),
    "brain.json": (json.dumps({"u": {"wav": "{data_root}/" + A, "words": SAID}}, indent=2), WHOLE),
    "part.json": (
        json.dumps({"u": {"wav": {"file": A, "start": 16000}, "wrd": SAID}}),
        SECOND_HALF,
    ),
    "data.list": ([{"key": "u", "wav": A, "txt": SAID, "start": 1, "end": 2}], SECOND_HALF),
    "asr.tsv": (f"id\taudio\tn_frames\ttgt_text\nu\t{A}\t32000\t{SAID}\n", WHOLE),
    "st.tsv": (f"id\taudio\tn_frames\ttgt_text\tsrc_text\nu\t{A}\t200\tja gut\t{SAID}\n", WHOLE),
    "deepspeech.csv": (f"wav_filename,wav_filesize,transcript\n{A},64044,{SAID}\n", WHOLE),
    "sheet.csv": (f"Calls\nFile;Start;End;Text\n{A};1,00;2,00;{SAID}\n;;;\n", SECOND_HALF),
}


@pytest.mark.parametrize("name", FORMS)
@pytest.mark.parametrize("as_folder", [False, True])
def test_each_form_is_read_and_written_back(audio, name, as_folder):
    content, expected = FORMS[name]
    put(f"in/{name}", content)
    source = "in" if as_folder else f"in/{name}"
    assert heard(source) == expected
    assert "Read 1 utterance, 1 with text." in corpus(source, "--copies", 2)
    shutil.rmtree("in")  # so nothing can still lead to the clean audio
    for written in (f"out/{name}", "out/manifest.jsonl", "out"):
        assert heard(written) == expected * 2
    assert not Path("out/left-out.jsonl").exists()


def test_ljspeech_finds_wav_files_under_its_ids(audio):
    put("in/metadata.csv", 'a|"Unit 4," he said|"Unit four," he said\n')
    corpus("in", "--suffix", "-radio")
    assert (
        Path("out/metadata.csv").read_text() == 'a-radio|"Unit 4," he said|"Unit four," he said\n'
    )
    assert soundfile.info("out/wavs/a-radio.wav").samplerate == 8000


def test_counts_of_samples_follow_the_new_rate(audio):
    for name in ("samples.csv", "part.json", "asr.tsv", "st.tsv", "deepspeech.csv"):
        put(f"in/{name}", FORMS[name][0])
    corpus("in")
    (row,) = cells("out/samples.csv")
    assert (row["ID"], row["start"], row["stop"], row["duration"]) == ("u", "8000", "16000", "1")
    assert os.path.isabs(row["wav"])
    part = json.loads(Path("out/part.json").read_text())["u"]["wav"]
    assert (part["start"], part["stop"]) == (8000, 16000)
    frames = [cells(f"out/{name}.tsv", delimiter="\t")[0]["n_frames"] for name in ("asr", "st")]
    assert frames == ["16000", "200"]
    (row,) = cells("out/deepspeech.csv")
    assert int(row["wav_filesize"]) == Path("out", row["wav_filename"]).stat().st_size


def test_fairseqs_labels_stay_in_step_with_its_paths(audio, here):
    put_tones("in/wavs/c.wav", 700)
    put("lists/train.tsv", f"{here}/in/wavs\na.wav\t32000\ngone.wav\t9\nc.wav\t16000\n")
    put("lists/train.ltr", "A B | C |\nG |\nD |\n")
    corpus("lists/train.tsv", status=1)
    assert Path("out/train.tsv").read_text() == f"{here}/out\na.flac\t16000\nc.flac\t8000\n"
    assert Path("out/train.ltr").read_text() == "A B | C |\nD |\n"
    assert heard("out/train.tsv") == [("AB C", [400, 1000], 2), ("D", [700], 1)]
    put("lists/train.ltr", "A |\nB |\n")
    assert "line 4: its .ltr file has ended" in refused("features", "lists/train.tsv", "f")


def test_audio_inside_an_archive(audio):
    data = Path("in", A).read_bytes()
    with zipfile.ZipFile("all.zip", "w") as archive:
        archive.writestr("a.wav", data)
    start = Path("all.zip").read_bytes().index(b"RIFF")
    put("a.tsv", f"id\taudio\tn_frames\ttgt_text\nu\tall.zip:{start}:{len(data)}\t9\t{SAID}\n")
    assert heard("a.tsv") == WHOLE
    put_tones("b.wav", 700)
    Path("wav.ark").write_bytes(b"u " + data + b"v " + Path("b.wav").read_bytes())
    put("kaldi/wav.scp", f"u wav.ark:2\nv wav.ark:{len(data) + 4}\n")
    corpus("kaldi")
    assert heard("out") == [("", [400, 1000], 2), ("", [700], 1)]


@pytest.mark.parametrize(
    ("name", "content", "cause", "option"),
    [
        ("a.csv", f"file,caption\n{A},{SAID}\n", "--column text=NAME", "text=caption"),
        ("a.csv", f"clip,text\n{A},{SAID}\n", "--column audio=NAME", "audio=clip"),
        ("metadata.csv", f"clip,text\n{A},{SAID}\n", "--column audio=NAME", "audio=Clip"),
        ("a.csv", f"file,audio,text\n{A},b.wav,{SAID}\n", "file or audio could be", "audio=file"),
        ("a.csv", f"{A}|{SAID}|7\n", "--column text=2", "text=2"),
        ("a.tsv", f"client_id\tpath\tsaid\ns\t{A}\tclear\n", "line 1: none of", "text="),
    ],
)
def test_what_cannot_be_told_is_asked_for(audio, name, content, cause, option):
    put(f"in/{name}", content)
    source = "in" if name == "metadata.csv" else f"in/{name}"
    assert cause in refused("corpus", source, "out")
    corpus(source, "--column", option)
    assert rows("out/manifest.jsonl")[0]["text"] == (SAID if option != "text=" else "")


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("a.tsv", f'client_id\tpath\tsentence\ns\t{A}\t"two\nlines"\n', "line 3: 1 cells"),
        ("a.tsv", f'path\tsentence\tup\tdown\n{A}\t"two\nlines"\t1\t0\n', "line 2: .*line break"),
        ("a.csv", f'file,text\n{A},"open\nb.wav,shut"\n', "line 2: a quote is not closed"),
        ("a.csv", f"file,text\n{A},yes\nb.wav\n", "line 3: 1 cells, but 2 columns"),
        ("a.csv", f"file,Text,text\n{A},a,b\n", "text is there twice"),
        ("a.csv", f"file,start,end,text\n{A},2,1,a\n", "line 2: does not end after"),
        ("a.csv", f"ID,duration,wav,start,stop\nu,9,{A},0.5,1.5\n", "neither samples nor seconds"),
        ("a.jsonl", [{"audio_filepath": A, "channel_selector": [0, 1]}], "must be one track"),
        ("a.jsonl", [{"audio_filepath": A, "text": ["a", "b"]}], "text must be text"),
        ("a.jsonl", [{"audio_filepath": A, "text_filepath": "gone.txt"}], "line 1: .*gone.txt"),
        ("a.csv", f"file,text\n{A},a\n\nb.wav,M\udcfcller\n", "line 4: not UTF-8"),
    ],
)
def test_a_row_that_cannot_be_read_is_named(audio, name, content, cause):
    if isinstance(content, str):
        Path("in", name).write_bytes(os.fsencode(content))
    else:
        put(f"in/{name}", content)
    with pytest.raises(TetrasimError, match=cause):
        transform_corpus(f"in/{name}", "out")
    assert not Path("out").exists()


def test_an_audiofolder_keeps_its_ids_and_names_what_it_drops():
    for split, hz in (("train", 400), ("test", 1000)):
        put_tones(f"in/{split}/a.wav", hz)
        put_tones(f"in/{split}/noisy.wav", 700)
        row = {"file_name": "a.wav", "id": 0, "text": split, "noisy_file_name": "noisy.wav"}
        put(f"in/{split}/metadata.jsonl", [row])
    said = corpus("in")
    assert "(a second column of files): noisy_file_name" in said
    assert "(audio that no listing names): test/noisy.wav, train/noisy.wav" in said
    assert rows("out/train/metadata.jsonl") == [{"file_name": "a.flac", "id": 0, "text": "train"}]
    assert [row["id"] for row in rows("out/manifest.jsonl")] == ["test/0", "train/0"]

    datasets = pytest.importorskip("datasets")
    pytest.importorskip("torchcodec")
    loaded = datasets.load_dataset("audiofolder", data_dir="out", cache_dir="cache")
    (row,) = loaded["test"]
    assert (row["id"], row["text"]) == (0, "test")
    assert pitches(row["audio"]["array"], row["audio"]["sampling_rate"]) == [1000]


def test_common_voice_without_suffixes_and_with_stray_spaces():
    put_tones("in/clips/a.mp3", 400)
    put_tones("in/clips/b.mp3", 400)
    put("in/train.tsv", "client_id\tpath\tsentence\nann \ta\tone\nann\tb.mp3\ttwo\n")
    put("in/validated.tsv", "client_id\tpath\tsentence\nann\tb.mp3\ttoo\n")
    put("in/dev.tsv", "client_id\tpath\tsentence\n")
    assert "b.mp3 in validated.tsv" in corpus("in")
    assert [(r["speaker"], r["text"]) for r in rows("out/manifest.jsonl")] == [
        ("ann", "one"),
        ("ann", "two"),
    ]
    assert Path("out/train.tsv").read_text().splitlines()[1] == "ann\ta.flac\tone"
    assert Path("out/dev.tsv").read_text() == "client_id\tpath\tsentence\n"


@pytest.mark.parametrize("selector", [1, "1", "B", "right", [1]])
def test_a_side_is_taken_and_its_selector_goes(selector):
    put_tones("call.wav", 400, 1000)
    put("m.json", [{"audio_filepath": "call.wav", "channel": selector}])
    corpus("m.json")
    assert heard("out/m.json") == [("", [1000], 1)]
    assert "channel" not in rows("out/m.json")[0]


@pytest.fixture
def nemo_manifest(audio, here, monkeypatch):
    monkeypatch.setenv("HOME", str(here / "home"))
    put_tones("home/b.wav", 700)
    put_tones("c.wav", 1500)
    put("said.txt", f"{SAID}\n")
    listed = [
        {"audio_filename": A, "audio_filepath": "other.wav", "duration": 0.5, "text": "a"},
        {"audio_filepath": A, "duration": 2.0, "text_filepath": "said.txt"},
        {"audio_filepath": A, "offset": 1.0, "duration": 0.25, "normalized_text": "b"},
        {"audio_filepath": "~/b.wav", "duration": 30.0, "text": "c", "transcript": "not this"},
        {"audio_filepath": "c.wav", "duration": 1.0},
    ]
    return put("in/m.json", listed)


AS_NEMO = [("a", [400], 0.5), WHOLE[0], ("b", [1000], 0.25), ("c", [700], 1), ("", [1500], 1)]


def test_nemos_fields_mean_what_they_mean_to_nemo(nemo_manifest):
    assert heard(nemo_manifest) == AS_NEMO
    assert "Shorter than listed, so the text may say more than the audio: ~/b.wav" in corpus(
        nemo_manifest
    )
    assert heard("out/m.json") == AS_NEMO
    assert [row["id"] for row in rows("out/m.json")][:3] == [A, f"{A}~2", f"{A}@1.0"]


def test_nemo_reads_the_same(nemo_manifest):
    manifest = pytest.importorskip("nemo.collections.common.parts.preprocessing.manifest")
    from nemo.collections.asr.parts.preprocessing.segment import AudioSegment

    corpus(nemo_manifest)
    for path, rate in ((nemo_manifest, 16000), ("out/m.json", 8000), ("out/manifest.jsonl", 8000)):
        found = []
        for item in manifest.item_iter(str(path)):
            times = {"offset": item["offset"] or 0, "duration": item["duration"]}
            x = AudioSegment.from_file(item["audio_file"], **times).samples
            found.append((item["text"], pitches(x, rate), len(x) / rate))
        assert found == AS_NEMO


def test_a_tree_accounts_for_every_file():
    for name in ("a", "b", "c", ".hidden"):
        put_tones(f"in/{name}.wav", 400)
    put("in/a.txt", f"{SAID}\n")
    put("in/b.txt", "0 16000 times as in TIMIT\n")
    put("in/notes.json", '{"made": "today"}')
    os.mkfifo("in/p.wav")
    said = corpus("in")
    assert "Read 3 utterances, 1 with text." in said
    left_out = {row["name"]: row["reason"] for row in rows("out/left-out.jsonl")}
    assert sorted(left_out) == [".hidden.wav", "b.txt", "notes.json", "p.wav"]
    assert all(name in said for name in left_out) and "pipe" in left_out["p.wav"]
    assert Path("out/a.txt").read_text() == f"{SAID}\n"
    assert "p.wav" in cli("features", "in", "features", "-j", 1).err
    put("m.jsonl", [{"audio_filepath": "in/p.wav"}])
    assert "a pipe" in cli("corpus", "m.jsonl", "other", status=1).err


def test_a_root_says_where_paths_start(audio):
    put("far/away/below/here/a.csv", f"ID,wav,wrd\nu,$root/{A},{SAID}\n")
    corpus("far/away/below/here/a.csv", "--root", "in")
    assert heard("out/a.csv") == WHOLE
    assert "has no column no" in refused("features", "out/a.csv", "f", "--column", "id=no")


TEXTS = st.text(st.sampled_from("aé ,;\"'|\t\n\\"), min_size=1, max_size=8).map(str.strip)


@settings(suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(st.lists(TEXTS, min_size=1, max_size=4), st.sampled_from(",;\t"), st.booleans())
def test_whatever_a_csv_writer_wrote_is_read_back(texts, separator, quote_all):
    with open("a.csv", "w", newline="", encoding="utf-8") as file:
        writer = csv.writer(file, delimiter=separator, quoting=int(quote_all))
        writer.writerows([("file", "text"), *((f"{n}.wav", text) for n, text in enumerate(texts))])
    assert [utterance.text for utterance in open_listing("a.csv").utterances()] == texts
