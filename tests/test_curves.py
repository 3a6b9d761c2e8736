import contextlib

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.helpers import db, stage, tone
from tetrasim import TetrasimError
from tetrasim.audio.curves import parse_curve

CURVE = ((100, -12.5), (1000, 0), (3400, 3.25))


@pytest.mark.parametrize(
    "text",
    [
        "100,-12.5\n1000,0\n3400,3.25",
        "hz, db\n100, -12.5\n1000, 0\n3400, +3.25\n",
        "sep=;\nMessung;\n\nFrequenz [Hz];Pegel [dB]\n100;-12,5\n;\n1.000;0\n3.400;3,25\n;;\n",
        "* Take 1 of 2\n* Freq(Hz) SPL(dB) Phase(deg)\n100 -12.5 9\n1e3 0 8\n3400.0 3.25 7",
        "Frequency (Hz)\tLevel (dB)\n100,000000\t-12,500000\n1000,000000\t0\n3400,000000\t3,250000",
        '"Frequency","Gain"\n"100","-12,5"\n"1000","0"\n"3400","3,25"',
        'Hz,dB\n100,\u221212.5\n"1,000",0\n"3,400",3.25',
        "GAIN (DB),FREQUENCY (KHZ)\n3.25,3.4\n0,1\n-12.5,0.1",
        ",Hz,dB\n0,100,-12.5\n1,1000,0\n2,3400,3.25",
        "Radio 7, 2 March 2026\n100 Hz  -12.5 dB\n1 kHz  0 dB\n3.4k  3.25 dB\n# the end",
        "Freq (Hz)   Level (dB)\n100 -12,5\n1000 0\n3400 3,25",
        "Hz,Phase (deg),Magnitude (dB),note\n100,9,-12.5,low\n1000,8,0,\n3400,7,3.25,top",
    ],
)
def test_tables_as_programs_export_them(text):
    assert parse_curve(text) == CURVE


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("100;-12\n1,000;0\n3,400;3", "line 2: 1,000 is ambiguous"),
        ("100,-12\n1000,n/a\n3400,3", "line 2: expected a frequency"),
        ("Hz,dB\n100,n/a\n1000,0\n3400,3", "line 2: expected a frequency"),
        ("100,-12\n100,0", "line 2: .*twice"),
        ("100,-12,5\n1000,0\n3400,3,25", "line 1: .*decimal"),
        ("100;-12,5\n1000;0.25", "line 2: cannot read 0.25"),
        ("Hz,dB\n", "at least two rows"),
    ],
)
def test_what_is_ambiguous_or_damaged_is_named(text, cause):
    with pytest.raises(TetrasimError, match=cause):
        parse_curve(text)


def test_a_file_from_windows(tmp_path):
    (tmp_path / "c.csv").write_bytes(b"\xef\xbb\xbf100;-6,0\r\n1000;-6,0\r\n")
    y = stage("eq", curve=str(tmp_path / "c.csv"))(tone(500), 8000)
    assert db(y) == pytest.approx(db(tone(500)) - 6, abs=0.01)


@given(st.text("0123456789.,;\t \n\"-ek#hz'", max_size=40))
def test_any_text_is_read_or_refused(text):
    with contextlib.suppress(TetrasimError):
        points = parse_curve(text)
        assert list(points) == sorted(points)
