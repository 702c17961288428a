"""Functions with several active instances, under the kernel's TCP."""

import json
import shutil
import sys
import time
from pathlib import Path

import pytest
import yaml

from flowkeel.traffic.api import Traffic

pytestmark = pytest.mark.failover

PEERS = str(Path(__file__).with_name("site_peers.py"))
EAST, WEST = "two-sites-east", "two-sites-west"
SERVER, PUBLIC = "198.18.2.1", "198.18.4.1"


@pytest.fixture
def chain_file(root, tmp_path):
    """Writes a copy of an example, after `change` has had its document."""
    conf = shutil.copytree(root / "conf", tmp_path / "conf")

    def write(name, change):
        chain = yaml.safe_load((root / "conf" / name).read_text())
        chain["protection"]["profile"] = "relaxed"
        change(chain)
        (conf / name).write_text(json.dumps(chain))
        return conf / name

    return write


@pytest.fixture
def sites(start_lab, chain_file):
    def start(**functions):
        def change(chain):
            for function in chain["functions"]:
                function.update(functions.get(function["name"], {}))

        return start_lab(chain_file("two-sites.yaml", change))

    return start


def route(lab, host, site, *selector):
    """Has the client or the server send by one site: all its packets, or those that an `ip rule` selects."""
    via = f"198.18.{1 if host == 'client' else 2}.{254 if site == EAST else 253}"
    table = ["table", "7"] if selector else []
    assert lab.run(host, "ip", "route", "replace", "default", "via", via, *table).returncode == 0
    if selector:
        assert lab.run(host, "ip", "rule", "add", *selector, *table).returncode == 0


def peer(lab, host, *arguments):
    result = lab.run(host, sys.executable, PEERS, *map(str, arguments))
    assert result.returncode == 0, result.stderr
    return json.loads(result.stdout)


def sharing(lab, chain, stage):
    return json.loads(lab.api.read(chain, stage, "Sharing.status"))


def mappings(lab, chain):
    return {*lab.api.read(chain, "nat", "mappings").splitlines()}


def test_replies_may_cross_the_other_site(sites, background, intact, eventually):
    lab = sites()
    (link,) = sharing(lab, EAST, "fw")["peers"]
    assert (link["round_trip_ms"] >= 99, link["by"]) == (True, "multicast")
    route(lab, "server", WEST)
    assert background(lab, "server", sys.executable, PEERS, "serve").stdout.readline()
    # The answer to each first packet comes long before the news of it. No packet may have to be sent twice.
    assert peer(lab, "client", "ask", SERVER, 20) == {"answered": 40, "retransmitted": 0}
    with Traffic(lab, connections=20) as traffic:
        intact(traffic)
        for client, server in ((WEST, EAST), (EAST, EAST), (WEST, WEST)):
            route(lab, "client", client)
            route(lab, "server", server)
            intact(traffic)
    for chain in (EAST, WEST):
        assert sharing(lab, chain, "fw")["counters"]["bad_tag"] == 0
    assert peer(lab, "server", "send", PUBLIC, 9999, 10, 100) == 10
    eventually(lambda: "no_flow" in lab.api.read(WEST, "nat", "drops"))


def test_two_nats_never_hand_out_one_port_and_agree_after_a_partition(sites, eventually, command):
    lab = sites(nat={"ports": "20000-22047"})
    route(lab, "client", WEST, "sport", "31000-31999")
    lab.partition("east", "west")
    for first in (30000, 31000):
        peer(lab, "client", "open", SERVER, first, 900)
    east, west = mappings(lab, EAST), mappings(lab, WEST)
    assert len(east) == len(west) == len(east - west) == 900
    assert len({line.split()[2] for line in east | west}) == 1800
    eventually(lambda: "cannot hear" in "".join(lab.status(EAST).warnings))

    lab.loss(10)
    assert command(lab, "flows", "delete", EAST, "--function", "nat", "--port", "30000", "--json")
    lab.heal()
    kept = {line for line in east | west if ":30000 " not in line}
    eventually(lambda: mappings(lab, EAST) == mappings(lab, WEST) == kept)
    eventually(
        lambda: sharing(lab, WEST, "nat")["tombstones"] == sharing(lab, EAST, "nat")["tombstones"] == 0
    )
    assert len(kept) == 1799


def test_a_scan_that_is_too_small_for_either_site_is_blocked_at_both(sites, eventually):
    lab = sites()
    route(lab, "server", WEST, "dport", "2000-2999")

    def blocked():
        return [lab.api.read(chain, "guard", "blocked").split() for chain in (EAST, WEST)]

    peer(lab, "server", "scan", PUBLIC, 1000, 60)
    peer(lab, "server", "scan", PUBLIC, 2000, 40)
    time.sleep(0.5)
    assert blocked() == [[], []]
    peer(lab, "server", "scan", PUBLIC, 2040, 20)
    eventually(lambda: blocked() == [[SERVER], [SERVER]])
    for chain, port in ((EAST, 1000), (WEST, 2000)):
        peer(lab, "server", "scan", PUBLIC, port, 1)
        assert "scan " in lab.api.read(chain, "guard", "drops")
    lab.api.write(WEST, "guard", "unblock", SERVER)
    eventually(lambda: blocked() == [[], []])


