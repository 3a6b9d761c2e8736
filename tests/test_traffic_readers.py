"""Other toolkits read what `traffic` writes. These need the extra peers."""

import numpy as np
import pytest

from tests.helpers import pitches
from tests.test_traffic import WORD, clean_logs, sung


def test_lhotse_reads_the_cuts_with_their_words(here):
    lhotse = pytest.importorskip("lhotse")
    sung(4)
    spoken = [row for row in clean_logs("--words", "words.ctm") if row["text"]]
    cuts = lhotse.load_manifest("out/lhotse/cuts.jsonl.gz")
    lhotse.validate(cuts, read_data=True)
    turns = cuts.trim_to_supervisions().to_eager()
    assert [turn.supervisions[0].text for turn in turns] == [row["text"] for row in spoken]
    for word in list(cuts.trim_to_alignments("word", max_pause=-1))[::7]:
        assert word.duration == pytest.approx(WORD, abs=1e-3)
        assert f"{pitches(word.load_audio()[0], 8000)[0]}," == word.supervisions[0].text


def test_pyannote_reads_the_rttm(here):
    metrics = pytest.importorskip("pyannote.metrics.diarization")
    from pyannote.core import Annotation, Segment
    from pyannote.database.util import load_rttm

    sung(4)
    expected = Annotation()
    for row in clean_logs("--words", "words.ctm"):
        if row["text"] and row["audio_filepath"] == "log-00000.flac":
            expected[Segment(row["offset"], row["offset"] + row["duration"])] = row["speaker"]
    found = load_rttm("out/turns.rttm")["log-00000"]
    extent = expected.get_timeline().extent()
    assert len(found.labels()) > 1
    assert np.isclose(metrics.DiarizationErrorRate()(expected, found, uem=extent), 0, atol=1e-3)
