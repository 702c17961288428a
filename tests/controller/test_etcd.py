import asyncio
import json
import random
import secrets
import subprocess
from contextlib import AsyncExitStack, closing
from dataclasses import replace

import pytest

from flowkeel.chain.loader import load_chain
from flowkeel.control.etcd import rows, transfer
from flowkeel.control.etcd.address import EtcdAddress
from flowkeel.control.etcd.client import Etcd
from flowkeel.control.etcd.store import EtcdStore
from flowkeel.control.etcd.tenure import Tenure
from flowkeel.control.layout import Layout, Reason
from flowkeel.control.store import Revision, Store
from flowkeel.errors import ConflictError, InputError, StandbyError, UnavailableError

from .etcd_cluster import Relay, free_ports, running_etcd, wait_for_etcd

WHY = Reason(kind="test", message="because")


@pytest.fixture(scope="module")
def ports(tmp_path_factory):
    with running_etcd(tmp_path_factory.mktemp("etcd"), 3) as ports:
        wait_for_etcd(EtcdAddress(tuple(("127.0.0.1", port) for port in ports)))
        yield ports


@pytest.fixture
def address(ports):
    """A prefix of the test's own. The first member that it names is dead."""
    members = ",".join(f"127.0.0.1:{port}" for port in (*free_ports(1), *ports))
    return EtcdAddress.parse(f"etcd://{members}/{secrets.token_hex(4)}?ttl=20")


@pytest.fixture
def revision(root):
    return Revision(load_chain(root / "conf/edge.yaml").bundle, 1, "edge-1-x", 7640, 1, "ab" * 16)


async def until(condition):
    async with asyncio.timeout(60):
        while not condition():
            await asyncio.sleep(0.01)


class Controllers(AsyncExitStack):
    def start(self, address, name, token="t" * 16):
        store = self.enter_context(closing(EtcdStore(address, name, token)))
        store.task = asyncio.create_task(store.campaign(lambda: None, lambda: None))
        self.callback(store.task.cancel)
        return store

    async def leader(self, address, name):
        store = self.start(address, name)
        await until(lambda: store.role.leading or (store.task.done() and store.task.result()))
        return store

    async def relayed(self, address):
        relay = self.enter_context(closing(Relay(address.members[1][1])))
        return relay, replace(address, members=(("127.0.0.1", await relay.start()),))


def run(scenario):
    async def main():
        async with Controllers() as controllers:
            return await scenario(controllers)

    return asyncio.run(main())


async def do(store, method, *arguments):
    async def work():
        return method(*arguments)

    return await store.guard(work())


def contents(store):
    revisions = {name: [kept.number for kept in store.revisions(name)] for name in ("edge", "back", "gone")}
    bundles = {(name, number): store.bundle(name, number) for name in revisions for number in revisions[name]}
    history = [entry.model_dump(exclude={"time"}) for entry in store.history(None, 10_000)]
    return store.chains(), store.drained(), store.latest("gone"), bundles, history


def test_the_next_leader_has_what_sqlite_would_have(address, revision):
    """With files and transactions that are too large for one request."""
    large = random.Random(1).randbytes(3 << 20)
    gone = replace(revision.bundle, chain=revision.chain.model_copy(update={"name": "gone"}))

    async def use(store):
        store.add_revision(revision, Layout(epoch=1), WHY)
        store.add_revision(replace(revision, bundle=gone, deployment="g"), Layout(epoch=1), WHY)
        store.delete("gone", WHY)
        for number in range(2, 15):
            files = {
                "edge.rules": large + bytes([number]) if number in (2, 13, 14) else b"",
                "x": b"%d" % number,
            }
            bundle = replace(revision.bundle, files=files)
            if number != 13:
                await store.stage(bundle)
            store.change_live(
                replace(revision, bundle=bundle, number=number, configuration=f"c{number}"), WHY
            )
            store.add_layout("edge", Layout(epoch=number), [WHY])
        store.update_layout("edge", Layout(epoch=14, min_replicas=1))
        store.set_paused("edge", True, WHY)
        for node, drained in [("n1", True), ("n2", True), ("n1", False)]:
            store.set_drained(node, drained, ["edge"] * 300, WHY)
        with pytest.raises(ConflictError):
            store.add_layout("edge", Layout(epoch=14), [WHY])
        await store.stage(replace(revision.bundle, files={"never": b"stored"}))
        return contents(store)

    async def scenario(controllers):
        first = await controllers.leader(address, "first")
        second = controllers.start(address, "second")
        await until(lambda: second.role.leader == "first")
        with pytest.raises(StandbyError, match="second is on standby: first leads"):
            await do(second, second.chains)
        await first.guard(use(first))
        first.task.cancel()
        first.close()
        await until(lambda: second.role.leading)
        return await do(second, contents, second)

    with closing(Store(None)) as sqlite:
        expected = asyncio.run(use(sqlite))
    assert run(scenario) == expected
    kept = {digest for bundle in expected[3].values() for digest in bundle.hashes.values()}
    assert rows.stored_files(Etcd(address)).keys() == kept


