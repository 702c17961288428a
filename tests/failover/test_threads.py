"""A sharded chain, on nodes that each have their own number of threads."""

import shutil
from contextlib import suppress
from pathlib import Path

import pytest

from flowkeel.traffic.api import Traffic

pytestmark = pytest.mark.failover

SHARDED = "shards: 4\nthreads: {n1: 1, n2: 2, n3: 3}\n"
# Tally has one counter for all shards. It sees a copy of every outbound packet.
COUNTING = """elementclass Function {
    input[0] -> copy :: Tee(2) -> tally :: Tally -> Discard;
    copy[1] -> [0]output;
    input[1] -> [1]output;
}"""


@pytest.fixture
def start(start_lab, root, tmp_path):
    def up(middle="type: monitor"):
        shutil.copy(root / "conf/edge.rules", tmp_path)
        text = (root / "conf/edge.yaml").read_text().replace("type: monitor", middle)
        (tmp_path / "edge.yaml").write_text(text + SHARDED)
        return start_lab(
            tmp_path / "edge.yaml", profile="relaxed", spares=1, agent_options=["--threads", "2"]
        )

    return up


def threads(lab, node):
    for pid in lab.processes(node):
        with suppress(OSError):
            arguments = Path(f"/proc/{pid}/cmdline").read_text().split("\0")
            if "router.click" in arguments:
                return int(arguments[arguments.index("-j") + 1]) if "-j" in arguments else 1
    return None


def crash_head(lab, function):
    node = lab.wait_ready().function(function).active
    lab.crash(node)
    lab.wait_ready(without=[node])


def test_crashes_and_a_switchover_between_unlike_nodes_break_nothing(start, intact):
    lab = start()
    assert [threads(lab, node) for node in lab.nodes] == [1, 2, 3, 2]
    with Traffic(lab, connections=50) as traffic:
        crash_head(lab, "nat")
        intact(traffic)
        assert lab.api.switchover("edge", "fw").result == "moved"
        intact(traffic)
        crash_head(lab, "nat")
        intact(traffic)
        assert lab.api.verify("edge").problems == []


def test_a_counter_that_all_shards_share_misses_no_delivered_packet(
    start, root, compile_element, tmp_path, intact
):
    compile_element(root / "tests/elements/tally.cc", "tally")
    (tmp_path / "count.click").write_text(COUNTING)
    lab = start("click: count.click, packages: [tally.uo]")

    def check_count():
        names, values = (
            line.split() for line in lab.run("server", "cat", "/proc/net/snmp").stdout.split("\n")[:2]
        )
        delivered = int(values[names.index("InReceives")])
        assert int(lab.read("mon", "tally.count")) >= delivered > 100

    with Traffic(lab, connections=50) as traffic:
        crash_head(lab, "mon")
        check_count()
        assert lab.api.switchover("edge", "mon").result == "moved"
        check_count()
        assert lab.api.verify("edge").problems == []
        crash_head(lab, "mon")
        intact(traffic)
    check_count()  # With traffic stopped, nothing in flight can make up for a lost count.
