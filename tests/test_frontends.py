import numpy as np
import pytest
from scipy import fft

from tests.helpers import speech_at
from tetrasim import extract_features
from tetrasim.frontend import FRONTENDS
from tetrasim.frontend.compensation import METHODS, Codebook, compensate

N = np.arange(8000)
CHECK_SIGNAL = (np.where(N // 2000 % 2, 8, 1) * ((7 * N * N + 13 * N) % 2001 - 1000)).astype(
    np.int16
)
# What ETSI's reference programs give for it.
REFERENCE = {
    ("es201108", 0): "-21.658 -3.549 -1.991 .511 -1.248 -1.657 -.165 .082 .505 .605 -.122 -1.643 224.111 17.994",
    ("es201108", 30): "-22.364 -1.783 -2.007 -.273 .291 -.191 -1.813 -.960 -.212 -.266 -.405 -.491 272.023 22.108",
    ("afe", 30): "-31.570 -2.039 -2.331 -.394 1.123 1.454 -1.848 -1.390 .015 -1.008 -1.063 -.339 505.513 22.019",
    ("afe", 60): "-18.877 -1.944 -6.918 -1.203 1.325 -1.540 1.015 1.623 -3.170 2.043 3.100 .544 253.889 12.426",
}  # fmt: skip


@pytest.mark.parametrize(("frontend", "frame"), REFERENCE)
def test_etsis_check_values(frontend, frame):
    features = extract_features(CHECK_SIGNAL, 8000, frontend)
    assert features.shape == (98, 14)
    assert features[frame] == pytest.approx(
        np.array(REFERENCE[frontend, frame].split(), float), abs=0.002
    )


@pytest.mark.parametrize("frontend", FRONTENDS)
@pytest.mark.parametrize("rate", [8000, 11025, 44100])
def test_any_length_and_silence_give_finite_rows(frontend, rate):
    for seconds, frames in [(0, 0), (0.02, 0), (0.03, 1), (1, 98)]:
        for x in (speech_at(rate)[: round(seconds * rate)], np.zeros(round(seconds * rate))):
            features = extract_features(x, rate, frontend)
            assert (len(features), features.dtype, np.isfinite(features).all()) == (
                frames,
                np.float32,
                True,
            )


def test_htk_features_agree_with_kaldis_htk_mode():
    knf = pytest.importorskip("kaldi_native_fbank")
    x, options = speech_at(16000), knf.FbankOptions()
    options.frame_opts.dither, options.frame_opts.remove_dc_offset = 0, False
    options.frame_opts.window_type, options.mel_opts.num_bins, options.mel_opts.low_freq = (
        "hamming",
        26,
        0,
    )
    options.use_energy, options.use_power = True, False
    bank = knf.OnlineFbank(options)
    bank.accept_waveform(16000, (32768 * x).tolist())
    rows = np.array([bank.get_frame(i) for i in range(bank.num_frames_ready)])
    lifter = 1 + 11 * np.sin(np.pi * np.arange(1, 13) / 22)
    expected = np.column_stack([fft.dct(rows[:, 1:], norm="ortho")[:, 1:13] * lifter, rows[:, 0]])
    ours = extract_features(x, 16000)
    assert np.allclose(ours[:, :13], expected - expected.mean(axis=0), atol=0.01)
    slopes = np.polyfit(np.arange(5), ours[100:105, :26], 1)[0]
    assert np.allclose(ours[102, 13:], slopes, atol=1e-4)


@pytest.fixture(scope="module")
def planted():
    """A codebook, frames drawn from it, and the same through an affine transform."""
    rng = np.random.default_rng(0)
    codebook = Codebook(np.full(40, 1 / 40), rng.normal(0, 3, (40, 13)), np.full((40, 13), 0.09))
    clean = codebook.means[rng.integers(40, size=4000)] + rng.normal(0, 0.3, (4000, 13))
    return (
        codebook,
        clean,
        clean @ (0.9 * np.eye(13) + rng.normal(0, 0.08, (13, 13))) + rng.normal(0, 0.5, 13),
    )


@pytest.mark.parametrize("method", ["cmc", "cmc-mlr"])
def test_a_planted_transform_is_undone(planted, method):
    codebook, clean, distorted = planted
    for used in (codebook, Codebook.from_features([clean], entries=40)):
        (by_variance,), (restored,) = (compensate([distorted], used, m) for m in ("cmvn", method))
        assert (restored - clean).std() < 0.35 * (by_variance - clean).std()


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("frames", [0, 1, 2, 20])
def test_very_short_utterances_are_left_nearly_alone(planted, method, frames):
    codebook, clean, _ = planted
    (y,) = compensate([clean[:frames]], codebook, method)
    assert y.shape == (frames, 13)
    assert abs(y - clean[:frames]).max(initial=0) < 1
    assert np.isfinite(compensate([np.zeros((600, 13))], codebook, method)).all()
