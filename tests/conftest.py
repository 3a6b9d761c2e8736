import os
from pathlib import Path

import pytest
from hypothesis import settings

from tests.helpers import DEMO, speech_at

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=50, database=None)
settings.register_profile("fuzz", deadline=None, max_examples=3000, database=None)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def data():
    """The folder of speech and test vectors that may not be shipped."""
    if not os.environ.get("TETRASIM_TEST_DATA"):
        pytest.skip("TETRASIM_TEST_DATA does not name the folder of test data")
    folder = Path(os.environ["TETRASIM_TEST_DATA"]).resolve()
    assert (folder / "tetra-reference").is_dir(), f"no test data in {folder}"
    return folder


@pytest.fixture(scope="session")
def etsi_tables(data):
    return data / "tetra-reference" / "tables.json"


@pytest.fixture
def speech():
    """Ten seconds at 8 kHz."""
    return speech_at(8000)


@pytest.fixture
def clip(tmp_path):
    """The same at 16 kHz, as a file."""
    path = tmp_path / "clip.flac"
    path.write_bytes(DEMO.read_bytes())
    return path


@pytest.fixture(autouse=True)
def own_data_directory(tmp_path_factory, monkeypatch):
    """No test sees or changes what the user has imported."""
    monkeypatch.setenv("TETRASIM_DATA_DIR", str(tmp_path_factory.mktemp("user-data")))


@pytest.fixture
def here(tmp_path, monkeypatch):
    """An empty working folder."""
    monkeypatch.chdir(tmp_path)
    return tmp_path
