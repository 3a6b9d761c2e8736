import html.parser
import itertools
import re
import shutil
import tomllib
from pathlib import Path

import numpy as np
import pytest
import soundfile
import soxr
from scipy import signal

from tests.helpers import ROOT, cli, db, refused, rows, speech_at, stage, tone, write_rows
from tetrasim import Channel, TetrasimError, load_channel, read_audio, write_audio
from tetrasim.audio.alignment import align
from tetrasim.audio.spectra import log_mel_distance
from tetrasim.calibration.paper import measure_probe
from tetrasim.calibration.probe import find_tones, make_probe
from tetrasim.calibration.result import Calibration
from tetrasim.calibration.surroundings import swing_db
from tetrasim.calibration.verdict import (
    LOUD_NOISE,
    QUIET,
    SOME_NOISE,
    Condition,
    Verdict,
    judge_pairs,
)

HISS = {"type": "noise", "kind": "hiss", "level_db": -66}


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
    tones = make_probe()[find_tones(make_probe()).start :]
    measured = measure_probe(tones, radio(tones, 8000))
    assert db(measured.noise) == pytest.approx(-70, abs=0.2)
    assert np.interp([500, 2000], measured.hz, measured.response_db[1]) == pytest.approx(
        [0, 4], abs=0.3
    )
    assert measured.harmonics_db[1, :3] == pytest.approx([-20, -30, -26], abs=3)
    assert measured.harmonics_db[1, 4:].max() < -45


def test_the_probe_gives_a_fit_of_a_handset_and_the_papers_channel(tmp_path):
    radio = load_channel("tetra-handset", overrides={"level.target_db": None, "level.gain_db": 0})
    sent, received = tmp_path / "p.wav", tmp_path / "r.flac"
    cli("probe", sent)
    y = np.pad(radio(read_audio(sent)[0], 16000), (20000, 3000))
    write_audio(received, soxr.resample(y, 8000, 44100 * 1.0001), 44100)
    shown = cli("calibrate", "--pair", sent, received, "-o", tmp_path / "radio.toml").out
    assert shown.startswith(("Verdict: good", "Verdict: rough"))
    quiet, some_noise, loud_noise = map(int, re.findall(r"Speech in .*: closes (\d+)%", shown))
    assert min(quiet, some_noise) > 80 and loud_noise > 35
    assert "delay 2.500" in shown and "Harmonics 2 to 21" in shown and "Left out" not in shown
    assert resources(tmp_path / "radio.html").count("audio") == 3
    assert "<h2>Verdict: " in (tmp_path / "radio.html").read_text().split("</section>")[0]

    fitted, speech = load_channel(tmp_path / "radio.toml"), speech_at(9000)
    noisy = [stage("noise", kind=kind, snr_db=10)(speech, 8000) for kind in ("hiss", "engine")]
    assert (
        share_closed(radio, fitted, "tetra", [speech]) > 1
    )  # its frames fall where the radio's do
    assert share_closed(radio, fitted, "tetra", noisy) > 1
    assert abs(align(speech, fitted(speech, 8000)).delay) < 8
    for gain in (0.5, 1):  # it answers to level as the radio does, within the range of the probe
        ours, theirs = (db(channel(speech * gain, 8000)) for channel in (fitted, radio))
        assert ours == pytest.approx(theirs, abs=1)
    assert db(fitted(speech / 300, 8000)) == pytest.approx(db(fitted(speech / 100, 8000)), abs=0.3)

    paper = tmp_path / "paper.toml"
    shown = cli(
        "calibrate", "--pair", sent, received, "--paper", "--codec", "none", "-o", paper
    ).out
    assert shown.startswith("Verdict: rough")
    stages = tomllib.loads(paper.read_text())["stage"]
    assert [table["type"] for table in stages] == ["level", "harmonics", "eq", "noise"]
    cli("inspect", sent, received, "-c", paper, "-o", tmp_path / "page.html")
    assert resources(tmp_path / "page.html").count("audio") == 7