def test_a_leader_that_is_cut_off_issues_no_epoch_even_when_its_write_arrives_late(address, revision):
    async def scenario(controllers):
        relay, relayed = await controllers.relayed(address)
        first = await controllers.leader(replace(relayed, ttl=4), "first")
        await do(first, first.add_revision, revision, Layout(epoch=1), WHY)
        second, sent = controllers.start(address, "second"), []
        relay.requests.clear()
        request = asyncio.create_task(
            do(first, first.add_layout, "edge", Layout(epoch=2, min_replicas=1), [])
        )
        await until(lambda: first.latest("edge") == (1, 2))  # The event loop goes on.
        first.when_durable(lambda: sent.append(2))
        await until(lambda: second.role.leading)
        assert not first.role.leading
        with pytest.raises(UnavailableError, match="may or may not"):
            await request
        await do(second, second.add_layout, "edge", Layout(epoch=2), [])
        relay.requests.set()
        await until(lambda: first.role.leader == "second")
        assert sent == []

    run(scenario)
    stored = json.loads(Etcd(address).get("rows/chains/edge")["rows/chains/edge"].value)
    assert Layout.model_validate_json(stored["layout"]) == Layout(epoch=2)


def test_a_write_whose_reply_is_lost_counts_once_and_costs_no_leadership(address, revision):
    async def scenario(controllers):
        relay, relayed = await controllers.relayed(address)
        store = await controllers.leader(replace(relayed, members=relayed.members + address.members), "first")
        relay.replies.clear()
        await do(store, store.add_revision, revision, Layout(epoch=1), WHY)
        await do(store, store.add_layout, "edge", Layout(epoch=2), [WHY])

    run(scenario)
    assert [key for key, _ in Etcd(address).scan("rows/history", 1)] == ["1", "2"]


def test_etcd_itself_refuses_a_leader_that_does_not_know_it_was_deposed(address):
    etcd = Etcd(address)
    first = Tenure.claim(etcd, {})
    assert Tenure.claim(etcd, {}) is None
    first.write({"key": b"first"})
    etcd.transact([], {"leader": None})
    for attempt in (
        first.renew,
        lambda: first.write({"key": b"late"}),
        lambda: first.upload({"key": b"late"}),
    ):
        with pytest.raises(UnavailableError):
            attempt()
    assert etcd.get("key")["key"].value == b"first"


def test_a_standby_with_another_token_says_so(address):
    async def scenario(controllers):
        await controllers.leader(address, "first")
        second = controllers.start(address, "second", "u" * 16)
        await until(lambda: second.role.leader)
        assert "agent token differs" in second.role.problem

    run(scenario)


def test_a_chain_too_large_for_etcd_is_refused_and_changes_nothing(address, revision):
    huge = replace(revision.bundle, chain=revision.chain.model_copy(update={"nodes": ("n" * 30,) * 30_000}))

    async def scenario(controllers):
        store = await controllers.leader(address, "first")
        with pytest.raises(InputError, match="768 KiB"):
            await do(store, store.add_revision, replace(revision, bundle=huge), Layout(epoch=1), WHY)
        assert await do(store, store.latest, "edge") == (0, 0)
        await do(store, store.add_revision, revision, Layout(epoch=1), WHY)

    run(scenario)


@pytest.mark.parametrize(
    ("key", "value", "complaint"),
    [
        ("format", b"999", "newer Flowkeel"),
        ("format", b"unfinished", "store move"),
        ("format", b"other", "not a Flowkeel store"),
        ("rows/chains/edge", b"[", "rows/chains/edge is damaged"),
    ],
)
def test_a_store_that_cannot_be_read_is_left_alone(address, key, value, complaint):
    Etcd(address).transact([], {key: value})
    with pytest.raises(ConflictError, match=complaint):
        run(lambda controllers: controllers.leader(address, "first"))
    assert {k: entry.value for k, entry in Etcd(address).get(key, "format", "leader").items()} == {key: value}


def test_rows_of_an_older_format_open(address, old_store):
    transfer.move(old_store, address)
    etcd = Etcd(address)
    older = {
        f"rows/revisions/{key}": value.replace(b', "time": null', b"")
        for key, value in etcd.scan("rows/revisions", 9)
    }
    assert not any(b'"time"' in value for value in older.values())
    etcd.transact([], older | {"format": b"4"})

    async def scenario(controllers):
        return len((await controllers.leader(address, "first")).chains())

    assert (run(scenario), etcd.get("format")["format"].value) == (2, rows.VERSION)


