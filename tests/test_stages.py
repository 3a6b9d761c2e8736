import librosa
import numpy as np
import pytest
import soundfile
from hypothesis import given
from hypothesis import strategies as st
from scipy import signal, stats

from tests.helpers import cli, db, lag, make_corpus, refused, snr, speech_at, stage, tone
from tetrasim import TetrasimError, write_audio
from tetrasim.audio.filters import Fir, apply_fir
from tetrasim.audio.levels import active_level_db
from tetrasim.audio.noises import GENERATORS, hiss

EVERY = [
    ("level", {"target_db": -26}),
    *(("noise", {"kind": kind, "snr_db": 20}) for kind in GENERATORS),
    ("eq", {"points": [[100, -20], [300, 0], [3400, 0], [4000, -20]]}),
    ("eq", {"points": [[100, -10], [300, 0], [3000, 6]], "phase": "minimum"}),
    ("harmonics", {"thd_percent": 10}),
    ("harmonics", {"thd_percent": 10, "method": "printed"}),
    ("compressor", {"threshold_db": -30, "lookahead_ms": 2.5}),
    ("saturation", {"ceiling_db": -20, "bias": 0.2}),
    ("room", {"rt60_s": 0.3, "direct_db": 10}),
    ("push-to-talk", {"start_ms": 100, "end_ms": 100}),
]


