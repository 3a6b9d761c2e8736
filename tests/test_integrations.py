"""The adapters, each with its real library. They skip where that is not installed."""

import io
import pickle
import random
import zipfile

import numpy as np
import pytest
import soundfile

from tests.helpers import db, lag, speech_at
from tetrasim import TetrasimError, load_channel
from tetrasim.audio.samples import to_pcm
from tetrasim.audio.writing import encode_audio

X = speech_at(16000)[8000:12001]
STARTS = ["fork", "spawn"]


class Augmented:
    """Four times the same audio, through a function."""

    def __init__(self, function):
        self.function = function

    def __len__(self):
        return 4

    def __getitem__(self, index):
        return self.function(X.copy())


def epochs(dataset, start, *, persistent=True, workers=2, before=lambda epoch: None):
    """What two epochs give, after seeding PyTorch."""
    torch = pytest.importorskip("torch")
    torch.manual_seed(5)
    options = (
        {"multiprocessing_context": start, "persistent_workers": persistent} if workers else {}
    )
    loader, seen = torch.utils.data.DataLoader(dataset, None, num_workers=workers, **options), []
    for epoch in range(2):
        before(epoch)
        seen += [np.asarray(item).tobytes() for item in loader]
    return seen


def assert_draws_differ_and_repeat(dataset, start, monkeypatch):
    first = epochs(dataset, start)
    assert len(set(first)) == 8
    assert epochs(dataset, "fork") == first
    assert len(set(epochs(dataset, "fork", persistent=False))) == 8
    monkeypatch.setenv("RANK", "1")
    assert not set(epochs(dataset, "fork")) & set(first)


@pytest.mark.parametrize("start", STARTS)
def test_torch_draws(start, monkeypatch):
    module = pytest.importorskip("tetrasim.integrations.torch", exc_type=ImportError)
    dataset = module.ChannelDataset([X] * 4, sample_rate=16000)
    assert_draws_differ_and_repeat(dataset, start, monkeypatch)
    alone = epochs(dataset, None, workers=0, before=dataset.set_epoch)
    assert epochs(dataset, start, before=dataset.set_epoch) == alone
    assert len(set(alone)) == 8


def test_torch_items_keep_their_form():
    torch = pytest.importorskip("torch")
    from tetrasim.integrations.torch import ChannelDataset

    dataset = ChannelDataset(
        [(torch.tensor(X)[None], "a"), {"audio": X, "n": 1}], sample_rate=16000, seed=3
    )
    dataset.set_epoch(2)
    assert (dataset[0][0].shape, dataset[0][1], dataset[1]["n"]) == (torch.Size([1, 4001]), "a", 1)
    expected = load_channel("tetra-field", rate=16000)(X, 16000, seed=3, key="1", copy=2)
    assert np.array_equal(dataset[1]["audio"], expected)


class WithRate:
    def __init__(self, transform):
        self.transform = transform

    def __call__(self, x):
        return self.transform(x, 16000)


@pytest.mark.parametrize("start", STARTS)
def test_audiomentations(start, monkeypatch):
    audiomentations = pytest.importorskip("audiomentations")
    from tetrasim.integrations.audiomentations import RadioChannel

    compose = audiomentations.Compose([RadioChannel(p=1)])
    assert_draws_differ_and_repeat(Augmented(WithRate(compose)), start, monkeypatch)
    random.seed(1)
    y = compose(np.stack([X, X]), 16000)
    assert (y.shape, y.dtype, np.array_equal(*y)) == ((2, 4001), np.float32, False)
    compose.freeze_parameters()
    assert np.array_equal(pickle.loads(pickle.dumps(compose))(np.stack([X, X]), 16000), y)
    assert "tetra-field" in repr(compose.transforms[0])


def test_a_lhotse_recording_gives_exactly_the_declared_samples(clip, tmp_path):
    lhotse = pytest.importorskip("lhotse")
    from tetrasim.integrations.lhotse import with_channel

    clean = lhotse.Recording.from_file(clip)
    lhotse.RecordingSet([with_channel(clean, "tetra-radio", seed=4)]).to_file(tmp_path / "r.jsonl")
    (recording,) = lhotse.load_manifest(tmp_path / "r.jsonl")
    for rate, samples in ((16000, 79168), (8000, 39584)):
        part = recording.resample(rate).load_audio(offset=1.0, duration=4.948)
        assert part.shape == (1, samples)
        assert abs(lag(clean.resample(rate).load_audio(offset=1.0, duration=4.948)[0], part[0])) < 5
    expected = load_channel("tetra-radio", rate=16000)(
        speech_at(16000), 16000, seed=4, key=clean.id
    )
    assert np.array_equal(recording.load_audio()[0], expected)


class LoadCut:
    def __init__(self, cuts, transform):
        self.cuts, self.transform = cuts, transform

    def __call__(self, _):
        return next(iter(self.transform(self.cuts))).load_audio()


