"""Which changes are live, how an agent makes one, and how the controller treats a node that lacks one."""

import asyncio
from contextlib import closing
from dataclasses import replace
from unittest.mock import Mock

import pytest

from flowkeel.agent.configuration import UNSETTLED, Configuration
from flowkeel.chain import live
from flowkeel.chain.loader import load_chain
from flowkeel.control.layout import Group, Layout, Reason, Router
from flowkeel.control.link import AgentLink, Inventory
from flowkeel.control.runner import ChainRunner
from flowkeel.control.store import MIGRATIONS, Revision, Store, StoredChain
from flowkeel.errors import ConflictError, FlowkeelError, InputError, NotFoundError

WHY = Reason(kind="test", message="because")


@pytest.mark.parametrize(
    ("old", "new", "obstacles"),
    [
        ("type: monitor", "type: monitor, ipfix: 127.0.0.1, active_timeout: 5", []),
        ("type: monitor", "type: monitor, capacity: 5, timeout: 5", ["mon.capacity"]),
        ("name: mon", "name: meter", ["the list of functions"]),
        ("functions:", "functions:\n  - {name: more, type: monitor}", []),
        (
            "type: monitor",
            "type: monitor, timeout: 5}\n  - {name: more, type: monitor",
            ["mon together with the list of functions"],
        ),
        ("functions:", "shards: 2\nfunctions:", ["shards"]),
        ("failures: 1", "failures: 2", ["protection"]),
    ],
)
def test_only_live_keys_may_differ(edge, old, new, obstacles):
    before, after = load_chain(edge()).bundle, load_chain(edge((old, new))).bundle
    assert live.obstacles(before, after) == obstacles
    assert obstacles or live.splices(before, after) or live.changed_functions(before, after) == ["mon"]


def test_functions_cannot_be_added_under_rollback(edge):
    mode, more = ("mode: chain", "mode: rollback"), ("functions:", "functions:\n  - {name: m, type: monitor}")
    before, after = load_chain(edge(mode)).bundle, load_chain(edge(mode, more)).bundle
    assert live.obstacles(before, after) == ["the list of functions, under rollback"]


def test_the_text_of_a_click_function_is_not_live(edge, tmp_path):
    bundles = []
    for comment in ("one", "two"):
        (tmp_path / "f.click").write_text(f"elementclass Function {{ }} // {comment}")
        bundles.append(load_chain(edge(("type: monitor", "click: f.click"))).bundle)
    assert live.obstacles(*bundles) == ["f.click"]


def test_ipfix_keys_become_keywords(edge):
    keys = "ipfix: {collectors: [127.0.0.1, '::1', '[::1]:9'], mtu: 1280, template_interval: 5}"
    bundle = load_chain(edge(("type: monitor", f"type: monitor, idle_timeout: 3, {keys}"))).bundle
    assert live.configurations(bundle)["mon"].endswith(
        "IDLE_TIMEOUT 3, COLLECTOR 127.0.0.1:4739, COLLECTOR [::1]:4739, COLLECTOR [::1]:9, DOMAIN 2, "
        "EXPORT_MTU 1280, TEMPLATE_INTERVAL 5"
    )


@pytest.mark.parametrize(
    ("value", "message"),
    [
        ("collector", "names are not looked up"),
        ("'127.0.0.1:0'", "nothing can be sent"),
        ("'127.0.0.1); Discard'", "is not ADDRESS"),
        ("[127.0.0.1, '127.0.0.1:4739']", "appears twice"),
        ("{colectors: 127.0.0.1}", "did you mean 'collectors'"),
    ],
)
def test_a_bad_collector_is_refused_with_its_line(edge, value, message):
    with pytest.raises(InputError, match=rf"edge\.yaml:\d+: .*{message}"):
        load_chain(edge(("type: monitor", f"type: monitor, ipfix: {value}")))


class FakeRouter:
    """Refuses the text 'bad', and ends on the text 'fatal'."""

    def __init__(self):
        self.has = {"a": "1", "b": "1", "c": "1"}
        self.written = []

    async def write(self, handler, data):
        if data in (b"bad", b"fatal"):
            raise FlowkeelError("no") if data == b"bad" else ConnectionResetError()
        self.written.append(handler)
        self.has[handler.removesuffix(".reload")] = data.decode()

    async def read(self, handler):
        raise NotFoundError(handler)


def test_an_agent_changes_every_element_or_none_and_knows_when_it_cannot_tell(tmp_path):
    router, graph = FakeRouter(), tmp_path / "router.click"
    graph.write_text("first")
    Configuration(tmp_path).settle(None, router.has)

    def change(label, **elements):
        request = {"label": label, "graph": label, "elements": elements, "files": []}
        asyncio.run(Configuration(tmp_path).change(router, request))  # A new agent each time.

    def state():
        return Configuration(tmp_path).label, graph.read_text(), "".join(router.has.values())

    with pytest.raises(FlowkeelError, match="c refused: no"):
        change("x", a="2", b="1", c="bad")
    assert state() == (None, "first", "111")
    with pytest.raises(ConnectionError):
        change("y", a="3", b="1", c="fatal")
    assert state() == (UNSETTLED, "y", "311")
    change("z", a="1", b="1", c="4")
    assert state() == ("z", "z", "114")
    assert "b.reload" not in router.written


def test_a_stale_node_is_not_heard_and_gets_no_layout(edge):
    revision = Revision(load_chain(edge()).bundle, 2, "d", 7640, 1, None, "new")
    links = {
        name: AgentLink(name, Mock(), Inventory(host="bundled", routers={"d": "edge"}, configurations=labels))
        for name, labels in {"n1": {"d": "new"}, "n2": {"d": "old"}, "n3": {}}.items()
    }
    layout = Layout(
        epoch=1,
        nodes=[
            Router(name=name, incarnation="1", ether="02:00:00:00:00:01", ip="198.19.0.1") for name in links
        ],
        functions=[Group(name=name, head="n1", term=1, fresh=True) for name in ("fw", "mon", "nat")],
    )
    runner = ChainRunner(StoredChain(revision, layout, paused=True), Store(None), links, (), list)
    runner.broadcast()
    assert [name for name, link in links.items() if link.connection.send.called] == ["n1"]
    assert runner.status().warnings == [f"{n} gets no new role until it has revision 2" for n in ("n2", "n3")]
    runner.machine = Mock(**{"report.return_value": []})
    runner.on_message("n2", {"type": "report"})
    runner.machine.report.assert_not_called()


def test_an_older_store_takes_live_changes_and_keeps_only_the_last_ten(old_store):
    with closing(Store(old_store)) as store:
        _, edge = store.chains()
        revision = edge.revision
        for number in range(3, 43):
            bundle = replace(revision.bundle, files={"edge.rules": bytes([number]) * 200_000})
            revision = replace(revision, bundle=bundle, number=number, configuration=f"c{number}")
            store.change_live(revision, WHY)
    with closing(Store(old_store)) as store:
        assert store.chains()[1] == replace(edge, revision=revision)
        assert (store.latest("edge"), len(store.history("edge", 100))) == ((42, 2), 43)
        assert [kept.number for kept in store.revisions("edge")] == list(range(33, 43))
        assert store.bundle("edge", 33).files == {"edge.rules": bytes([33]) * 200_000}
    assert old_store.stat().st_size < 12 * 200_000
    with pytest.raises(ConflictError, match="newer Flowkeel"):
        Store(old_store, MIGRATIONS[:3])