def test_the_probe_of_release_0_2_still_fits_and_is_told_what_it_lacks(speech, here):
    """It had 1.9 s of lead and marks, then the tones, and then speech in quiet."""
    times = np.arange(32000) / 8000
    sweep = signal.chirp(times, 60, 4, 3950) * signal.windows.tukey(32000, 0.005)
    sweeps = [np.pad(sweep * 10 ** ((level + 3.01) / 20), (3200, 0)) for level in (-36, -26, -16)]
    old = np.concatenate([np.zeros(15200 + 32000), *sweeps, np.zeros(3200), speech])
    write_audio("old.wav", old, 8000)
    radio = Channel([{"type": "eq", "points": [[200, -15], [1000, 0], [3000, 6]]}, HISS])
    write_audio("got.wav", radio(old, 8000), 8000)
    shown = cli("calibrate", "--pair", "old.wav", "got.wav", "--codec", "none", "-o", "r.toml").out
    assert shown.startswith("Verdict: rough") and "cannot show what the radio does" in shown
    assert "Speech in loud noise: not recorded" in shown and "Next: Send `tetrasim probe`" in shown
    assert "1000 Hz +0.0, 2000 Hz +3.8" in shown.replace("-0.0", "+0.0")


def test_a_failed_fit_is_an_error_and_writes_only_its_page(speech, here):
    """No part of the chain can follow a gain that jumps about at random."""
    gains = np.repeat(10 ** np.random.default_rng(0).uniform(-0.7, 0, 200), 600)[: len(speech)]
    write_audio("sent.wav", speech, 8000)
    write_audio("got.wav", speech * gains, 8000)
    command = ["calibrate", "--pair", "sent.wav", "got.wav", "--codec", "none", "-o", "r.toml"]
    failed = cli(*command, status=1)
    assert failed.out.startswith("Verdict: failed") and "--force" in failed.err
    assert sorted(path.name for path in here.glob("r*")) == ["r.html"]
    cli(*command, "--force")
    assert "# Verdict: failed" in (here / "r.toml").read_text()
    with pytest.raises(TetrasimError, match="the fit failed"):
        Calibration([], "", Verdict("failed", "")).save("other.toml")


@pytest.mark.parametrize(
    ("shares", "flawed", "grade"),
    [
        ((0.9, 0.8, 0.76), 0, "good"),
        ((0.9, 0.8, 0.76), 0.4, "rough"),
        ((0.99, 0.99, 0.7), 0, "rough"),
        ((0.99, 0.99), 0, "rough"),
        ((0.99, 0.99, 0.1), 0, "failed"),
        ((0.6, 0.4, 0.4), 0, "failed"),
        ((), 0, "failed"),
    ],
)
def test_the_verdict_follows_the_worst_condition(shares, flawed, grade):
    named = zip((QUIET, SOME_NOISE, LOUD_NOISE), shares, strict=False)
    conditions = [Condition(name, 20, 6, 6 - 2 * share, 4) for name, share in named]
    assert judge_pairs(conditions, flawed).grade == grade


@pytest.fixture
def an4(data):
    return [data / "an4" / row["audio_filepath"] for row in rows(data / "an4" / "train.jsonl")]


def stand_in(name):
    pytest.importorskip("sox")
    if not shutil.which("sox"):
        pytest.skip("SoX is not installed")
    return load_channel(ROOT / "recipes" / "radios" / f"{name}.toml")


def in_noise(data, speech, share=1):
    noise = {"file": str(data / "noise"), "snr_db": {"uniform": [5, 20]}, "probability": share}
    return [stage("noise", **noise)(x, 8000) for x in speech]


def test_the_black_box_lowers_steady_noise_more_than_speech(speech):
    pytest.importorskip("black_boxes", reason="needs the package in recipes/black_boxes")
    suppressor, noise = stage("speexdsp"), Channel([HISS | {"level_db": -40}])(0 * speech, 8000)
    assert db(suppressor(noise, 8000)[24000:]) < -48
    assert db(suppressor(speech, 8000)) == pytest.approx(db(speech), abs=3)