@pytest.mark.parametrize("start", STARTS)
def test_lhotse_cut_transform(clip, start, monkeypatch):
    lhotse = pytest.importorskip("lhotse")
    from tetrasim.integrations.lhotse import RadioChannel

    cut = lhotse.Recording.from_file(clip).to_cut().truncate(offset=1, duration=0.5)
    transform = RadioChannel()
    assert_draws_differ_and_repeat(
        Augmented(LoadCut(lhotse.CutSet([cut]), transform)), start, monkeypatch
    )
    padded, mixed = transform(lhotse.CutSet([cut.pad(1.0), cut.mix(cut.with_id("b"), snr=10)]))
    assert not padded.load_audio()[0, 8000:].any()
    for changed in (padded, mixed):
        spectrum = abs(np.fft.rfft(changed.load_audio()[0, :8000] * np.hanning(8000)))
        assert db(spectrum[2200:]) < db(spectrum[:2000]) - 70


class Perturb:
    def __init__(self, augmentor):
        self.augmentor = augmentor

    def __call__(self, x):
        from nemo.collections.asr.parts.preprocessing.segment import AudioSegment

        self.augmentor.perturb(segment := AudioSegment(x, 16000))
        return segment.samples


def test_nemo(monkeypatch):
    module = pytest.importorskip("tetrasim.integrations.nemo", exc_type=ImportError)
    module.register()
    module.register()
    augmentor = module.perturb.process_augmentations(
        {"tetrasim": {"prob": 1.0, "channel": "tetra-field"}}
    )
    assert Perturb(augmentor)(X).shape == X.shape
    assert Perturb(augmentor)(np.stack([X, X], axis=1)).shape == (4001, 2)
    assert_draws_differ_and_repeat(Augmented(Perturb(augmentor)), "spawn", monkeypatch)


def test_datasets_map(clip):
    datasets = pytest.importorskip("datasets")
    from tetrasim.integrations.datasets import MapChannel

    sources = [{"bytes": clip.read_bytes(), "path": None}, {"bytes": None, "path": str(clip)}] * 2
    dataset = datasets.Dataset.from_dict({"id": list("abcd"), "audio": sources})
    dataset = dataset.cast_column("audio", datasets.Audio(decode=False))
    for row in dataset.map(MapChannel("tetra-field", seed=2), num_proc=2):
        expected = load_channel("tetra-field")(speech_at(16000), 16000, seed=2, key=row["id"])
        assert np.array_equal(
            soundfile.read(io.BytesIO(row["audio"]["bytes"]), dtype="int16")[0], to_pcm(expected)
        )


def through_dataset(item, **options):
    module = pytest.importorskip("tetrasim.integrations.torch", exc_type=ImportError)
    dataset = module.ChannelDataset([item], **options)
    dataset.set_epoch(0)
    return dataset[0]


def expected_of(x):
    return load_channel("tetra-field", rate=16000)(x, 16000, key="0")


def test_torch_audio_keeps_its_shape_and_type():
    torch = pytest.importorskip("torch")
    expected = expected_of(X)
    assert np.array_equal(through_dataset(X[:, None], sample_rate=16000), expected[:, None])
    assert through_dataset(np.stack([X, X], 1), sample_rate=16000).shape == (4001, 2)
    pcm = through_dataset(torch.from_numpy(to_pcm(X)), sample_rate=16000)
    assert (pcm.dtype, pcm.tolist()) == (torch.int16, to_pcm(expected).tolist())
    for dtype in (torch.bfloat16, torch.float16, torch.float64):
        x = torch.from_numpy(X).to(dtype)
        wanted = torch.from_numpy(expected_of(x.float().numpy())).to(dtype)
        assert torch.equal(through_dataset(x, sample_rate=16000), wanted)


def test_torch_audio_that_says_its_rate_is_believed():
    audio = {"array": X, "sampling_rate": 16000, "path": "a.wav"}
    for found in (
        through_dataset(audio),
        through_dataset({"audio": audio}, sample_rate=8000)["audio"],
    ):
        assert np.array_equal(found["array"], expected_of(X)) and found["path"] == "a.wav"
    with pytest.raises(TetrasimError, match="sample_rate="):
        through_dataset(X)
    with pytest.raises(TetrasimError, match="not str"):
        through_dataset(("a.wav", X), sample_rate=16000)


def test_a_torchcodec_decoder_stays_one():
    decoders = pytest.importorskip("torchcodec.decoders")
    decoder = through_dataset({"audio": decoders.AudioDecoder(encode_audio(X, 16000, "wav"))})[
        "audio"
    ]
    assert np.array_equal(decoder.get_all_samples().data[0].numpy(), expected_of(X))


def test_an_iterable_dataset_stays_one():
    torch = pytest.importorskip("torch")
    from tetrasim.integrations.torch import ChannelDataset

    class Stream(torch.utils.data.IterableDataset):
        def __iter__(self):
            return iter([X, X])

    dataset = ChannelDataset(Stream(), sample_rate=16000)
    seen = epochs(dataset, "fork", before=dataset.set_epoch)
    assert len(set(seen)) == 8  # two items, two workers, two epochs
    assert epochs(dataset, "fork", before=dataset.set_epoch) == seen


