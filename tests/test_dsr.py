import functools
import itertools

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from tests.helpers import cli, refused, speech_at
from tetrasim import DsrScheme, extract_features
from tetrasim.dsr.packets import Layout, pack, sending_order
from tetrasim.dsr.quantisers import load_dsr_codebooks
from tetrasim.dsr.repair import REPAIRS, _smooth
from tetrasim.dsr.states import States
from tetrasim.link.loss_presets import from_preset
from tetrasim.numerics.arrays import runs

X = extract_features(speech_at(8000), 8000, "es201108")
SENDINGS = [
    "",
    "replicas4-60+",
    "replicas8-120+",
    "double4-120+",
    "double8-200+",
    "interleave-60+",
    "spread-200+",
]


def losing(*numbers):
    return lambda count: np.isin(np.arange(count), numbers)


def test_the_frame_pair_of_rfc_3557():
    indices = np.array([[1, 2, 3, 4, 5, 6, 7, 63, 0, 42, 21, 33, 12, 200]])
    assert (
        pack(indices, ([6] * 6 + [8]) * 2, Layout()).tobytes().hex(" ")
        == "81 30 10 85 71 f0 03 6a 15 32 c8 07"
    )


def test_sending_orders():
    assert sending_order(3).tolist() == [6, 3, 0, 7, 4, 1, 8, 5, 2]
    assert sending_order(4).tolist() == [12, 8, 4, 0, 13, 9, 5, 1, 14, 10, 6, 2, 15, 11, 7, 3]


def arrived(slots, lost, count):
    found = np.zeros(count + 1, bool)
    for _, frames in slots:
        found[frames[~lost[: len(frames)]]] = True
    return found[:count]


def test_a_burst_of_six_packets_leaves_the_papers_pattern():
    slots, lost = Layout(8, reach=6).slots(60), losing(*range(10, 16))(30)
    assert "".join(".R"[int(r)] for r in arrived(slots, lost, 60)[20:32]) == ".R.R.RR.R.R."


