import os
from pathlib import Path

import pytest
from hypothesis import settings

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def data():
    """The folder of outside data: real flights, maps and users' files."""
    folder = os.environ.get("GEOLOC_DATA")
    if not folder or not Path(folder).is_dir():
        pytest.skip("needs the outside data: set GEOLOC_DATA")
    return Path(folder).resolve()


@pytest.fixture(autouse=True)
def _own_data_home(tmp_path_factory, monkeypatch):
    """No test may touch the user's default map."""
    monkeypatch.setenv("XDG_DATA_HOME", str(tmp_path_factory.mktemp("home")))
