import sqlite3
from contextlib import closing

import pytest

from .daemons import run_controller


@pytest.fixture
def edge(root, tmp_path):
    """Writes a copy of conf/edge.yaml with pieces of its text replaced, and returns its path."""

    def write(*replacements):
        text = (root / "conf/edge.yaml").read_text()
        for old, new in replacements:
            assert old in text
            text = text.replace(old, new, 1)
        (tmp_path / "edge.rules").write_text("accept outbound\n")
        (tmp_path / "edge.yaml").write_text(text)
        return tmp_path / "edge.yaml"

    return write


@pytest.fixture(scope="session")
def make_old_store(root):
    """Of version 3: `edge` at revision 2, the paused rollback chain `back`, and the deleted `gone`."""

    def make(directory):
        with closing(sqlite3.connect(directory / "store.db")) as db:
            db.executescript((root / "tests/controller/store-v3.sql").read_text())
        return directory / "store.db"

    return make


@pytest.fixture
def old_store(make_old_store, tmp_path):
    return make_old_store(tmp_path)


@pytest.fixture(scope="module")
def controller(tmp_path_factory):
    """It has no agents and no chains."""
    with run_controller(tmp_path_factory.mktemp("controller")) as running:
        yield running
