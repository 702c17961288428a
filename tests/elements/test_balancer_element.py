"""LoadBalancer in real graphs, and across a failover between two real routers."""

import struct

import pytest

from .hosts import Wait
from .pair import IN, OUT, RefusedError, eventually
from .wire import ACK, CLIENT, CLIENT6, PUBLIC, PUBLIC6, RST, SERVER, SERVER6, SYN, icmp, tcp, udp

VIP = ("198.18.2.100", 80)
A, B = (SERVER[0], 8001), (SERVER[0], 8002)


def settings(*backends, check=None):
    lines = [f"BACKEND web {host}:{port} weight {weight}" for (host, port), weight in backends]
    lines += [f"CHECK web {check} source {PUBLIC}"] if check else []
    return ", ".join([f"CLIENTS inside, CAPACITY 1024, SERVICE web tcp {VIP[0]}:80", *lines])


def ports(packet):
    return struct.unpack_from("!HH", packet, 20)


def test_clients_outside_reach_backends_over_both_ip_versions(host):
    options = {"extensions": [(60, bytes([1, 4, 0, 0, 0, 0]))]}
    steps = [
        (IN, udp(SERVER, (PUBLIC, 53))),
        (OUT, udp(CLIENT, SERVER)),
        (IN, icmp("198.19.0.1", PUBLIC, 3, code=4, body=udp((PUBLIC, 53), SERVER))),
        (IN, tcp(SERVER6, (PUBLIC6, 80), SYN, **options)),
        (OUT, tcp(CLIENT6, SERVER6, SYN | ACK)),
        (IN, tcp(SERVER, (PUBLIC, 53), SYN)),
        (IN, tcp(SERVER, (PUBLIC, 25), SYN)),
    ]
    element = f"""LoadBalancer(SERVICE dns udp {PUBLIC}:53, BACKEND dns {CLIENT[0]}:5000,
                               SERVICE mail tcp {PUBLIC}:25,
                               SERVICE web tcp [{PUBLIC6}]:80, BACKEND web [{CLIENT6[0]}]:5000 weight 7)"""
    result = host.play(element, steps, "drops", "count", "backends")
    assert result.outputs == [
        [udp((PUBLIC, 53), SERVER), tcp((PUBLIC6, 80), SERVER6, SYN | ACK)],
        [
            udp(SERVER, CLIENT),
            icmp("198.19.0.1", CLIENT[0], 3, code=4, body=udp(CLIENT, SERVER)),
            tcp(SERVER6, CLIENT6, SYN, **options),
            tcp(SERVER, (PUBLIC, 53), SYN),
        ],
    ]
    assert (result.drops, result.handlers["count"]) == ({"no_backend": 1}, "2")
    assert result.handlers["backends"] == "dns 198.18.1.1:5000 1 up 1 -\nweb [fd00:1::1]:5000 7 up 1 -"


def test_a_silent_backend_is_taken_out_with_no_chain_and_no_traffic(host):
    element = f"LoadBalancer({settings((A, 1), check='tcp interval 100ms')})"
    result = host.play(
        element, [(OUT, udp(CLIENT, SERVER)), Wait(1), (OUT, tcp(CLIENT, VIP, SYN))], "drops", "backends"
    )
    probes = [packet for packet in result.outputs[OUT] if packet[9] == 6]
    assert len(probes) >= 9
    assert {ports(probe)[1] for probe in probes} == {8001}
    assert (result.drops, result.handlers["backends"]) == (
        {"no_backend": 1},
        "web 198.18.2.1:8001 1 down 0 timeout",
    )


@pytest.mark.parametrize(
    ("more", "cause"),
    [
        ("CLIENTS left", "CLIENTS: expected 'inside' or 'outside', not 'left'"),
        ("SERVICE b sctp 198.18.2.9:1", "expected 'tcp' or 'udp', not 'sctp'"),
        ("SERVICE b tcp 198.18.2.9", "expected a port from 1 to 65535"),
        ("SERVICE b tcp fd00::1:80", "an IPv6 address in brackets"),
        ("SERVICE b tcp 127.0.0.1:80", "127.0.0.1 is not a routable address"),
        ("SERVICE b tcp 198.18.2.254:80", "the service 'a' has the same address"),
        ("BACKEND b 198.18.1.1", "BACKEND 'b 198.18.1.1': expected the name of a SERVICE, not 'b'"),
        ("BACKEND a [fd00::1]", "not of the service's IP version"),
        ("BACKEND a 198.18.1.1 weight 1001", "expected a weight from 0 to 1000, not '1001'"),
        ("BACKEND a 198.18.1.1, BACKEND a 198.18.1.1:80", "already has that backend"),
        (", ".join(f"BACKEND a 198.18.1.1:{port}" for port in range(1, 258)), "at most 256 backends"),
        ("CHECK a tcp interval 1s timeout 2s", "the timeout is longer than the interval"),
        ("CHECK a tcp rise 1 rise 2", "'rise' is given twice"),
        ("CHECK a udp", "a UDP check needs 'send'"),
    ],
    ids=lambda text: text[:30],
)
def test_a_bad_argument_gives_file_line_and_cause(host, more, cause):
    message = host.refusal(f"LoadBalancer(SERVICE a tcp {PUBLIC}:80, {more})")
    assert "graph.click:2" in message
    assert cause in message