def test_a_store_moves_from_sqlite_once(address, old_store, flowkeel):
    with closing(Store(old_store)) as store:
        expected = contents(store)
        with pytest.raises(ConflictError, match="another controller"):
            transfer.move(old_store, address)
    Etcd(address).transact([], {"format": rows.UNFINISHED, "rows/drained/n9": b'{"node": "n9"}'})
    result = flowkeel("store", "move", "--data-dir", old_store.parent, f"{address}?ttl=20")
    assert (result.returncode, old_store.exists()) == (0, False), result.stderr
    moved = old_store.with_name("store.moved.db")
    with pytest.raises(ConflictError, match="already holds a store"):
        transfer.move(moved, address)

    async def scenario(controllers):
        store = await controllers.leader(address, "first")
        with pytest.raises(ConflictError, match="a controller is using"):
            await asyncio.to_thread(transfer.move, moved, address)
        return contents(store)

    assert run(scenario) == expected


def test_tls_and_credentials(tmp_path):
    def certificate(name, *options):
        files = ["-keyout", tmp_path / f"{name}.key", "-out", tmp_path / f"{name}.crt"]
        curve = ["-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:prime256v1", "-nodes"]
        subprocess.run(["openssl", "req", "-x509", *curve, *files, *options], check=True, capture_output=True)

    certificate("ca", "-subj", "/O=authority")
    signed = ["-CA", tmp_path / "ca.crt", "-CAkey", tmp_path / "ca.key"]
    certificate("own", "-subj", "/O=flowkeel", "-addext", "subjectAltName=IP:127.0.0.1", *signed)
    ca, cert, key = (tmp_path / name for name in ("ca.crt", "own.crt", "own.key"))
    options = ["--client-cert-auth", "--trusted-ca-file", ca, "--cert-file", cert, "--key-file", key]
    (tmp_path / "login").write_bytes("\ufeffkeel:pass:word\r\n".encode())
    with running_etcd(tmp_path, 1, "https", [*options, "--bcrypt-cost", "4"]) as (port,):
        anonymous = EtcdAddress.parse(f"etcds://127.0.0.1:{port}?ca={ca}&cert={cert}&key={key}&ttl=20")
        wait_for_etcd(anonymous)
        admin = Etcd(anonymous)
        for name in ("root", "keel"):
            admin._call("auth/user/add", {"name": name, "password": "pass:word"})
            admin._call("auth/role/add", {"name": name})
            admin._call("auth/user/grant", {"user": name, "role": name})
        keys = {"key": "L2Zsb3drZWVsLw==", "range_end": "L2Zsb3drZWVsMA=="}  # The prefix /flowkeel/
        admin._call("auth/role/grant", {"name": "keel", "perm": {"permType": "READWRITE", **keys}})
        admin._call("auth/enable", {})

        address = EtcdAddress.parse(
            f"{anonymous}?ca={ca}&cert={cert}&key={key}&credentials={tmp_path}/login&ttl=20"
        )
        assert "pass" not in f"{address} {address!r}".replace(str(tmp_path), "")
        run(lambda controllers: controllers.leader(address, "first"))
        etcd = Etcd(address)
        etcd._token = "expired.1"
        assert etcd.get("format")["format"].value == rows.VERSION
        for wrong, complaint in [
            (anonymous, "user name is empty"),
            (replace(address, credentials=("keel", "guess")), "invalid user ID or password"),
            (replace(address, prefix="/other"), "permission denied"),
            (replace(address, ca=None, ttl=2), "certificate verify failed"),
        ]:
            with pytest.raises(UnavailableError, match=complaint):
                Etcd(wrong).get("format")


@pytest.mark.parametrize(
    ("url", "complaint"),
    [
        ("sqlite:///x", "must be etcd://"),
        ("etcd://localhost:0", "neither HOST nor HOST:PORT"),
        ("etcd://localhost,", "neither HOST nor HOST:PORT"),
        ("etcd://me:secret@localhost", "credentials=FILE"),
        ("etcd://198.18.0.1", "not loopback"),
        ("etcd://localhost/a b", "prefix"),
        ("etcd://localhost?tll=3", "no option 'tll'"),
        ("etcd://localhost?ttl=1", "from 2 to 300"),
        ("etcd://localhost?ca={file}", "needs etcds://"),
        ("etcds://localhost?ca={file}", "cannot use the store's ca"),
        ("etcds://localhost?ca={file}.absent", "is not a file"),
        ("etcds://localhost?cert={file}", "go together"),
        ("etcd://localhost?credentials={file}", "USER:PASSWORD"),
    ],
)
def test_a_bad_url_is_explained(url, complaint, tmp_path):
    (tmp_path / "file").write_text("nonsense")
    with pytest.raises(InputError, match=complaint):
        EtcdAddress.parse(url.format(file=tmp_path / "file"))
