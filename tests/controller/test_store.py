import asyncio
import sqlite3
from contextlib import closing
from dataclasses import replace

import pytest

from flowkeel.chain.loader import load_chain
from flowkeel.control.layout import Group, Layout, Move, Reason
from flowkeel.control.rollback.layout import Logger, Master, RollbackLayout
from flowkeel.control.store import MIGRATIONS, Revision, Store, StoredChain
from flowkeel.errors import ConflictError, NotFoundError, UnavailableError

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
    Store(tmp_path / "store.db", MIGRATIONS[:1]).close()
    group = Group(name="fw", head="n2", term=2, fresh=False, former="n1")
    moving = Layout(epoch=2, functions=[group], move=Move(function="fw", source="n1", target="n2"))
    with closing(Store(tmp_path / "store.db")) as store:
        store.add_revision(revision, Layout(epoch=1), WHY)
        store.add_layout("campus", moving, [])
        for node, drained in [("n1", True), ("n3", True), ("n3", False)]:
            store.set_drained(node, drained, ["campus"], WHY)
    with closing(Store(tmp_path / "store.db")) as store:
        assert (store.drained(), store.chains()[0].layout) == ({"n1"}, moving)
        assert len(store.history("campus", 10)) == 4


def test_a_store_from_before_rollback_opens_whole(tmp_path, root):
    spec = """{"name":"edge","protection":{"mode":"chain","failures":1,"degraded":"serve","profile":"default",
        "authenticate":false},"inside":{"interface":"lan","address":["198.18.1.254/24"],"gateway":null,
        "routes":[],"mtu":1500,"vlan":null},"outside":{"interface":"wan","address":["198.18.2.254/24"]},
        "functions":[{"name":"fw","type":"firewall","rules":"edge.rules"},{"name":"mon","type":"monitor"},
        {"name":"nat","type":"nat"}],"fabric":{"interface":"fabric"},"nodes":[],"shards":1,"threads":{}}"""
    layout = """{"version":1,"epoch":3,"min_replicas":0,"nodes":[],"move":null,"functions":[{"name":"fw",
        "head":"n2","term":2,"fresh":false,"replicas":[],"learners":[],"former":"n1"}]}"""
    bundle = load_chain(root / "conf/edge.yaml").bundle
    Store(tmp_path / "store.db", MIGRATIONS[:2]).close()
    with closing(sqlite3.connect(tmp_path / "store.db")) as db, db:
        db.execute("INSERT INTO blobs VALUES ('x', ?)", [bundle.files["edge.rules"]])
        db.execute("INSERT INTO chains VALUES ('edge', 1, 3, ?, 0, 0)", [layout])
        db.execute(
            "INSERT INTO revisions VALUES ('edge', 1, 'd', ?, ?, 7640, NULL, 1)",
            [spec, '{"edge.rules": "x"}'],
        )
    with closing(Store(tmp_path / "store.db")) as store:
        (stored,) = store.chains()
    assert stored.revision.bundle == bundle
    assert stored.layout == Layout(
        epoch=3, functions=[Group(name="fw", head="n2", term=2, fresh=False, former="n1")]
    )
    with pytest.raises(ConflictError, match="newer Flowkeel"):
        Store(tmp_path / "store.db", MIGRATIONS[:2])


def test_what_is_known_of_a_rollback_chains_copies_survives_a_restart(tmp_path, revision):
    revision = replace(revision, bundle=revision.bundle.with_protection(mode="rollback", failures=1))
    roles = {"master": Master(node="n1", term=1, fresh=True), "logger": Logger(node="n2", since=1)}
    first = RollbackLayout(epoch=1, snapshot_ms=100, **roles)
    later = first.with_logger(stored=True, quarantined=1)
    with closing(Store(tmp_path / "store.db")) as store:
        store.add_revision(revision, first, WHY)
        store.update_layout("campus", later, [WHY])
    with closing(Store(tmp_path / "store.db")) as store:
        assert store.chains() == [StoredChain(revision, later, paused=False)]
        assert [entry.epoch for entry in store.history("campus", 10)] == [1, 1]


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


def test_a_store_of_version_3_opens_whole(old_store, root):
    bundle = load_chain(root / "conf/edge.yaml").bundle
    with closing(Store(old_store)) as store:
        back, edge = store.chains()
        assert edge.revision == Revision(bundle, 2, "edge-2-0000", 7640, 2, "ab" * 16)
        assert [group.nodes for group in edge.layout.functions] == [["n1", "n2"], ["n2", "n3"], ["n3", "n1"]]
        assert (back.paused, back.layout.master.node, back.layout.logger.node) == (True, "n1", "n2")
        assert (store.drained(), store.latest("gone"), store.last_history_id()) == ({"n3"}, (1, 1), 7)
        assert [(kept.number, kept.time) for kept in store.revisions("edge")] == [(1, None), (2, None)]
        assert store.bundle("edge", 1) == bundle


def test_large_files_leave_room_for_fewer_revisions(path, revision, monkeypatch):
    monkeypatch.setattr("flowkeel.control.store.MAX_EARLIER_BYTES", 2500)
    with closing(Store(path)) as store:
        for number in range(2, 7):
            bundle = replace(revision.bundle, files={"same": bytes(9000), "own": bytes([number]) * 1000})
            store.change_live(replace(revision, bundle=bundle, number=number, configuration="c"), WHY)
        with pytest.raises(NotFoundError, match="no revision 3 of 'campus'; it has 4, 5, 6"):
            store.bundle("campus", 3)


def test_history_can_be_followed(path):
    async def follow(store):
        await store.wait_for_history(3, 0.01)
        asyncio.get_running_loop().call_later(0.01, store.record, "campus", WHY)
        await store.wait_for_history(3, 60)
        return [entry.id for entry in store.history_after(2, "campus", 10)]

    with closing(Store(path)) as store:
        assert asyncio.run(follow(store)) == [3, 4]
        assert (store.history_after(0, "other", 10), len(store.history_after(0, None, 2))) == ([], 2)
