import json

import numpy as np
import pytest

from tests.references import CASES, FILE, LINKS, sketch, versioned
from tetrasim import Channel, TetrasimError
from tetrasim.stages import STAGES

STORED = json.loads(FILE.read_text())


def test_every_stage_and_link_has_a_case():
    assert {table["type"] for table in CASES.values()} == set(STAGES)
    assert {table["link"]["type"] for table in CASES.values() if "link" in table} == set(LINKS)


@pytest.mark.parametrize("name", sorted(CASES))
def test_the_output_is_that_of_its_version(name):
    try:
        Channel([CASES[name]])
    except TetrasimError as error:
        assert "not installed" in str(error) or "not found" in str(error)
        pytest.skip(str(error))
    key, library = versioned(name)
    assert key in STORED, "a new version needs its reference: python -m tests.references"
    if library != STORED[key]["library"]:
        pytest.skip(f"the reference is of another build: {STORED[key]['library']}")
    expected = np.array(STORED[key]["sketch"])
    assert abs(sketch(name) - expected).max() < 1e-4 * expected[0], "raise its `algorithm`"
