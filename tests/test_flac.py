"""Short FLAC files take a faster decoder, which must not differ from libsndfile in anything."""

import numpy as np
import pytest
import soundfile
from hypothesis import given
from hypothesis import strategies as st

from tests.helpers import DEMO
from tetrasim import TetrasimError, read_audio
from tetrasim.audio.reading import open_audio

SPEECH = soundfile.read(DEMO, dtype="int16")[0]


@given(st.integers(1, 20_000), st.integers(1, 3), st.floats(0, 1), st.sampled_from([1, 40, 256]))
def test_the_samples_are_those_written(tmp_path_factory, count, channels, level, gain):
    path = tmp_path_factory.getbasetemp() / "written.flac"
    tracks = [SPEECH[start:][:count].astype(int) * gain for start in range(9000, 9000 + channels)]
    x = np.column_stack(tracks).clip(-32768, 32767).astype(np.int16)
    soundfile.write(path, x, 22050, compression_level=level)
    found, rate = read_audio(path, audio_channel=channels - 1)
    assert rate == 22050 and np.array_equal(found * 32768, x[:, -1])
    with open_audio(path, 0) as stream:
        later = np.concatenate(list(stream.between(count // 2, count)))
    assert np.array_equal(later * 32768, x[count // 2 :, 0])


@given(st.floats(0.1, 0.9), st.integers(1, 255))
def test_a_damaged_frame_is_never_left_out_silently(tmp_path_factory, place, flipped):
    data, path = bytearray(DEMO.read_bytes()), tmp_path_factory.getbasetemp() / "damaged.flac"
    data[round(place * len(data))] ^= flipped
    path.write_bytes(data)
    with pytest.raises(TetrasimError, match=r"damaged|cut short"):
        read_audio(path)