@pytest.mark.parametrize(
    ("condition", "replicas", "double", "run"),
    [
        (1, (2.5, 1.8, 1.5), (3.6, 1.9, 1.9), (1.55, 1.41, 1.35)),
        (2, (10.2, 7.5, 6.1), (11.4, 7.7, 7.1), (2.61, 2.22, 2.02)),
        (3, (19.7, 15.9, 13.4), (20.9, 15.9, 14.6), (3.79, 3.15, 2.81)),
        (4, (29.3, 24.9, 21.7), (30.4, 24.7, 23.2), (4.93, 4.05, 3.57)),
        (5, (39.9, 35.6, 32.0), (40.9, 35.2, 33.3), (6.39, 5.27, 4.63)),
    ],
)
def test_frames_left_with_nothing_match_an_independent_simulation(condition, replicas, double, run):
    count = 1_800_000
    lost = from_preset(f"condition-{condition}").generate(count // 2, np.random.default_rng(0))
    for i, reach in enumerate((6, 12, 20)):
        plain, interleaved = (Layout(8, kind, reach=reach).slots(count) for kind in (False, True))
        assert 100 * np.mean(~arrived(plain, lost, count)) == pytest.approx(replicas[i], abs=0.4)
        assert 100 * np.mean(~arrived(interleaved, lost, count)) == pytest.approx(
            double[i], abs=0.4
        )
        assert np.diff(runs(~arrived(interleaved[:2], lost, count))).mean() == pytest.approx(
            run[i], abs=0.08
        )


@given(
    st.sampled_from(SENDINGS),
    st.sampled_from(list(REPAIRS)),
    st.integers(0, 60),
    st.sampled_from([0, 0.5, 1]),
)
def test_any_length_and_loss_give_defined_results(sending, repair, frames, rate):
    scheme, x = DsrScheme(sending + repair), X[100 : 100 + frames]
    assert {len(packet) for packet in scheme.encode(x)} <= {scheme.bit_rate // 400}
    assert scheme.bit_rate // 400 <= 13
    features, reliabilities, _ = scheme.transmit(
        x, lambda n: np.random.default_rng(n).random(n) < rate
    )
    assert len(features) == frames or repair == "none"
    assert reliabilities.shape == (len(features), 39)
    assert np.isfinite(features).all()
    assert ((reliabilities >= 0) & (reliabilities <= 1)).all()
    if rate == 1:
        assert not reliabilities.any()
    if rate == 0 and repair != "mmse" and "spread" not in sending:
        assert np.array_equal(features, DsrScheme().transmit(x, losing()).features)
        assert np.allclose(reliabilities, 1)


def test_quantisation_keeps_the_features():
    assert (
        (DsrScheme().transmit(X, losing()).features - X).std(axis=0) < 0.35 * X.std(axis=0)
    ).all()


def test_a_damaged_packet_counts_as_lost():
    scheme = DsrScheme()
    packets, expected = scheme.encode(X[:20]), scheme.transmit(X[:20], losing(3)).features
    flipped = [
        (int.from_bytes(packets[3], "little") ^ 1 << bit).to_bytes(12, "little")
        for bit in range(92)
    ]
    for damaged in (*flipped, packets[3][:11], b""):
        assert np.array_equal(
            scheme.decode([*packets[:3], damaged, *packets[4:]], 20).features, expected
        )


def test_concealment_rules():
    x, lose = X[200:214], losing(0, 3, 4)
    whole = DsrScheme().transmit(x, losing()).features
    assert np.array_equal(
        DsrScheme("none").transmit(x, lose).features, whole[[2, 3, 4, 5, 10, 11, 12, 13]]
    )
    assert np.array_equal(
        DsrScheme().transmit(x, lose).features,
        whole[[2, 2, 2, 3, 4, 5, 5, 5, 10, 10, 10, 11, 12, 13]],
    )
    assert np.allclose(
        DsrScheme("interpolation").transmit(x, lose).features[5:11],
        np.linspace(whole[5], whole[10], 6),
    )
    weights = DsrScheme("weighted").transmit(x, lose).reliabilities
    assert (weights[7, :13] < weights[6, :13]).all()
    assert (weights[6, :13] < weights[5, :13]).all()
    assert np.allclose(weights[7, 13:26], weights[5:10, :13].mean(axis=0))


def test_the_banded_solver_agrees_with_a_dense_inverse():
    rng, count = np.random.default_rng(0), 20
    root = sum(np.diag(rng.normal(size=count - k), k) for k in range(4))
    matrix, wanted = root.T @ root + np.eye(count), rng.normal(size=count)
    precision, pull, covariance = (
        np.zeros((count + 9, 4, 14)),
        np.zeros((count + 9, 14)),
        np.zeros((count + 9, 9, 14)),
    )
    pull[:count] = wanted[:, None]
    for k in range(4):
        precision[: count - k, k] = matrix.diagonal(k)[:, None]
    _smooth(precision, pull, covariance)
    assert np.allclose(pull[:count, 3], np.linalg.solve(matrix, wanted))
    for k in range(9):
        assert np.allclose(covariance[: count - k, k, 3], np.linalg.inv(matrix).diagonal(k))


def test_estimation_is_closer_and_knows_its_error():
    def lose(count):
        return from_preset("condition-5").generate(count, np.random.default_rng(0))

    names = ("repetition", "double8-200", "double8-200+mmse", "spread-200+mmse")
    received = [DsrScheme(name).transmit(X, lose) for name in names]
    errors = [((r.features - X)[:, :12] ** 2).mean() for r in received]
    assert errors == sorted(errors, reverse=True)
    assert received[-1].uncertainties[:, :12].mean() == pytest.approx(errors[-1], rel=0.4)


def test_other_recognisers_get_features_and_reliabilities(clip, tmp_path):
    options = ["--dsr", "spread-200+mmse", "--loss", "0.3,5", "--format", "npy"]
    assert "es201108" in refused("features", clip, tmp_path / "out", *options)
    cli("features", clip, tmp_path / "out", "--frontend", "es201108", "--rate", 8000, *options)
    shapes = [
        np.load(tmp_path / "out" / kind / "clip.flac.npy").shape
        for kind in ("feats", "reliabilities", "uncertainties")
    ]
    assert shapes == [X.shape, (len(X), 39), (len(X), 39)]


def test_the_states_shares_are_those_of_all_paths():
    rng = np.random.default_rng(0)
    states = States(
        rng.normal(size=(3, 2)), rng.uniform(0.5, 2, (3, 2)), rng.integers(0, 9, (3, 3))
    )
    measured, precisions = (
        rng.normal(size=(5, 2)),
        np.array([[2, 3], [0, 0], [0, 0], [4, 1], [2, 3]]),
    )
    counts, wanted = states.counts + 0.8 / 3, np.zeros((5, 3))
    for path in map(list, itertools.product(range(3), repeat=5)):
        chance = (
            counts[path[0]].sum() * (counts / counts.sum(1)[:, None])[path[:-1], path[1:]].prod()
        )
        for t in (0, 3, 4):
            spread = np.sqrt(states.variances[path[t]] + 1 / precisions[t])
            chance *= stats.norm.pdf(measured[t], states.means[path[t]], spread).prod() ** 0.5
        wanted[range(5), path] += chance
    assert np.allclose(states.shares(measured, precisions), wanted / wanted[0].sum(), atol=1e-5)


def test_codebooks_without_states_still_open_and_estimate(tmp_path):
    shipped = load_dsr_codebooks()
    shipped._replace(states=None).save(tmp_path / "older.npz")
    older, long = load_dsr_codebooks(tmp_path / "older.npz"), np.tile(X, (5, 1))
    assert shipped.states and older.states is None

    def error(codebooks):
        lose = functools.partial(from_preset("condition-5").generate, rng=np.random.default_rng(0))
        received = DsrScheme("spread-200", codebooks).transmit(long, lose)
        return ((received.features - long) ** 2 / shipped.variance).mean()

    assert error(shipped) < error(older) < 0.4