@pytest.mark.slow
def test_another_makers_suppressor_is_fitted_as_a_black_box(data, an4, here):
    pytest.importorskip("black_boxes", reason="needs the package in recipes/black_boxes")
    radio, arguments = stand_in("speex"), []
    minute = np.concatenate([read_audio(path, 8000)[0] for path in an4[:480:19]])[:480000]
    for name, x in {"probe": make_probe(), "minute": minute}.items():
        write_audio(f"{name}.wav", x, 8000)
        write_audio(f"{name}-got.wav", radio(x, 8000), 8000)
        arguments += ["--pair", f"{name}.wav", f"{name}-got.wav"]
    cli("calibrate", *arguments, "-o", "c.toml")
    unseen = [read_audio(path, 8000)[0] for path in an4[500::9]]
    assert share_closed(radio, load_channel("c.toml"), "tetra", unseen) > 0.8
    assert share_closed(radio, load_channel("c.toml"), "tetra", in_noise(data, unseen)) > 0.6


def test_logs_give_the_radio_its_losses_its_surroundings_and_the_spread_of_gains(data, an4, here):
    radio, rng = stand_in("console"), np.random.default_rng(0)
    link = {"type": "loss", "rate": 0.08, "frames_per_packet": 2}
    lossy = load_channel(radio.sources[0], overrides={"codec.link": link})
    speech = [read_audio(path, 8000)[0] for path in an4[:260:2]]
    for number, x in enumerate(in_noise(data, speech, 0.4)):
        y = lossy(x, 8000) * 10 ** (rng.uniform(-18, 0) / 20)
        write_audio(f"logs/{number}.wav", np.pad(y, 8000), 8000)  # squelched around it
    write_rows(here / "like.jsonl", [{"audio_filepath": str(path)} for path in an4[260:490:3]])
    shown = cli("calibrate", "--received", "logs", "--like", "like.jsonl", "-o", "c.toml").out
    assert shown.startswith("Verdict: rough") and "c-surroundings.toml" in shown

    stages = {
        s.get("label", s["type"]): s for s in tomllib.loads(Path("c.toml").read_text())["stage"]
    }
    assert stages["recording-level"]["gain_db"]["uniform"] == pytest.approx([-9, 9], abs=3)
    assert 0.04 < stages["codec"]["link"]["rate"] < 0.12
    (around,) = tomllib.loads(Path("c-surroundings.toml").read_text())["stage"]
    assert 0.2 < around["probability"] < 0.55
    unseen = [read_audio(path, 8000)[0] for path in an4[500::12]]
    # The stage's SNR is of the noise that got through the radio, and so is not the 5 to 20 dB above.
    # What must agree is how far the speech stands out afterwards.
    noisy = load_channel(
        ["c-surroundings.toml", "c.toml"], overrides={"surroundings.probability": 1}
    )
    real, simulated, quiet = (
        np.median([swing_db(channel(x, 8000)) for x in clips])
        for channel, clips in ((lossy, in_noise(data, unseen)), (noisy, unseen), (lossy, unseen))
    )
    assert abs(simulated - real) < 0.5 * (quiet - real)
    bare = load_channel("c.toml", overrides={"codec.link": None})
    assert share_closed(radio, bare, "tetra", unseen) > 0.7


@pytest.mark.parametrize("kind", ["hiss", "engine", "wind", "siren", "beeps", "squelch"])
def test_logs_without_speech_are_refused(kind, clip, here):
    opened = np.arange(240000) % 8000 < 4000
    if kind in ("beeps", "squelch"):
        sound = (
            tone(1000, 30) if kind == "beeps" else np.random.default_rng(0).normal(0, 0.1, 240000)
        )
        x = Channel([HISS])(sound * opened, 8000)
    else:
        x = stage("noise", kind=kind, level_db=-26)(np.zeros(240000), 8000) * (0.1 + opened)
    write_audio("log.wav", load_channel("tetra")(x, 8000), 8000)
    message = refused("calibrate", "--received", "log.wav", "--like", clip, "-o", "c.toml")
    assert "s of speech in the recordings" in message


def test_a_real_radio_and_its_overdrive_are_predicted_for_a_talker_left_out(data, tmp_path):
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
    assert log_mel_distance(real, simulated) < 3.6
    for x, y in unseen:  # from 0.99 at the lowest volume to 0.23 at the highest
        ours, theirs = (signal.coherence(x, z, nperseg=512)[1] for z in (fitted(x, 8000), y))
        assert np.median(ours[26:192]) == pytest.approx(np.median(theirs[26:192]), abs=0.2)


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
