import tarfile
from pathlib import Path

import pytest

from popout.storage.location import Location


@pytest.fixture
def unpack(tmp_path, monkeypatch):
    """Unpack an archive that `make.py` made with a released popout, and work in its folder."""

    def unpack(name):
        with tarfile.open(Path(__file__).parent / f"stored/{name}.tar.xz") as archive:
            archive.extractall(tmp_path, filter="data")
        monkeypatch.chdir(tmp_path)
        return Location.of(tmp_path).resolved()

    return unpack
