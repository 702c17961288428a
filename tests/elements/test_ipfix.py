"""What Monitor and NAT export, as tshark reads it."""

import json

import pytest

from .hosts import Wait
from .ipfix import Collector, decode, seconds
from .wire import ACK, CLIENT, CLIENT6, FIN, PUBLIC, PUBLIC6, SERVER, SERVER6, STRANGER, SYN, icmp, tcp, udp

OUT, IN = 0, 1
IDLE, ACTIVE, ENDED, FORCED = 1, 2, 3, 4


@pytest.fixture
def collector():
    with Collector() as own:
        yield own


def summary(record):
    six = "v6" if "srcaddrv6" in record else ""
    ends = [(record[f"{end}addr{six}"], int(record[f"{end}port"])) for end in ("src", "dst")]
    numbers = ("protocol", "packets", "octets", "tcpflags", "inputint", "outputint", "flow_end_reason")
    return (*ends, *(int(record[name], 0) for name in numbers))


@pytest.mark.parametrize(("client", "server", "header"), [(CLIENT, SERVER, 20), (CLIENT6, SERVER6, 40)])
def test_tshark_decodes_flows_that_end_in_every_way(host, collector, client, server, header):
    other = (client[0], 5001)
    connection = [
        (OUT, tcp(client, server, SYN)),
        (IN, tcp(server, client, SYN | ACK)),
        (OUT, tcp(client, server, FIN | ACK, bytes(100))),
        (IN, tcp(server, client, FIN | ACK)),
        (OUT, tcp(client, server, ACK)),
    ]
    busy = [step for _ in range(8) for step in ((OUT, udp(client, server)), Wait(1.5))]
    steps = [*connection, Wait(2), *busy, Wait(4), (IN, udp(server, other, bytes(7)))]
    monitor = f"Monitor(COLLECTOR {collector.address}, DOMAIN 77, IDLE_TIMEOUT 3s, ACTIVE_TIMEOUT 7s)"
    result = host.play(monitor, steps, "packets")
    assert sum(map(len, result.outputs)) == int(result.handlers["packets"]) == 14

    records = decode(collector.messages(), host.folder)
    assert list(map(summary, records)) == [
        (client, server, 6, 3, 3 * (header + 20) + 100, SYN | FIN | ACK, 1, 2, ENDED),
        (server, client, 6, 2, 2 * (header + 20), SYN | FIN | ACK, 2, 1, ENDED),
        (client, server, 17, 5, 5 * (header + 9), 0, 1, 2, ACTIVE),
        (client, server, 17, 3, 3 * (header + 9), 0, 1, 2, IDLE),
        (server, other, 17, 1, header + 15, 0, 2, 1, FORCED),
    ]
    assert {record["od_id"] for record in records} == {"77"}
    zero = seconds(records[0]["abstimestart"])
    times = [seconds(r[key]) - zero for r in records[1:4] for key in ("abstimestart", "abstimeend")]
    assert times == pytest.approx([0, 0.004, 2.005, 8.009, 9.51, 12.512], abs=0.003)


def test_each_collector_gets_every_record_in_messages_that_fit(host, collector):
    steps = [(OUT, udp((CLIENT[0], port), STRANGER)) for port in range(1, 301)]
    with Collector() as second:
        settings = "IDLE_TIMEOUT 1s, EXPORT_MTU 576, TEMPLATE_INTERVAL 2s"
        monitor = f"Monitor(COLLECTOR {collector.address}, COLLECTOR {second.address}, {settings})"
        report = json.loads(host.play(monitor, [*steps, Wait(5)], "export", gap=1).handlers["export"])
        streams = [collector.messages(), second.messages()]
    for messages, counts in zip(streams, report["collectors"], strict=True):
        assert (counts["messages"], counts["records"], counts["lost"]) == (len(messages), 300, 0)
        assert 576 - 28 - 56 < max(len(data) for _, data in messages) <= 576 - 28
        assert sum(data[16:18] == b"\0\2" for _, data in messages) >= 3, "templates"
    assert sorted(int(r["srcport"]) for r in decode(streams[1], host.folder)) == list(range(1, 301))


def nat_events(records):
    """The values of each, in its template's order."""
    unwanted = ("observation_time_milliseconds", "exporter", "od_id")
    return [" ".join(value for name, value in record.items() if name not in unwanted) for record in records]


@pytest.mark.parametrize(
    ("client", "server", "public"), [(CLIENT, SERVER, PUBLIC), (CLIENT6, SERVER6, PUBLIC6)]
)
@pytest.mark.parametrize("mapping", ["endpoint", "flow"])
def test_tshark_decodes_nat_events(host, collector, client, server, public, mapping):
    first, second, third = (client[0][:-1] + digit for digit in "123")
    steps = [
        (OUT, udp(client, server)),
        *[(OUT, udp((second, 6000), server))] * 3,  # The only port is taken.
        (OUT, tcp(client, server, SYN)),
        (OUT, tcp((second, 6000), server, SYN)),
        (OUT, icmp(third, server[0], 128 if ":" in third else 8, 1)),
        Wait(10),
    ]
    limits = "PORTS 7000, HOST_LIMIT 1, CAPACITY 2, UDP_TIMEOUT 5"
    nat = f"NAT({public}, MAPPING {mapping}, {limits}, COLLECTOR {collector.address})"
    assert host.play(nat, steps, "drops").drops == {"no_port": 3, "host_limit": 1, "table_full": 1}

    records = decode(collector.messages(), host.folder)
    create, peer = (4, f" {server[0]} {server[0]} 80 80") if mapping == "flow" else (8, "")
    assert nat_events(records) == [
        f"{create} {first} {public} 17 5000 7000{peer}",
        f"12 {public} 17",
        f"13 3 1 {first}",
        f"{create} {second} {public} 6 6000 7000{peer}",
        f"13 {1 if mapping == 'flow' else 2} 2",
        f"{create + 1} {first} {public} 17 5000 7000{peer}",
    ]
    six = ":" in public
    assert records[0]["post_nat_source_ipv6_address" if six else "post_natsource_ipv4_address"] == public
    assert records[0]["post_naptsource_transport_port"] == "7000"
    assert (records[2]["nat_quota_exceeded_event"], records[2]["max_entries_per_user"]) == ("3", "1")
    assert records[4]["max_session_entries" if mapping == "flow" else "max_bib_entries"] == "2"
    began, ended = (seconds(records[n]["observation_time_milliseconds"]) for n in (0, -1))
    assert ended - began == pytest.approx(5, abs=0.1)


def test_a_check_of_the_graph_sends_nothing(host, collector):
    graph = f"Idle -> m :: Monitor(COLLECTOR {collector.address}) -> Discard; Idle -> [1]m[1] -> Discard"
    assert host.run(graph, "-q").returncode == 0
    assert collector.messages() == []


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ("COLLECTOR example", "expected ADDRESS"),
        ("COLLECTOR 127.0.0.1:0", "expected ADDRESS"),
        ("COLLECTOR [127.0.0.1]:1", "expected ADDRESS"),
        ("COLLECTOR 127.0.0.1, COLLECTOR 127.0.0.1:4739", "given twice"),
        (", ".join(f"COLLECTOR 127.0.0.1:{port}" for port in range(1, 10)), "at most 8"),
        ("EXPORT_MTU 575", "EXPORT_MTU"),
    ],
)
def test_bad_settings_are_refused(host, settings, message):
    assert message in host.refusal(f"Monitor({settings})")
