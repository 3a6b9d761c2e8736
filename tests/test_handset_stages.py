"""The stages `suppressor`, `agc` and `fitted-gain`, and the numerics under them."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import ndimage, special

from tests.helpers import db, lag, snr, speech_at, stage, tone
from tests.references import FILE
from tetrasim import TetrasimError
from tetrasim.audio.bands import Frames
from tetrasim.audio.levels import active_level_db
from tetrasim.audio.presence import speech_share
from tetrasim.numerics.networks import UNITS, gated_recurrence, product
from tetrasim.numerics.running import running_minimum
from tetrasim.stages.fitted_gain import KIND, SHAPES, save_layers
from tetrasim.storage.archives import save_archive

RATES = [4000, 8000, 11025, 16000, 48000]


def hiss(count, level_db):
    return np.random.default_rng(0).normal(0, 10 ** (level_db / 20), count).astype("f4")


@given(st.sampled_from([1000, *RATES]), st.integers(1, 3000))
def test_frames_with_unit_gains_give_the_audio_back(rate, count):
    frames = Frames(x := hiss(count, -20), rate)
    assert frames.weighted(np.ones_like(frames.power)) == pytest.approx(x, abs=1e-6)


@given(st.integers(1, 40), st.integers(0, 50), st.integers(0, 50))
def test_the_running_minimum_is_scipys(count, back, ahead):
    x, size = hiss(count, 0), back + 1 + ahead
    expected = ndimage.minimum_filter1d(x, size, mode="constant", cval=0.5, origin=back - size // 2)
    assert np.array_equal(running_minimum(x, back, ahead, 0.5), expected)


def test_the_layers_follow_their_formulas():
    rng = np.random.default_rng(0)
    shapes = (9, 7), (8, 3 * UNITS), (UNITS + 1, 3 * UNITS)
    x, w, u = (rng.normal(0, 0.3, shape).astype("f4") for shape in shapes)
    assert product(x, w[:7, :5]) == pytest.approx(x @ w[:7, :5], abs=1e-5)
    state = np.zeros(UNITS)
    for row, ours in zip(x[::-1], gated_recurrence(x, w, u, backward=True)[::-1], strict=True):
        given, own = np.split(row @ w[:-1] + w[-1], 3), np.split(state @ u[:-1] + u[-1], 3)
        reset, keep = (special.expit(given[i] + own[i]) for i in range(2))
        state = (1 - keep) * np.tanh(given[2] + reset * own[2]) + keep * state
        assert ours == pytest.approx(state, abs=1e-3)


@pytest.mark.parametrize("rate", RATES)
@pytest.mark.parametrize("network", [0, 1])
def test_the_suppressor_lowers_noise_by_its_depth_and_keeps_speech(rate, network):
    clean = np.pad(speech_at(rate), (2 * rate, 0))
    noisy = clean + hiss(len(clean), active_level_db(clean, rate) - 10)
    y = stage("suppressor", depth_db=12, network=network)(noisy, rate)
    assert db(y[rate : 2 * rate]) - db(noisy[rate : 2 * rate]) == pytest.approx(-12, abs=1.5)
    assert snr(clean, y) > snr(clean, noisy) + (1 if rate >= 8000 else 0.5)
    assert lag(clean, y) == 0


def test_the_suppressor_lets_noise_through_until_it_has_settled():
    y = stage("suppressor", settle_ms=1000)(x := hiss(24000, -30), 8000)
    assert db(y[:4000]) - db(x) == pytest.approx(0, abs=0.5)
    assert db(y[16000:]) - db(x) == pytest.approx(-15, abs=1.5)


def test_the_network_finds_speech_in_recorded_noise_that_it_has_not_heard(data, speech):
    errors, guesses = [], []
    for key in "abcdefgh":
        noisy = stage("noise", file=str(data / "noise"), snr_db=8)(speech, 8000, key=key)
        frames = Frames(noisy, 8000)
        true = np.minimum(Frames(speech, 8000).power / frames.power, 1)
        errors.append(np.mean((speech_share(frames) - true) ** 2))
        guesses.append(true.var())
    assert sum(errors) < 0.7 * sum(guesses)


@pytest.mark.parametrize("rate", RATES)
@pytest.mark.parametrize(("level_db", "reached_db"), [(-12, -24), (-34, -24), (-52, -34)])
def test_the_agc_brings_speech_to_its_target_within_its_gain(rate, level_db, reached_db):
    x = np.tile(speech_at(rate), 2)
    x = x * 10 ** ((level_db - active_level_db(x, rate)) / 20)
    y = stage("agc")(x, rate)
    assert active_level_db(y[len(y) // 2 :], rate) == pytest.approx(reached_db, abs=2)
    assert lag(x, y) == 0


def test_the_agc_rises_at_its_speed_and_holds_in_a_pause():
    bursts = np.arange(64000) % 8000 >= 2000
    x = tone(500, 8, amplitude=0.004) * bursts * (np.arange(64000) < 16000) + hiss(64000, -80)
    y = stage("agc", rise_db_per_s=6, max_gain_db=30)(x.astype("f4"), 8000)
    gains = [db(y[n : n + 400]) - db(x[n : n + 400]) for n in (0, 20000, 60000)]
    assert gains[:2] == pytest.approx([0, 6 * 1.5], abs=1)
    assert gains[2] == pytest.approx(gains[1], abs=0.01)


def test_a_fitted_gain_applies_its_weights(speech, tmp_path):
    layers = {name: np.zeros(shape, "f4") for name, shape in SHAPES.items()}
    layers["hidden"][-1, 0], layers["output"][0], layers["output"][-1] = 2, -4, 2
    save_layers(tmp_path / "gain.npz", layers)
    y = stage("fitted-gain", weights=str(tmp_path / "gain.npz"))(speech, 8000)
    assert snr(speech * 10 ** (-6 / 20), y) > 80


def test_weights_that_are_damaged_or_newer_are_refused(tmp_path):
    stored, path = dict(np.load(FILE.with_name("gain-1.npz"))), tmp_path / "gain.npz"
    layers = {name: stored[name] for name in SHAPES}
    for number, (version, changed, cause) in enumerate(
        [
            (1, {"hidden": layers["hidden"][:3]}, "damaged"),
            (1, {"output": layers["output"] * np.nan}, "damaged"),
            (2, {}, "newer tetrasim"),
        ]
    ):
        save_archive(path := path.with_stem(str(number)), KIND, version, {}, layers | changed)
        with pytest.raises(TetrasimError, match=cause):
            stage("fitted-gain", weights=str(path))
