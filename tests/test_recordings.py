"""Pairs as they really come: their flaws are found where they were put, and nothing else is."""

import numpy as np
import pytest

from tests.flawed import FLAWS
from tests.helpers import refused, speech_at
from tetrasim import load_channel, write_audio
from tetrasim.audio.spectra import log_mel_distance
from tetrasim.calibration.probe import make_probe
from tetrasim.calibration.recordings import aligned_pair


@pytest.fixture(scope="module")
def pair():
    """Half a minute in which no voice comes twice."""
    sent = np.concatenate([speech_at(rate) for rate in (8000, 6500, 7300, 5600)])
    return sent, load_channel("tetra-radio")(sent, 8000)


@pytest.mark.parametrize("preset", ["tetra", "tetra-radio", "tetra-handset"])
def test_a_sound_recording_has_no_flaws(preset):
    sent = make_probe()
    assert aligned_pair(sent, np.pad(load_channel(preset)(sent, 8000), 9000)).flaws == []


@pytest.mark.parametrize("kind", FLAWS)
def test_what_is_left_is_the_sound_recording(pair, kind):
    sent, received = pair
    whole = aligned_pair(sent, received).received
    found = aligned_pair(sent, np.pad(FLAWS[kind](received), (4000, 0)))
    assert kind in found.describe_flaws()
    assert found.usable.sum() > 0.55 * len(sent)
    kept = np.flatnonzero(found.usable[::80])
    assert log_mel_distance(found.received, whole[: len(found.received)], kept) < 0.5


@pytest.mark.parametrize("samples", [-200, -24000, 200, 12000])
def test_a_recorder_that_skips_or_stalls_is_followed(pair, samples):
    sent, received = pair
    rest = np.pad(received[100000 - min(samples, 0) :], (max(samples, 0), 0))
    found = aligned_pair(sent, np.concatenate([received[:100000], rest]))
    (flaw,) = found.flaws
    assert flaw.kind == "skip" and flaw.start <= 100000 <= flaw.stop
    kept = np.flatnonzero(found.usable[::80])
    assert len(kept) > 0.75 * len(sent) / 80
    assert log_mel_distance(found.received, received[: len(found.received)], kept) < 0.5


def test_a_recording_that_stops_early_is_reported(pair):
    sent, received = pair
    (flaw,) = aligned_pair(sent, received[:160000]).flaws
    assert (flaw.kind, flaw.stop) == ("early end", len(sent)) and 150000 < flaw.start <= 160000


@pytest.mark.parametrize(("probe", "preset"), [(False, "tetra-radio"), (True, "tetra")])
def test_swapped_files_are_refused(pair, probe, preset, here):
    sent = make_probe() if probe else pair[0]
    write_audio("sent.wav", sent, 8000)
    write_audio("got.wav", load_channel(preset)(sent, 8000), 8000)
    assert "swapped" in refused("calibrate", "--pair", "got.wav", "sent.wav", "-o", "radio.toml")
    assert not list(here.glob("radio*"))