@pytest.mark.parametrize(("kind", "fields"), EVERY)
@pytest.mark.parametrize("rate", [8000, 44100])
def test_length_and_timing_are_kept(kind, fields, rate):
    channel, x = stage(kind, **fields), speech_at(rate)[: 3 * rate]
    for samples in (0, 1, 2, 63, 65, 1025):
        for audio in (x[rate : rate + samples], np.zeros(samples)):
            y = channel(audio, rate)
            assert (len(y), y.dtype, np.isfinite(y).all()) == (samples, np.float32, True)
    assert abs(lag(x, channel(x, rate))) <= (rate // 4000 if "phase" in fields else 0)


def partial_db(y, hz, rate=8000):
    """The level of a sine in the middle of a signal, relative to amplitude 1."""
    y = y[len(y) // 4 : -len(y) // 4]
    window = signal.windows.blackmanharris(len(y))
    found = (y * window * np.exp(-2j * np.pi * hz * np.arange(len(y)) / rate)).sum()
    return 20 * np.log10(2 * abs(found) / window.sum() + 1e-15)


def p56(x, rate):
    """ITU-T P.56 method B, written out plainly."""
    decay = np.exp(-1 / (0.03 * rate))
    envelope = signal.lfilter([(1 - decay) ** 2], [1, -2 * decay, decay**2], abs(x))
    thresholds = 2.0 ** np.arange(-15, 0)
    hang = np.ones(round(0.2 * rate) + 1)
    active = [(signal.fftconvolve(envelope >= c, hang)[: len(x)] > 0.5).sum() for c in thresholds]
    levels = db(x) + 10 * np.log10(len(x) / np.maximum(active, 1))
    margins = levels - 20 * np.log10(thresholds)
    j = np.argmax(margins <= 15.9)
    return np.interp(15.9, margins[[j, j - 1]], levels[[j, j - 1]])


@pytest.mark.parametrize("pause_seconds", [0, 10, 140])
def test_the_active_level_is_that_of_p56(speech, pause_seconds):
    x = np.concatenate([speech, np.zeros(8000 * pause_seconds, "f4"), speech])
    assert active_level_db(x, 8000) == pytest.approx(p56(x, 8000), abs=0.02)
    assert active_level_db(x, 8000) == pytest.approx(active_level_db(speech, 8000), abs=0.2)
    assert active_level_db(tone(1000, 10, amplitude=1), 8000) == pytest.approx(-3.01, abs=0.05)


def test_level_leaves_speech_within_a_range_alone(speech):
    channel = stage("level", range_db=[-30, -20])
    assert np.array_equal(channel(speech, 8000), speech)
    assert p56(channel(speech / 30, 8000), 8000) == pytest.approx(-30, abs=0.1)
    assert p56(channel(speech * 2.5, 8000), 8000) == pytest.approx(-20, abs=0.1)
    assert db(stage("level", gain_db=-7)(speech, 8000)) == pytest.approx(db(speech) - 7)


@pytest.mark.parametrize("kind", GENERATORS)
def test_noise_has_the_level_asked(kind, speech):
    x = np.concatenate([speech, np.zeros_like(speech)])
    assert p56(x, 8000) - db(stage("noise", kind=kind, snr_db=12)(x, 8000) - x) == pytest.approx(
        12, abs=0.02
    )
    channel = stage("noise", kind=kind, level_db=-40)
    a, b = (channel(np.zeros(8000), 8000, key=key) for key in "ab")
    assert db(a) == pytest.approx(-40, abs=0.01)
    assert not np.array_equal(a, b)


@pytest.mark.parametrize(
    ("fields", "hz"), [({"kind": "buzz"}, 17.647), ({"kind": "hum", "hz": 60}, 60)]
)
def test_buzz_and_hum_have_their_period(fields, hz):
    y = stage("noise", **fields, level_db=-30)(np.zeros(80000), 8000)
    assert partial_db(y, 11 * hz) > partial_db(y, 11.5 * hz) + 40


def test_a_recording_with_silent_stretches_still_gives_the_snr(tmp_path, speech):
    recording = np.zeros(160000)
    recording[70000:72000] = np.random.default_rng(0).normal(0, 0.1, 2000)
    write_audio(tmp_path / "mostly-silent.wav", recording, 16000)
    channel, x = stage("noise", file=str(tmp_path), snr_db=10), speech[4000:12000]
    for key in range(40):
        assert p56(x, 8000) - db(channel(x, 8000, key=key) - x) == pytest.approx(10, abs=0.02)


def test_a_short_recording_loops_without_clicks(tmp_path):
    write_audio(tmp_path / "a.wav", tone(100, seconds=0.2525), 8000)  # it ends at a peak
    y = stage("noise", file=str(tmp_path / "a.wav"), level_db=-20)(np.zeros(16000), 8000)
    assert abs(np.diff(y)).max() < 0.15 * abs(y).max()


def test_a_silent_recording_is_refused_by_name(tmp_path):
    write_audio(make_corpus(tmp_path, 2) / "dead.wav", np.zeros(800), 8000)
    with pytest.raises(TetrasimError, match=r"stage noise: .*dead\.wav: holds only silence"):
        stage("noise", file=str(tmp_path), snr_db=10)


def test_babble_mixes_talkers_at_equal_levels(tmp_path):
    for hz, level in [(300, 0.5), (700, 0.005), (1100, 0.05)]:
        write_audio(tmp_path / f"{hz}.wav", tone(hz, 20, amplitude=level), 8000)
    babble = stage("noise", kind="babble", file=str(tmp_path), talkers=3, level_db=-20)
    y = babble(np.zeros(2000), 8000)
    assert np.ptp([partial_db(y, hz) for hz in (300, 700, 1100)]) < 0.5


def test_a_destination_made_with_another_noise_file_is_refused(tmp_path):
    (tmp_path / "c.toml").write_text('version = 1\n[[stage]]\ntype="noise"\nfile="n.wav"\nsnr_db=9')
    command = [
        "corpus",
        make_corpus(tmp_path / "in", 1),
        tmp_path / "out",
        "-c",
        tmp_path / "c.toml",
    ]
    write_audio(tmp_path / "n.wav", tone(300), 8000)
    cli(*command)
    write_audio(tmp_path / "n.wav", tone(400), 8000)
    assert "another channel" in refused(*command)
    assert "also an input" in refused(
        "run", tmp_path / "in/s0/u0.wav", tmp_path / "n.wav", *command[3:]
    )


@pytest.mark.parametrize(("samples", "length"), [(300_000, 129), (12_000, 1024), (90_000, 70_000)])
def test_long_filters_err_only_by_rounding(samples, length):
    x, taps = (np.random.default_rng(n).standard_normal(n, np.float32) for n in (samples, length))
    exact = signal.fftconvolve(x.astype(float), taps.astype(float))[length // 3 :][:samples]
    assert snr(exact, apply_fir(x, Fir(taps, length // 3))) > 125


@given(st.integers(1, 3000), st.integers(1, 1500), st.floats(0, 1, exclude_max=True))
def test_filtering_is_convolution(samples, length, where):
    rng, origin = np.random.default_rng(samples), int(where * length)
    x, taps = rng.normal(size=samples).astype("f4"), rng.normal(size=length).astype("f4")
    assert np.allclose(
        apply_fir(x, Fir(taps, origin)), np.convolve(x, taps)[origin:][:samples], atol=1e-3
    )


@pytest.mark.parametrize("phase", ["linear", "minimum"])
@pytest.mark.parametrize("rate", [8000, 48000])
def test_eq_has_the_curves_true_gain(phase, rate):
    points = [[100, -30], [400, -6], [1000, 0], [2500, 7], [3400, -2], [3800, -40]]
    channel = stage("eq", points=points, phase=phase)
    for hz, gain in [*points, (200, -18), (50, -30)]:
        y = channel(tone(hz, 2, rate, amplitude=0.1), rate)
        assert partial_db(y, hz, rate) + 20 == pytest.approx(gain, abs=0.4)


def test_eq_keeps_a_responses_gain_at_another_rate_and_drops_its_delay(tmp_path, speech):
    taps = np.pad(0.5 * signal.firwin(301, 2000, fs=44100), (1000, 0))
    soundfile.write(tmp_path / "ir.wav", taps, 44100, "FLOAT")
    channel = stage("eq", impulse_response=str(tmp_path / "ir.wav"))
    for hz in (300, 1500, 2000):
        expected = 20 * np.log10(0.25 * abs(signal.freqz(taps, worN=[hz], fs=44100)[1][0]))
        assert partial_db(channel(tone(hz), 8000), hz) == pytest.approx(expected, abs=0.05)
    assert lag(speech, channel(speech, 8000)) == 0


def test_sound_pressure_levels_are_not_taken_for_gains():
    with pytest.raises(TetrasimError, match="reference_hz"):
        stage("eq", points=[[100, 80], [1000, 90]])
    y = stage("eq", points=[[100, 80], [1000, 90]], reference_hz=1000)(tone(2000), 8000)
    assert db(y) == pytest.approx(db(tone(2000)), abs=0.2)


@given(st.floats(50, 1950), st.sampled_from([8000, 16000, 22050]))
def test_harmonics_have_the_levels_asked_for_any_tone(hz, rate):
    levels = -20 - np.arange(20) % 3 * 5.0
    y = stage("harmonics", levels_db=levels.tolist())(tone(hz, 2, rate, amplitude=0.1), rate)
    assert partial_db(y, hz, rate) == pytest.approx(-20, abs=0.1)
    for n, level in enumerate(levels, 2):
        if n * hz < rate / 2 - 10:
            assert partial_db(y, n * hz, rate) + 20 == pytest.approx(level, abs=0.5)


@pytest.mark.parametrize("method", ["true-frequency", "printed"])
def test_harmonics_never_fold_over_nyquist(method):
    y = stage("harmonics", levels_db=[0] * 20, method=method)(tone(1500), 8000)
    assert max(partial_db(y, hz) for hz in (3500, 2000, 500, 1000)) < -90


def test_thd_is_the_harmonics_rms_over_the_fundamentals():
    x = tone(123, 4)
    y = stage("harmonics", thd_percent=5)(x, 8000)
    assert snr(x[4000:-4000], y[4000:-4000]) == pytest.approx(26.02, abs=0.2)


def test_the_printed_method_is_the_papers(speech):
    spectra = librosa.stft(speech, n_fft=1024, hop_length=128)
    added = np.zeros_like(spectra)
    for n in range(2, 22):
        low = spectra[1 : 512 // n + 1]
        added[n::n] += 0.02 * 10 ** (-n / 20) * abs(low) * np.exp(1j * n * np.angle(low))
    expected = librosa.istft(added, hop_length=128, length=len(speech))
    y = stage("harmonics", levels_db=list(range(-2, -22, -1)), method="printed")(speech, 8000)
    assert snr(expected[1024:-1024], (y - speech)[1024:-1024]) > 60


def test_the_compressor_follows_its_ratio_and_times():
    channel = stage("compressor", threshold_db=-30, ratio=4, attack_ms=2, release_ms=100)
    quiet, loud, louder = (channel(tone(997, amplitude=a), 8000) for a in (0.01, 0.1, 1))
    assert np.allclose(quiet, tone(997, amplitude=0.01), atol=1e-6)
    assert partial_db(louder, 997) - partial_db(loud, 997) == pytest.approx(5, abs=0.05)
    y = channel(np.concatenate([tone(997, amplitude=1), tone(997, amplitude=0.01)]), 8000)
    assert db(y[200:400]) == pytest.approx(db(y[4000:8000]), abs=0.5)
    assert db(y[8000:8200]) < db(quiet) - 15
    assert db(y[12000:]) == pytest.approx(db(quiet), abs=0.1)
    assert max(partial_db(louder, 8000 - n * 997) for n in (5, 7)) < partial_db(louder, 997) - 80


@pytest.mark.parametrize("hz", [440, 1400, 2900])
def test_saturation_is_tanh_without_aliases(hz):
    x = tone(hz, amplitude=0.5)
    y = stage("saturation", ceiling_db=-20, bias=0.2)(x, 8000)
    fine = 0.1 * np.tanh(10 * tone(hz, rate=128000, amplitude=0.5) + 0.2)
    for n in range(1, 12):
        if n * hz < 3500:
            assert partial_db(y, n * hz) == pytest.approx(partial_db(fine, n * hz, 128000), abs=0.1)
        elif n * hz > 4000:
            assert partial_db(y, abs((n * hz + 4000) % 8000 - 4000)) < partial_db(y, hz) - 65


def test_saturation_passes_quiet_audio_with_its_whole_band():
    x = np.random.default_rng(0).normal(0, 0.001, 8000).astype("f4")
    assert snr(x, stage("saturation")(x, 8000)) > 80


def test_a_room_decays_as_asked_and_keeps_the_energy():
    impulse = np.eye(1, 16000, 100, np.float32)[0]
    y = stage("room", rt60_s=0.6, direct_db=3)(impulse, 8000)
    assert db(y) == pytest.approx(db(impulse), abs=0.01)
    assert 10 * np.log10(y[100] ** 2 / (y[101:] ** 2).sum()) == pytest.approx(3, abs=0.01)
    assert db(y[500:1300]) - db(y[2900:3700]) == pytest.approx(30, abs=1.5)


def test_a_recorded_room_is_aligned_at_the_direct_sound(tmp_path):
    taps = np.zeros(2000)
    taps[[300, 700]] = 0.3, 0.4
    write_audio(tmp_path / "room.wav", taps, 8000)
    y = stage("room", impulse_response=str(tmp_path))(np.eye(1, 900, 100)[0], 8000)
    assert y[[100, 500]] == pytest.approx([0.6, 0.8], abs=1e-3)


def test_push_to_talk_mutes_the_ends():
    y = stage("push-to-talk", start_ms=100, end_ms=200)(np.full(8000, 0.5), 8000)
    assert not y[:800].any()
    assert not y[-1600:].any()
    assert (y[850:-1650] == 0.5).all()


def test_hiss_is_white_and_gaussian():
    y = hiss(2_000_000, 8000, np.random.default_rng(0))
    assert stats.kstest(y[:100_000], "norm").pvalue > 0.01
    assert np.mean(abs(y) > 3.5) == pytest.approx(2 * stats.norm.sf(3.5), rel=0.15)
    assert np.ptp(10 * np.log10(signal.welch(y, detrend=False)[1][1:-1])) < 0.3
    assert abs(signal.correlate(y, y, method="fft")[len(y) :][:100_000]).max() < 5.5 * len(y) ** 0.5


@pytest.mark.parametrize("rate", [8000, 16000, 22050, 48000])
def test_saturation_at_any_rate_is_that_of_a_much_higher_one(rate):
    x = speech_at(rate)[: 3 * rate]
    fine = 0.1 * np.tanh(10 * signal.resample(x.astype(float), 16 * len(x)))
    band = signal.firwin(255, 0.8)
    expected, y = signal.resample(fine, len(x)), stage("saturation", ceiling_db=-20)(x, rate)
    assert snr(*(np.convolve(z, band)[500:-500] for z in (expected, y))) > 55


def test_a_compressors_times_have_a_lower_limit_than_muting():
    stage("push-to-talk", start_ms=60_000)
    with pytest.raises(TetrasimError, match="release_ms"):
        stage("compressor", threshold_db=-30, release_ms=10_001)


def dither(level_db, seconds=2):
    return np.random.default_rng(0).normal(0, 10 ** (level_db / 20), 8000 * seconds).astype("f4")


@pytest.mark.parametrize(
    "x", [dither(-80), dither(-62), np.pad(dither(-90), 20000), np.zeros(8000), dither(-80) + 0.02]
)
def test_what_holds_no_speech_gets_no_gain_but_its_surroundings(x):
    result = stage("level", target_db=-20).simulate(x, 8000)
    assert np.allclose(result.audio, x) and result.events["level.no_speech"]
    noisy = stage("noise", kind="engine", snr_db=10)(x, 8000)
    assert db(noisy - x) == pytest.approx(-36, abs=0.05)


@pytest.mark.parametrize("gain", [1e-2, 1e-3, 1e-4])
def test_faint_speech_is_still_speech(speech, gain):
    y = stage("level", target_db=-20)(gain * speech, 8000)
    assert active_level_db(y, 8000) == pytest.approx(-20, abs=0.1)


@pytest.mark.parametrize("offset", [0.002, 0.025, -0.3])
def test_dc_is_neither_speech_nor_noise(speech, offset, tmp_path):
    x = stage("level", target_db=-42)(speech - speech.mean(), 8000)
    soundfile.write(path := tmp_path / "noise.wav", dither(-40) + offset, 8000, "FLOAT")
    added = stage("noise", file=str(path), snr_db=10)(x + offset, 8000) - (x + offset)
    assert db(added - added.mean()) == pytest.approx(-52, abs=0.15)
    gain_db = stage("level", target_db=-40).simulate(x + offset, 8000).events["level.gain_db"]
    assert gain_db == pytest.approx(2, abs=0.15)


@pytest.mark.parametrize("kind", ["wind", "siren", "hiss", "engine"])
def test_an_snr_holds_in_a_given_band(speech, kind):
    added = stage("noise", kind=kind, snr_db=10, band_hz=[300, 3400])(speech, 8000) - speech
    taps = signal.firwin(2001, [300, 3400], pass_zero=False, fs=8000)
    said, noise = (signal.fftconvolve(x, taps, "same") for x in (speech, added))
    assert p56(said, 8000) - db(noise) == pytest.approx(10, abs=0.3)


@pytest.mark.parametrize(
    ("effect", "late"),
    [
        ("reverb --wet-only 50 50 100 100 200", True),
        ("reverb -w", True),
        ("echo 0.01 0.9 250 1", True),
        ("fir" + " 0" * 200 + " 1", True),
        ("reverb 90 50 100 100 200", False),
        ("echo 0.8 0.9 250 0.5", False),
        ("chorus 0.7 0.9 55 0.4 0.25 2 -t", False),
        ("flanger", False),
        ("phaser", False),
    ],
    ids=lambda value: str(value)[:20],
)
def test_sox_keeps_the_timing_or_is_refused(speech, effect, late):
    pytest.importorskip("sox")
    if late:
        with pytest.raises(TetrasimError, match=r"moves the sound by \d+ ms"):
            stage("sox", effects=[effect])
    else:
        assert abs(lag(speech, stage("sox", effects=[effect])(speech, 8000))) <= 24