def test_a_large_reload_is_built_in_steps_and_then_takes_effect_whole(host):
    services = [f"SERVICE s{n} tcp {PUBLIC}:{n}, BACKEND s{n} {CLIENT[0]}" for n in range(1, 65)]
    result = host.run(f"""
        lb :: LoadBalancer({services[0]}); Idle -> lb -> Discard; Idle -> [1]lb[1] -> Discard;
        Script(writeq lb.reload "{", ".join(services)}", print $(lb.reload_status), print $(lb.backends),
               label again, wait 0.02, goto again $(eq $(lb.reload_status) pending),
               print $(lb.backends), stop);""")
    first, *rest = [f"s{n} {CLIENT[0]}:{n} 1 up 0 -" for n in range(1, 65)]
    assert [line for line in result.stdout.splitlines() if line] == ["pending", first, first, *rest], (
        result.stderr
    )


def test_with_several_shards_the_ports_of_inside_backends_must_be_service_ports(host):
    graph = """node :: RollbackNode(CHAIN c, NODE n, ETHER 02:00:00:00:03:01, IP 198.18.3.1, FUNCTIONS lb,
                                    SHARDS 2, SERVICE_PORTS {});
               lb :: LoadBalancer(SERVICE a tcp 198.18.2.254:80, BACKEND a 198.18.1.1:8080, CAPACITY 8);
               Idle -> node -> Discard; FromLogger(node) [0,1] => [0,1] lb [0,1] => [0,1] ToLogger(node);"""
    assert host.run(graph.format("80 8080"), "-q").returncode == 0
    assert "port 8080 must be among the node's SERVICE_PORTS" in host.run(graph.format("80"), "-q").stderr


def connect(pair, port, backend):
    client = (CLIENT[0], port)
    pair.deliver(OUT, tcp(client, VIP, SYN), tcp(client, backend, SYN, ttl=63))
    pair.deliver(IN, tcp(backend, client, SYN | ACK), tcp(VIP, client, SYN | ACK, ttl=63))
    pair.deliver(OUT, tcp(client, VIP, ACK), tcp(client, backend, ACK, ttl=63))


def test_a_connection_outlasts_a_reload_and_a_failover(protected):
    pair, crash = protected("lb", f"LoadBalancer({settings((A, 1))})")
    connect(pair, 5000, A)
    drained = settings((A, 0), (B, 1))
    for router in pair.routers.values():
        router.write("lb.reload", drained)
        for bad, changed, cause in [
            ("1024", "2048", "CAPACITY cannot"),
            ("1024", "1024, CAPACITY6 8", "CAPACITY6 cannot"),
            ("inside", "outside", "CLIENTS cannot"),
            ("weight 1", "weight x", "a weight"),
        ]:
            with pytest.raises(RefusedError, match=cause):
                router.write("lb.reload", settings((A, 1)).replace(bad, changed))
    connect(pair, 5001, B)
    crash()
    for port, backend in ((5000, A), (5001, B)):
        client = (CLIENT[0], port)
        pair.deliver(OUT, tcp(client, VIP, ACK, b"on"), tcp(client, backend, ACK, b"on", ttl=63))
    assert (
        pair.routers["n1"].read("lb.backends")
        == "web 198.18.2.1:8001 0 draining 1 -\nweb 198.18.2.1:8002 1 up 1 -"
    )


def test_probes_are_answered_with_resets_and_verdicts_outlast_a_failover(protected):
    arguments = settings((A, 1), (B, 1), check="tcp interval 300ms fall 4")
    pair, crash = protected("lb", f"LoadBalancer({arguments})")
    resets = []

    def answer():
        for packet in pair.exits(OUT, wait=0.1):
            (source, target), sequence = ports(packet), int.from_bytes(packet[24:28])
            if packet[33] == SYN:
                flags = SYN | ACK if target == B[1] else RST | ACK
                pair.send(IN, tcp((SERVER[0], target), (PUBLIC, source), flags, ack=sequence + 1))
            else:
                resets.append((packet[33], target))
        return "8001 1 down 0 refused" in pair.routers["n2"].read("lb.backends")

    eventually(answer)
    assert set(resets) == {(RST, B[1])}
    assert pair.exits(IN) == []
    assert pair.routers["n2"].read("lb.drops") == ""
    assert "ok" not in pair.routers["n1"].read("lb.backends"), "a dormant node does not probe"
    connect(pair, 5000, B)  # It leaves only after the verdict, which is earlier in the log.
    # The next node would need an hour for a verdict of its own.
    pair.routers["n1"].write("lb.reload", arguments.replace("300ms", "1200s"))
    crash()
    assert "8001 1 down" in pair.routers["n1"].read("lb.backends")