def test_datasets_map_on_a_zipped_audiofolder(clip, tmp_path):
    datasets = pytest.importorskip("datasets")
    from tetrasim.integrations.datasets import MapChannel

    with zipfile.ZipFile(tmp_path / "set.zip", "w") as archive:
        archive.write(clip, "train/a.flac")
    source = {"bytes": None, "path": f"zip://train/a.flac::{tmp_path / 'set.zip'}"}
    dataset = datasets.Dataset.from_dict({"audio": [source]})
    (row,) = dataset.cast_column("audio", datasets.Audio(decode=False)).map(MapChannel("tetra"))
    found = soundfile.read(io.BytesIO(row["audio"]["bytes"]), dtype="int16")[0]
    assert np.array_equal(found, to_pcm(load_channel("tetra")(speech_at(16000), 16000)))


def changed_share(results):
    return np.mean([not np.array_equal(y, X) for y in results])


@pytest.mark.parametrize("p", [0, 0.3, 1])
def test_every_adapter_takes_a_chance_and_a_list(p, tmp_path):
    torch = pytest.importorskip("torch")
    datasets, lhotse = pytest.importorskip("datasets"), pytest.importorskip("lhotse")
    segment = pytest.importorskip("nemo.collections.asr.parts.preprocessing.segment")
    from tetrasim.integrations import audiomentations, nemo
    from tetrasim.integrations.datasets import MapChannel
    from tetrasim.integrations.lhotse import with_channel
    from tetrasim.integrations.torch import ChannelDataset

    torch.manual_seed(0), random.seed(0)
    both, count = ["narrowband", "tetra"], 100
    soundfile.write(path := tmp_path / "x.flac", to_pcm(X), 16000)
    dataset = ChannelDataset([X] * count, load_channel(both), sample_rate=16000, p=p)
    transform = audiomentations.RadioChannel(both, p=p)
    perturbation, segments = nemo.ChannelPerturbation(both, p=p), []
    for _ in range(count):
        segments.append(segment.AudioSegment(X.copy(), 16000))
        perturbation.perturb(segments[-1])
    recordings = (lhotse.Recording.from_file(path, str(n)) for n in range(count))
    table = {"id": list(range(count)), "audio": [{"bytes": None, "path": str(path)}] * count}
    table = datasets.Dataset.from_dict(table).map(MapChannel(both, p=p, rate=16000))
    for results in (
        [dataset[n] for n in range(count)],
        [transform(X, 16000) for _ in range(count)],
        [each.samples for each in segments],
        [with_channel(recording, both, p=p).load_audio()[0] for recording in recordings],
        [soundfile.read(io.BytesIO(row["audio"]["bytes"]), dtype="f4")[0] for row in table],
    ):
        assert changed_share(results) == pytest.approx(p, abs=0.13 * (0 < p < 1))
    with pytest.raises(TetrasimError, match="p: must be from 0 to 1"):
        ChannelDataset([X], p=30)


def test_a_talker_keeps_one_radio_in_a_loop(tmp_path):
    lhotse = pytest.importorskip("lhotse")
    from tetrasim.integrations.lhotse import RadioChannel
    from tetrasim.integrations.torch import ChannelDataset

    stage = 'type = "level"\ngain_db = { uniform = [-30, 0] }\nper = "speaker"'
    (radio := tmp_path / "radio.toml").write_text(f"version = 1\n[[stage]]\n{stage}")
    dataset = ChannelDataset([(X, s) for s in "abab"], radio, sample_rate=16000, speaker_field=1)
    assert len({db(dataset[n % 4][0]) for n in range(8)}) == 2

    soundfile.write(tmp_path / "x.flac", X, 16000)
    cuts = [lhotse.Recording.from_file(tmp_path / "x.flac", str(n)).to_cut() for n in range(4)]
    for cut, speaker in zip(cuts, "abab", strict=True):
        cut.supervisions = [lhotse.SupervisionSegment(cut.id, cut.id, 0, 0.2, speaker=speaker)]
    changed = [cut for _ in range(2) for cut in RadioChannel(radio)(lhotse.CutSet(cuts))]
    assert len({db(cut.load_audio()) for cut in changed}) == 2


@pytest.mark.parametrize("shape", [(3, -1), (3, 1, -1)])
def test_a_batch_of_tensors(shape):
    torch = pytest.importorskip("torch")
    channel, lengths = load_channel("tetra-field"), torch.tensor([4001, 2000, 0])
    clips = torch.tensor(X, requires_grad=True).repeat(3, 1)
    batch = channel.batch(clips.reshape(shape), 16000, lengths=lengths)
    assert batch.shape == (*shape[:-1], 2001) and batch.dtype == torch.float32
    listed = channel.batch([clip[:n] for clip, n in zip(clips, lengths, strict=True)], 16000)
    for row, tensor, length in zip(batch.reshape(3, -1), listed, lengths, strict=True):
        alone = torch.from_numpy(channel(X[:length], 16000))
        assert torch.equal(tensor, alone) and torch.equal(row[: len(alone)], alone)
        assert not row[len(alone) :].any()
