"""Each format's own library writes a source or reads what we make of it. These need the extra peers."""

import io

import numpy as np
import pytest
import soundfile

from tests.helpers import cli, put
from tests.shards import clip, make_shards
from tests.test_shards import contents

OPTIONS = "-c", "tetra-field", "--copies", 2


def expected():
    return {
        name: (text, np.frombuffer(x, "f4")) for name, (text, _, x, _) in contents("out").items()
    }


def assert_alike(found, count):
    ours = expected()
    assert found.keys() == ours.keys() and len(found) == count
    for name, (text, x) in found.items():
        assert text == ours[name][0] and np.array_equal(np.ravel(x), ours[name][1])


def test_webdataset_loads_it(here):
    webdataset = pytest.importorskip("webdataset")
    make_shards("webdataset", "in")
    cli("corpus", "in", "out", *OPTIONS)
    samples = webdataset.WebDataset("out/part-{0..1}.tar", shardshuffle=False)
    found = {
        s["__key__"]: (s["txt"].decode(), soundfile.read(io.BytesIO(s["flac"]))[0]) for s in samples
    }
    assert_alike(found, 16)


def test_nemo_loads_it_both_ways(here):
    loaders = pytest.importorskip("nemo.collections.asr.data.audio_to_text")
    from nemo.collections.common.data.lhotse.nemo_adapters import LazyNeMoTarredIterator

    make_shards("nemo", "in")
    cli("corpus", "in", "out", *OPTIONS)
    tars, labels = "out/audio_{0..1}.tar", list("grüße 01234567")
    dataset = loaders.TarredAudioToCharDataset(
        tars, "out/tarred_audio_manifest.json", labels, 8000, parser="base"
    )
    found = [("".join(labels[n] for n in tokens), x.numpy()) for x, _, tokens, _ in dataset]
    assert [(t, x.tobytes()) for t, x in found] == [
        (t.lower(), x.tobytes()) for t, x in expected().values()
    ]
    cuts = LazyNeMoTarredIterator("out/sharded_manifests/manifest__OP_0..1_CL_.json", tars)
    assert_alike(
        {
            cut.id.removesuffix(".flac"): (cut.supervisions[0].text, cut.load_audio())
            for cut in cuts
        },
        16,
    )


def test_lhotse_writes_the_source_and_loads_the_result(here):
    lhotse = pytest.importorskip("lhotse")
    cuts = []
    for number in range(5):
        (here / f"{number}.flac").write_bytes(clip(number))
        cut = (
            lhotse.Recording.from_file(f"{number}.flac")
            .to_cut()
            .truncate(offset=0.1, preserve_id=True)
        )
        cut.supervisions = [
            lhotse.SupervisionSegment(cut.id, cut.id, 0, cut.duration, text=f"t {number}")
        ]
        cut.mood = f"m {number}"
        cuts.append(cut.attach_tensor("vector", np.full(3, number, "f4")))
    (here / "in").mkdir()
    fields = {"recording": "flac", "mood": "jsonl", "vector": "numpy"}
    lhotse.CutSet(cuts).to_shar("in", fields, shard_size=2)
    cli("corpus", "in", "out", *OPTIONS)
    made = list(lhotse.CutSet.from_shar(in_dir="out"))
    assert_alike({cut.id: (cut.supervisions[0].text, cut.load_audio()) for cut in made}, 10)
    assert all(cut.mood == f"m {cut.load_vector()[0]:.0f}" == f"m {cut.id[0]}" for cut in made)


def loaded(datasets, here):
    rows = datasets.load_dataset("out", split="train", cache_dir=str(here / "cache"))
    return {row["id"]: (row["text"], row["audio"].get_all_samples().data.numpy()) for row in rows}


def test_datasets_writes_the_source_and_loads_the_result(here):
    datasets = pytest.importorskip("datasets")
    columns = {"id": list("abc"), "text": list("xyz"), "label": [0, 1, 0]}
    columns["audio"] = [{"bytes": clip(n), "path": f"{n}.flac"} for n in range(3)]
    source = datasets.Dataset.from_dict(columns).cast_column("audio", datasets.Audio(16000))
    source.cast_column("label", datasets.ClassLabel(names=["no", "yes"])).to_parquet(
        "in/train.parquet"
    )
    cli("corpus", "in", "out", *OPTIONS)
    assert_alike(loaded(datasets, here), 6)


def test_datasets_loads_what_is_packed(here):
    datasets = pytest.importorskip("datasets")
    (here / "a.flac").write_bytes(clip(0))
    cli(
        "corpus",
        put("m.jsonl", [{"audio_filepath": "a.flac", "text": "a"}]),
        "out",
        *OPTIONS,
        "--pack",
        "parquet",
    )
    assert_alike(loaded(datasets, here), 2)