def test_one_limit_holds_for_both_sites(sites, background):
    lab = sites(limit={"rate": "1000 packets/s", "direction": "outbound"})
    route(lab, "client", WEST, "dport", "9001")
    counter = background(lab, "server", sys.executable, PEERS, "count", 9000, 9001)
    assert counter.stdout.readline()
    for port in (9000, 9001):
        background(lab, "client", sys.executable, PEERS, "send", SERVER, port, 100_000, 1500)
    rates = json.loads(counter.stdout.readline())
    assert sum(rates) == pytest.approx(1000, rel=0.1)
    assert min(rates) > 200


def test_a_dead_site_s_flows_go_on_at_the_other_and_it_comes_back_with_them(sites, intact, eventually):
    lab = sites()
    with Traffic(lab, connections=10) as traffic:
        intact(traffic)
        eventually(lambda: len(mappings(lab, WEST)) >= 10)
        lab.crash("e1", "e2", "e3")
        for host in ("client", "server"):
            route(lab, host, WEST)
        intact(traffic)
        for node in ("e1", "e2", "e3"):
            lab.power_on(node)
        lab.wait_for(lambda status: status.ready and all(f.state_lost for f in status.functions), chain=EAST)
        for host in ("client", "server"):
            route(lab, host, EAST)
        intact(traffic)


def scaled(mode, instances):
    def change(chain):
        chain["protection"]["mode"] = mode
        chain["nodes"] = ["n1", "n2", "n3", "n4"]
        chain["functions"] = [
            f | {"instances": instances, "capacity": 4096} for f in chain["functions"] if f["name"] != "mon"
        ]

    return change


def serving(status):
    return [f.name for f in status.functions if f.instance and f.instance.phase == "serving"]


@pytest.mark.parametrize("mode", ["none", "chain"])
def test_load_scales_to_three_and_back_and_no_connection_notices(
    start_lab, chain_file, background, intact, mode
):
    limits = {"min": 1, "max": 3, "packets": 2500, "up_after": 0.5, "down_after": 1}
    lab = start_lab(chain_file("edge.yaml", scaled(mode, limits)))
    assert serving(lab.status()) == ["fw", "nat"]
    with Traffic(lab, connections=30, idle=True) as traffic:

        def use_until(condition):
            return lab.wait_for(lambda status: intact(traffic) and condition(status))

        load = background(lab, "client", sys.executable, PEERS, "send", SERVER, 9, 10**6, 7000, 60)
        status = use_until(lambda status: len(serving(status)) == 6 and status.ready)
        assert len({f.active for f in status.functions if f.name.startswith("fw")}) == 3
        use_until(
            lambda status: all(
                (f.instance.packets_per_second or 0) > 500 for f in status.functions if f.instance
            )
        )
        load.kill()
        lab.wait_for(lambda status: [f.name for f in status.functions] == ["Inlet", "fw", "nat", "Outlet"])
        intact(traffic)
    assert {drop.reason for drop in lab.api.drops("edge").drops if drop.element != "outside"} <= {
        "unsupported"
    }
    kinds = [entry.kind for entry in lab.api.history("edge") if entry.function == "fw@3"]
    assert [kind for kind in kinds if kind != "learner"] == ["joining", "serving", "leaving", "left"]


@pytest.mark.parametrize("mode", ["none", "chain"])
def test_a_dead_instance_is_replaced(start_lab, chain_file, intact, command, mode):
    file = chain_file("edge.yaml", scaled(mode, 2))
    lab = start_lab(file)
    with Traffic(lab, connections=20) as traffic:
        for stage in ("nat@2", "fw"):
            intact(traffic)
            node = lab.active(stage)
            lab.crash(node)
            lab.wait_for(lambda s, node=node: s.ready and node not in s.nodes and len(serving(s)) == 4)
            intact(traffic)
        assert lab.read("nat", "count") == lab.read("nat@2", "count")
        if mode == "chain":
            assert command(lab, "verify", "--json")["safe"]
            assert not {"replaced", "state_lost"} & {entry.kind for entry in lab.api.history("edge")}

        lab.crash("controller")
        lab.power_on("controller")
        lab.wait_ready()
        chain_file("edge.yaml", scaled(mode, {"min": 1, "max": 2, "down_after": 0}))
        assert command(lab, "apply", file, "--json")["result"] == "updated"
        lab.wait_for(lambda status: len(status.functions) == 4)
        intact(traffic)
