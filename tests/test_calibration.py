import html.parser
import itertools
import shutil
import tomllib

import numpy as np
import pytest
import soundfile
import soxr

from tests.helpers import ROOT, cli, db, refused, rows, speech_at, stage, write_rows
from tetrasim import Channel, TetrasimError, load_channel, read_audio, write_audio
from tetrasim.audio.alignment import align
from tetrasim.audio.spectra import log_mel_distance
from tetrasim.calibration.probe import make_probe, measure_probe


def share_closed(radio, fitted, codec, utterances):
    """Of the log-mel distance between the codec alone and the radio's own repeatability."""
    distances = []
    for x in utterances:
        real, again = radio(x, 8000), radio(np.pad(x, (77, 0)), 8000, seed=1)[77:]
        others = stage("codec", name=codec)(x, 8000), again, fitted(x, 8000, seed=2)
        distances.append([log_mel_distance(real, y) for y in others])
    plain, repeat, ours = np.sqrt(np.square(distances).mean(axis=0))
    return (plain - ours) / (plain - repeat)


def resources(path):
    found = []
    parser = html.parser.HTMLParser()
    parser.handle_starttag = lambda tag, pairs: found.extend(
        (tag, v) for k, v in pairs if k in ("src", "href")
    )
    parser.feed(path.read_text("utf-8"))
    assert all(url.startswith("data:") for _, url in found)
    return [tag for tag, _ in found]


@pytest.mark.parametrize("codec", ["tetra", "amr475"])
@pytest.mark.parametrize(("delay", "drift"), [(0, 0), (61234, 3e-4), (-3000, -1e-3)])
def test_delay_and_drift_are_found_through_a_codec(speech, codec, delay, drift):
    sent = np.concatenate([speech, speech[::-1]])
    y = soxr.resample(-0.1 * stage("codec", name=codec)(sent, 8000), 8000, 8000 * (1 + drift))
    y = np.pad(y, (max(delay, 0), 900))[max(-delay, 0) :]
    found = align(sent, y + np.random.default_rng(0).normal(0, 5e-4, len(y)).astype("f4"))
    assert found.delay == pytest.approx(delay, abs=8)
    assert found.drift == pytest.approx(drift, abs=4e-5)


def test_pairs_that_do_not_belong_together_are_refused(speech, tmp_path):
    write_audio(tmp_path / "a.wav", speech[:50000], 8000)
    for other in (speech[56000:], speech[::-1], np.random.default_rng(0).normal(0, 0.1, 90000)):
        write_audio(tmp_path / "b.wav", other, 8000)
        message = refused(
            "calibrate", "--pair", tmp_path / "a.wav", tmp_path / "b.wav", "-o", tmp_path / "c.toml"
        )
        assert "b.wav: these do not belong together" in message
    assert not (tmp_path / "c.toml").exists()


def test_other_words_of_the_same_talker_are_refused(data):
    clips = [
        read_audio(data / "an4" / row["audio_filepath"], 8000)[0]
        for row in rows(data / "an4" / "train.jsonl")[:200:2]
    ]
    clips, radio = [x for x in clips if len(x) > 16000], load_channel("tetra-radio")
    for x, other in itertools.pairwise(clips):
        assert abs(align(x, radio(x, 8000)).delay) < 16
        with pytest.raises(TetrasimError):
            align(x, radio(other, 8000))


def test_the_probe_measures_a_known_radio():
    points = [[100, -12], [500, 0], [2000, 4], [3900, -6]]
    radio = Channel(
        [
            {"type": "harmonics", "levels_db": [-20, -30, -26]},
            {"type": "eq", "points": points},
            {"type": "noise", "kind": "hiss", "level_db": -70},
        ]
    )
    probe = make_probe().samples
    measured = measure_probe(probe, radio(probe, 8000))
    assert db(measured.noise) == pytest.approx(-70, abs=0.2)
    assert np.interp([500, 2000], measured.hz, measured.response_db[1]) == pytest.approx(
        [0, 4], abs=0.3
    )
    assert measured.harmonics_db[1, :3] == pytest.approx([-20, -30, -26], abs=3)
    assert measured.harmonics_db[1, 4:].max() < -45


