import sqlite3
from contextlib import closing

import pytest

from flowkeel.chain.loader import load_chain
from flowkeel.control.layout import Group, Layout, Move, Reason
from flowkeel.control.store import MIGRATIONS, Revision, Store, StoredChain
from flowkeel.errors import ConflictError, UnavailableError

WHY = Reason(kind="test", message="because")


@pytest.fixture
def revision(root):
    return Revision(load_chain(root / "conf/campus.yaml").bundle, 1, "campus-1-x", 7640, 1, "ab" * 16)


@pytest.fixture
def path(tmp_path, revision):
    with closing(Store(tmp_path / "store.db")) as store:
        store.add_revision(revision, Layout(epoch=1), WHY)
        store.add_layout("campus", Layout(epoch=2, min_replicas=1), [WHY])
        store.update_layout("campus", Layout(epoch=2))
        store.update_layout("campus", Layout(epoch=1))
        store.set_paused("campus", True, WHY)
    return tmp_path / "store.db"


def test_everything_survives_a_restart(path, revision):
    with closing(Store(path)) as store:
        assert store.chains() == [StoredChain(revision, Layout(epoch=2), paused=True)]
        assert [entry.epoch for entry in store.history("campus", 2)] == [2, 2]
    assert path.stat().st_mode & 0o077 == 0


@pytest.mark.parametrize("epoch", [1, 2, 4])
def test_an_epoch_must_follow_the_stored_one(path, epoch):
    with closing(Store(path)) as store:
        with pytest.raises(ConflictError):
            store.add_layout("campus", Layout(epoch=epoch), [WHY])
        assert len(store.history(None, 100)) == 3


def test_a_deleted_chain_remembers_its_epoch(path):
    with closing(Store(path)) as store:
        store.delete("campus", WHY)
        assert (store.chains(), store.latest("campus")) == ([], (1, 2))


def test_two_controllers_cannot_share_a_store(path):
    with closing(Store(path)), pytest.raises(ConflictError, match="another controller"):
        Store(path)


def test_a_migration_keeps_the_data_and_bars_older_versions(path, revision):
    with closing(Store(path, [*MIGRATIONS, "ALTER TABLE chains ADD COLUMN owner TEXT"])) as store:
        assert store.chains()[0].revision == revision
    with pytest.raises(ConflictError, match="newer Flowkeel"):
        Store(path)


def test_a_store_of_the_first_version_learns_of_drained_nodes(tmp_path, revision):
    with closing(Store(tmp_path / "store.db", MIGRATIONS[:1])) as store:
        store.add_revision(revision, Layout(epoch=1), WHY)
    group = Group(name="fw", head="n2", term=2, fresh=False, former="n1")
    moving = Layout(epoch=2, functions=[group], move=Move(function="fw", source="n1", target="n2"))
    with closing(Store(tmp_path / "store.db")) as store:
        store.add_layout("campus", moving, [])
        for node, drained in [("n1", True), ("n3", True), ("n3", False)]:
            store.set_drained(node, drained, ["campus"], WHY)
    with closing(Store(tmp_path / "store.db")) as store:
        assert (store.drained(), store.chains()[0].layout) == ({"n1"}, moving)
        assert len(store.history("campus", 10)) == 4


def test_a_failed_migration_changes_nothing(path):
    with pytest.raises(UnavailableError):
        Store(path, [*MIGRATIONS, "DROP TABLE history; NONSENSE"])
    with closing(sqlite3.connect(path)) as db:
        assert db.execute("PRAGMA user_version").fetchone() == (len(MIGRATIONS),)
        assert db.execute("SELECT count(*) FROM history").fetchone() == (3,)


def test_a_damaged_store_is_named(tmp_path):
    (tmp_path / "store.db").write_text("not a database, though long enough to have a header" * 9)
    with pytest.raises(UnavailableError, match=r"store\.db"):
        Store(tmp_path / "store.db")
