"""`flowkeel flows` and IPFIX export, across a crash."""

import json
import os
import subprocess
import sys
import time
from collections import Counter

import pytest

from flowkeel.errors import InputError
from flowkeel.flow_schema import FlowFilter

from ..elements.ipfix import decode, seconds

pytestmark = pytest.mark.failover

# One datagram from each of the ports.
SEND = """
import socket, sys, time
for port in range(int(sys.argv[2]), int(sys.argv[3])):
    with socket.socket(socket.AF_INET, socket.SOCK_DGRAM) as own:
        own.bind(("", port))
        own.sendto(bytes(72), (sys.argv[1], 7100))
    time.sleep(0.0005)
"""
# Prints each datagram with its sender. Also a sink for SEND.
LISTEN = """
import json, socket, sys
own = socket.socket(socket.AF_INET, socket.SOCK_DGRAM)
own.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 1 << 20)
own.bind(("", int(sys.argv[1])))
with open(sys.argv[2], "w", buffering=1) as log:
    print("ready", flush=True)
    while True:
        data, sender = own.recvfrom(65536)
        print(json.dumps([sender, data.hex()]), file=log)
"""
FUNCTIONS = ("fw", "mon", "nat")
COLLECTOR = "198.19.255.254"
"""The lab's controller host, on the management network."""


def lines(path):
    return [json.loads(line) for line in path.read_text().splitlines(keepends=True) if line.endswith("\n")]


@pytest.mark.parametrize("mode", ["chain", "rollback"])
def test_flows_are_listed_deleted_watched_and_exported_across_a_crash(
    relaxed, mode, command, python, background, eventually, tmp_path, request
):
    lab = relaxed(protection={"mode": mode}, keys={"shards": 2})
    assert lab.state.agent_endpoint.startswith(f"{COLLECTOR}:")
    for host, port in (("controller", 4739), ("server", 7100)):
        assert background(
            lab, host, sys.executable, "-c", LISTEN, str(port), str(tmp_path / host)
        ).stdout.readline()
    spec = json.loads((tmp_path / "chain.yaml").read_text())
    spec["functions"][2] |= {"ipfix": COLLECTOR}
    spec["functions"][1] |= {"ipfix": COLLECTOR, "idle_timeout": 4}
    (tmp_path / "chain.yaml").write_text(json.dumps(spec))
    assert command(lab, "apply", tmp_path / "chain.yaml", "--json")["result"] == "updated"
    assert lab.run("client", "ping", "-c1", "-w30", lab.server).returncode == 0  # Fills the ARP caches.
    with (tmp_path / "events").open("w") as output:
        watch = subprocess.Popen(
            [sys.executable, "-m", "flowkeel", "flows", "watch", "-f", "mon", "--port", "7100", "--json"],
            env=os.environ | {"FLOWKEEL_LAB": str(lab.state.directory)},
            stdout=output,
            stderr=subprocess.PIPE,
        )
    request.addfinalizer(lambda: (watch.kill(), watch.communicate()))
    assert watch.stderr.readline() == b"watching edge\n"

    def send(first, end):
        before = len(lines(tmp_path / "server"))
        python(lab, "client", SEND, lab.server, str(first), str(end))
        eventually(lambda: len(lines(tmp_path / "server")) == before + end - first)

    def ports(function):
        flows = lab.api.flows("edge", FlowFilter(function=function, protocol="udp"))
        return sorted(flow.inside.port for flow in flows)

    def events(kind):
        return sorted(e["inside"]["port"] for e in lines(tmp_path / "events") if e["event"] == kind)

    def exported():
        return [(sender, bytes.fromhex(data)) for sender, data in lines(tmp_path / "controller")]

    def exported_records():
        return json.loads(lab.read("mon", "export"))["collectors"][0]["records"]

    # These are exported before the crash.
    began = time.time()
    send(2000, 2600)
    listed = command(lab, "flows", "--port", "2000-2599", "--address", lab.state.client, "--json")["flows"]
    assert Counter(flow["function"] for flow in listed) == dict.fromkeys(FUNCTIONS, 600)
    text = command(lab, "flows", "list", "edge", "-f", "mon", "--port", "2007").splitlines()
    assert text[1].split()[:5] == ["mon", "udp", f"{lab.state.client}:2007", "-", f"{lab.server}:7100"]
    assert text[1].endswith("out 1 packets 100 bytes, in 0 packets 0 bytes")
    assert "--all" in command(lab, "flows", "delete", "-f", "mon", status=2)
    with pytest.raises(InputError, match="every flow"):
        lab.api.delete_flows("edge")
    eventually(lambda: exported_records() == 602)

    # These are not, or only because they are deleted.
    second = time.time()
    send(3000, 3100)
    sent = time.time()
    victim = lab.active("mon")
    deleted = lab.api.delete_flows("edge", FlowFilter(port="2100-3009", address=lab.state.client))
    assert deleted == dict.fromkeys(FUNCTIONS, 510)
    eventually(lambda: len(events("delete")) == 510 and exported_records() >= 612)
    eventually(lambda: json.loads(lab.read("nat", "export"))["waiting"] == 0)
    lab.crash(victim)
    lab.wait_ready(without=[victim])

    for function in FUNCTIONS:
        assert ports(function) == [*range(2000, 2100), *range(3010, 3100)], function
    eventually(lambda: {"event": "gap", "function": "mon", "lost": None} in lines(tmp_path / "events"))
    send(4000, 4010)
    everything = [*range(2000, 2600), *range(3000, 3100), *range(4000, 4010)]
    eventually(lambda: events("begin") == everything)
    assert lab.run("server", "ping", "-c1", "-w1", lab.state.client).returncode != 0
    drops = command(lab, "flows", "drops", "--json")["drops"]
    assert [d["node"] for d in drops if (d["element"], d["reason"]) == ("nat", "no_flow")] == [
        lab.active("nat")
    ]

    def decoded():
        found = decode(exported(), tmp_path)
        return found if any(r["srcport"] == "4009" and r["od_id"] == "2" for r in found) else None

    eventually(lambda: exported_records() >= 100)
    found = eventually(decoded)
    for event, expected in (("8", everything), ("9", [*range(2100, 2600), *range(3000, 3010)])):
        assert (
            sorted(int(r["srcport"]) for r in found if (r.get("nat_event"), r["protocol"]) == (event, "17"))
            == expected
        )
    records = [record for record in found if record.get("dstport") == "7100"]
    assert sorted(int(record["srcport"]) for record in records) == everything, "each once"
    assert {(record["packets"], record["octets"]) for record in records} == {("1", "100")}
    assert len({record["exporter"] for record in records}) == 2
    for record in records:
        low, high = {"2": (began, second), "3": (second, sent), "4": (sent, time.time())}[
            record["srcport"][0]
        ]
        assert low - 0.002 <= seconds(record["abstimestart"]) <= high

    assert command(lab, "flows", "delete", "--all", "-f", "mon", "--json")["deleted"] >= 200
    assert ports("mon") == []