def test_the_probe_gives_a_fitted_channel_the_papers_and_pages(tmp_path):
    radio, sent, received = (
        load_channel("tetra-radio", overrides={"level.target_db": None, "level.gain_db": 0}),
        tmp_path / "p.wav",
        tmp_path / "r.flac",
    )
    cli("probe", sent)
    y = np.pad(radio(read_audio(sent)[0], 16000), (20000, 3000))
    write_audio(received, soxr.resample(y, 8000, 44100 * 1.0001), 44100)
    shown = cli("calibrate", "--pair", sent, received, "-o", tmp_path / "radio.toml").out
    assert "delay 2.500" in shown
    assert "Harmonics 2 to 21" in shown
    assert resources(tmp_path / "radio.html").count("audio") == 3

    fitted, speech = load_channel(tmp_path / "radio.toml"), speech_at(9000)
    assert share_closed(radio, fitted, "tetra", [speech]) > 0.9
    for gain in (0.5, 1):  # it answers to level as the radio does, within the range of the probe
        assert db(fitted(speech * gain, 8000)) == pytest.approx(
            db(radio(speech * gain, 8000)), abs=1
        )
    assert db(fitted(speech / 300, 8000)) == pytest.approx(db(fitted(speech / 100, 8000)), abs=0.3)

    cli(
        "calibrate",
        "--pair",
        sent,
        received,
        "--paper",
        "--codec",
        "none",
        "-o",
        tmp_path / "paper.toml",
    )
    stages = tomllib.loads((tmp_path / "paper.toml").read_text())["stage"]
    assert [table["type"] for table in stages] == ["level", "harmonics", "eq", "noise"]
    cli("inspect", sent, received, "-c", tmp_path / "paper.toml", "-o", tmp_path / "page.html")
    assert resources(tmp_path / "page.html").count("audio") == 6


@pytest.fixture
def an4(data):
    return [data / "an4" / row["audio_filepath"] for row in rows(data / "an4" / "train.jsonl")]


def stand_in(name):
    pytest.importorskip("sox")
    if not shutil.which("sox"):
        pytest.skip("SoX is not installed")
    return load_channel(ROOT / "recipes" / "radios" / f"{name}.toml")


def test_a_black_box_is_fitted_from_speech(an4, tmp_path):
    radio, x = stand_in("vehicle"), np.concatenate([read_audio(p, 8000)[0] for p in an4[3:420:19]])
    write_audio(tmp_path / "s.wav", x, 8000)
    write_audio(tmp_path / "r.wav", radio(x, 8000), 8000)
    cli("calibrate", "--pair", tmp_path / "s.wav", tmp_path / "r.wav", "-o", tmp_path / "c.toml")
    unseen = [read_audio(path, 8000)[0] for path in an4[500::12]]
    assert share_closed(radio, load_channel(tmp_path / "c.toml"), "tetra", unseen) > 0.92


def test_a_black_box_is_fitted_from_its_traffic_with_the_spread_between_recordings(an4, tmp_path):
    radio, rng = stand_in("handheld"), np.random.default_rng(0)
    for number, path in enumerate(an4[:250:3]):
        y = radio(read_audio(path, 8000)[0], 8000) * 10 ** (rng.uniform(-18, 0) / 20)
        write_audio(
            tmp_path / "logs" / f"{number}.wav", np.pad(y, 8000), 8000
        )  # squelched around it
    like = write_rows(
        tmp_path / "like.jsonl", [{"audio_filepath": str(path)} for path in an4[260:490:3]]
    )
    cli(
        "calibrate",
        "--received",
        tmp_path / "logs",
        "--like",
        like,
        "--codec",
        "amr475",
        "-o",
        tmp_path / "c.toml",
    )
    last = tomllib.loads((tmp_path / "c.toml").read_text())["stage"][-1]
    assert last["gain_db"]["uniform"] == pytest.approx([-9, 9], abs=2.5)
    unseen = [read_audio(path, 8000)[0] for path in an4[500::12]]
    assert share_closed(radio, load_channel(tmp_path / "c.toml"), "amr475", unseen) > 0.7


def test_a_real_radio_is_predicted_for_a_talker_left_out(data, tmp_path):
    folder, pairs, unseen = data / "radio" / "fm-radio-pairs", [], []
    for number, row in enumerate(rows(folder / "pairs.jsonl")):
        x = read_audio(folder / row["clean"], 8000)[0] * 10 ** (row["playback_level_db"] / 20)
        soundfile.write(tmp_path / f"{number}.wav", x, 8000, "FLOAT")
        if row["talker"] == "M3":
            y = read_audio(folder / row["received"], 8000)[0][round(8 * row["delay_ms"]) :]
            unseen.append((x[: len(y)], y[: len(x)]))
        else:
            pairs += ["--pair", tmp_path / f"{number}.wav", folder / row["received"]]
    cli("calibrate", *pairs, "--codec", "none", "-o", tmp_path / "c.toml")
    fitted = load_channel(tmp_path / "c.toml")
    simulated, real = map(
        np.concatenate, zip(*((fitted(x, 8000), y) for x, y in unseen), strict=True)
    )
    assert log_mel_distance(real, simulated) < 4.5


def test_the_page_shows_losses_and_keeps_names_as_text(clip, tmp_path):
    odd = clip.rename(tmp_path / "<img src=x> $\\frac$.flac")
    cli(
        "inspect",
        odd,
        "-c",
        "tetra-field",
        "--set",
        "codec.link.es_n0_db=6",
        "-o",
        tmp_path / "p.html",
    )
    assert resources(tmp_path / "p.html").count("audio") >= 8
    page = (tmp_path / "p.html").read_text("utf-8")
    assert "raw_bit_error_rate" in page
    assert "lost frames are marked" in page
