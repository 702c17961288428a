"""Private chains, with Flowkeel and with Linux's own nftables and conntrack as the provider."""

import itertools
import json
import os
import random
import re
import shutil
import sys
from ipaddress import ip_address
from pathlib import Path

import pytest
import yaml

from flowkeel.programs import find_program
from flowkeel.traffic.api import Traffic

pytestmark = pytest.mark.failover

SCRIPT = str(Path(__file__).with_name("private_peers.py"))
UPDATES = int(os.environ.get("PRIVATE_UPDATES", "3"))
CLIENT, SERVER, PUBLIC, SERVICE = "198.18.1.1", "198.18.2.1", "198.18.2.254", "198.18.2.100"
CLIENT6, SERVER6, PUBLIC6, SERVICE6 = "fd00:1::1", "fd00:2::1", "fd00:2::fe", "fd00:9::1"
DUAL_STACK = {
    "inside": {"interface": "lan", "address": ["198.18.1.254/24", "fd00:1::fe/64"]},
    "outside": {"interface": "wan", "address": [f"{PUBLIC}/24", f"{PUBLIC6}/64"]},
}
FIREWALL = {"name": "fw", "type": "firewall", "rules": "private.rules"}
SERVE_FILES = """
import http.server, os, socketserver, sys
os.chdir(sys.argv[1])
socketserver.TCPServer(("", 8000), http.server.SimpleHTTPRequestHandler).serve_forever()
"""

either_provider = pytest.mark.parametrize("provider", ["flowkeel", "nftables"])


@pytest.fixture
def variant(root, tmp_path):
    """Writes conf/private.yaml with other keys, and slow detection. Its rules lie beside it."""
    shutil.copy(root / "conf/private.rules", tmp_path)

    def write(provider, private=(), **keys):
        chain = yaml.safe_load((root / "conf/private.yaml").read_text())
        chain["private"] |= {"provider": provider, **dict(private)}
        chain["protection"]["profile"] = "relaxed"
        (tmp_path / "chain.yaml").write_text(json.dumps(chain | keys))
        return tmp_path / "chain.yaml"

    return write


@pytest.fixture
def serve(background):
    """Returns a function that says how many lines a port has had."""

    def start(lab, host, *ports):
        process = background(lab, host, sys.executable, SCRIPT, "serve", *map(str, ports))
        assert process.stdout.readline()

        def heard(port):
            print(file=process.stdin, flush=True)
            return json.loads(process.stdout.readline())[str(port)]

        return heard

    return start


@pytest.fixture
def talker(background):
    """Returns a function that has one exchange: on a new connection, unless it is given a name again."""

    def start(lab, host="client"):
        process, numbers = background(lab, host, sys.executable, SCRIPT, "talk"), itertools.count()

        def talk(protocol, address, port, *, name=None, text="", patience=30):
            order = [
                str((name or next(numbers), protocol, address, port)),
                protocol,
                address,
                port,
                text,
                patience,
            ]
            print(json.dumps(order), file=process.stdin, flush=True)
            return process.stdout.readline().strip()

        return talk

    return start


def service(protocol, address, host, *ports):
    name, backends = f"{protocol}{ip_address(address).version}", [{"address": host, "port": p} for p in ports]
    return {"name": name, "protocol": protocol, "address": address, "port": 80, "backends": backends}


def refused_by_the_provider(lab):
    if lab.nodes:
        return sum(int(line.split()[1]) for line in lab.read("fw", "drops").splitlines())
    rules = lab.run("tunnel", find_program("nft"), "list", "table", "ip6", "flowkeel").stdout
    return sum(map(int, re.findall(r"counter packets (\d+) bytes \d+ (?:drop|reject)", rules)))


@either_provider
def test_programs_work_and_the_provider_filters_translates_and_balances(
    provider, start_lab, variant, serve, talker, background, command, eventually, tmp_path
):
    chain = variant(provider)
    lab = start_lab(chain, spares=0)
    assert lab.run("client", "ping", "-c1", "-w30", SERVER).returncode == 0
    assert lab.run("client", "ping", "-c1", "-w30", "-s8000", SERVER).returncode == 0

    content = random.randbytes(4 << 20)
    (tmp_path / "big").write_bytes(content)
    background(lab, "server", sys.executable, "-c", SERVE_FILES, tmp_path)
    background(lab, "server", "iperf3", "--server")
    eventually(lambda: len(lab.run("server", "ss", "-Hltn").stdout.splitlines()) == 2)
    url = f"http://{SERVER}:8000/big"
    assert lab.run("client", "curl", "-fsS", "--noproxy", "*", "-o", tmp_path / "got", url).returncode == 0
    assert (tmp_path / "got").read_bytes() == content
    result = json.loads(lab.run("client", "iperf3", "--json", "--bidir", "-t1", "-c", SERVER).stdout)
    assert "error" not in result
    assert result["end"]["sum_received"]["bytes"] > 0
    assert result["end"]["sum_received_bidir_reverse"]["bytes"] > 0

    heard, talk = serve(lab, "server", 22, 23, 24, 25, 26, 8001, 8002), talker(lab)
    for host in (127, 128, 191, 192):
        added = lab.run("server", find_program("ip"), "address", "add", f"198.18.2.{host}/24", "dev", "eth0")
        assert added.returncode == 0
    for address, port in [
        (SERVER, 22),
        (SERVER, 24),
        (SERVER, 26),
        ("198.18.2.127", 22),
        ("198.18.2.192", 22),
    ]:
        assert talk("tcp", address, port) == f"{port} {PUBLIC}"
    assert talk("udp", SERVER, 25, text="x" * 8000) == f"25 {PUBLIC}"
    assert {talk("tcp", SERVICE, 80) for _ in range(30)} == {f"8001 {PUBLIC}", f"8002 {PUBLIC}"}

    for address, port in [(SERVER, 25), ("198.18.2.128", 22), ("198.18.2.191", 22)]:
        before = refused_by_the_provider(lab)
        assert talk("tcp", address, port, patience=0.5) == "silence"
        eventually(lambda before=before: refused_by_the_provider(lab) > before)
    assert talk("tcp", SERVER, 23) == "ECONNREFUSED"
    assert heard(23) == 0

    status = command(lab, "private", "status", chain, "--json")
    assert all(status["handshakes"].values())
    assert [*status["drops"]["decrypt"]] == ["rejected"]


def test_a_provider_s_node_can_crash(start_lab, variant, serve, talker, intact, command):
    lab = start_lab(variant("flowkeel"), spares=1)
    serve(lab, "server", 8001, 8002, 25)
    talk = talker(lab)

    def backends():
        return [talk("tcp", SERVICE, 80, name=f"held{number}") for number in range(20)]

    with Traffic(lab, connections=50) as traffic:
        first = backends()
        assert set(first) == {f"8001 {PUBLIC}", f"8002 {PUBLIC}"}
        for function in ("nat", "lb", "fw"):
            node = lab.wait_ready().function(function).active
            lab.crash(node)
            lab.wait_ready(without=[node])
            intact(traffic)
            assert backends() == first
            lab.power_on(node)
    assert talk("tcp", SERVER, 25, patience=0.5) == "silence"
    lab.wait_ready()
    command(lab, "verify")


@pytest.mark.parametrize(("provider", "mode"), [("flowkeel", "endpoint"), ("nftables", "flow")])
def test_the_provider_has_no_address_payload_or_key(
    provider, mode, start_lab, variant, serve, talker, background, tmp_path
):
    rewriting = [
        {
            "name": "lb",
            "type": "balancer",
            "clients": "inside",
            "services": [service("tcp", SERVICE, SERVER, 8001)],
        },
        FIREWALL,
        {"name": "nat", "type": "nat", "address": [PUBLIC, PUBLIC6]},
    ]
    functions = rewriting if mode == "endpoint" else [FIREWALL]
    lab = start_lab(variant(provider, functions=functions, **DUAL_STACK), spares=0)
    theirs = ["tunnel", *lab.nodes, *(["controller"] if lab.nodes else [])]
    taps = {
        host: background(lab, host, sys.executable, SCRIPT, "capture", tmp_path / f"{host}.frames")
        for host in (*theirs, "gateway")
    }
    assert all(tap.stdout.readline() for tap in taps.values())

    # Little is sent, since much ciphertext would hold any four bytes by chance.
    planted = "planted-payload!"
    serve(lab, "server", 8001)
    talk = talker(lab)
    for address in (SERVER, SERVER6):
        assert talk("tcp", address, 8001, text=planted).startswith("8001")
        assert talk("udp", address, 8001, text=planted * 100).startswith("8001")  # In fragments.
        assert talk("udp", address, 9, text=planted) == "ECONNREFUSED"  # The server's error quotes it.
        assert talk("tcp", address, 23) == "ECONNREFUSED"  # So does the provider's.
        assert lab.run("client", "ping", "-c1", "-w30", "-p", planted.encode().hex(), address).returncode == 0
    addresses = [CLIENT, SERVER, CLIENT6, SERVER6]
    if mode == "endpoint":
        assert talk("tcp", SERVICE, 80, text=planted) == f"8001 {PUBLIC}"
        addresses += [PUBLIC, PUBLIC6, SERVICE]
    for tap in taps.values():
        tap.stdin.close()
        assert tap.wait(60) == 0

    frames = {host: [*map(bytes.fromhex, (tmp_path / f"{host}.frames").read_text().split())] for host in taps}
    secrets = [planted.encode(), *(ip_address(address).packed for address in addresses)]

    def found(host):
        return [secret for secret in secrets if any(secret in frame for frame in frames[host])]

    assert found("gateway") == secrets
    assert {host: found(host) for host in theirs} == {host: [] for host in theirs}
    sealed = [
        frame for frame in frames["tunnel"] if frame[0] >> 4 == 6 and frame[6] == 60 and frame[8] == 0xFD
    ]
    assert len(sealed) > 40

    ours = lab.state.gateway_directory
    keys = re.findall(r"[0-9a-f]{64}", (ours / "key").read_text())
    assert len(keys) == 2
    words = [*keys, (ours / "tunnel.key").read_text().strip(), "198.18.1.", "198.18.2.", "fd00:1:", "fd00:2:"]
    files = [path for host in theirs for path in (lab.state.directory / "hosts" / host).rglob("*")]
    files = [path for path in (*files, *map(lab.state.log_file, theirs)) if path.is_file()]
    assert {"tunnel.yaml", "provider.rules" if lab.nodes else "provider.nft"} <= {path.name for path in files}
    assert [(path, word) for path in files for word in words if word.encode() in path.read_bytes()] == []


@either_provider
def test_updates_break_no_connection_and_let_nothing_forbidden_pass(
    provider, start_lab, variant, serve, talker, background, command, intact, tmp_path
):
    def write(number, *ports, more=""):
        """Each number gives new labels to the server's addresses, and to nearly all ports."""
        rules = f"drop udp to any port 25\ndrop to 198.19.{number}.0/24,fd00:bad:{number}::/48\n"
        (tmp_path / "private.rules").write_text(
            f"{rules}drop tcp to any port {100 + number}\n{more}accept outbound\n"
        )
        places = [(SERVICE, SERVER), (SERVICE6, SERVER6)]
        services = [service(protocol, *place, *ports) for protocol in ("tcp", "udp") for place in places]
        balancer = {"name": "lb", "type": "balancer", "clients": "inside", "services": services}
        nat = {"name": "nat", "type": "nat", "address": [PUBLIC, PUBLIC6]}
        return variant(provider, functions=[balancer, FIREWALL, nat], **DUAL_STACK)

    def apply(chain):
        assert command(lab, "apply", chain, "--json")["result"] == "updated"

    def held(protocol):
        ends = [(SERVICE, 80), (SERVICE6, 80), (SERVER, 8001), (SERVER6, 8001)]
        return [talk(protocol, *end, name=f"held{number}") for end in ends for number in range(4)]

    lab = start_lab(write(0, 8001, 8002), spares=0)
    heard, talk = serve(lab, "server", 25, 101, 8001, 8002, 8003, 9000), talker(lab)
    knocker = background(lab, "client", sys.executable, SCRIPT, "knock", SERVER, "25")
    with Traffic(lab, connections=30) as traffic:
        tcp, udp = held("tcp"), held("udp")
        assert {answer.split()[1] for answer in tcp + udp} == {PUBLIC, PUBLIC6}
        assert talk("tcp", SERVER, 101, name="doomed") == f"101 {PUBLIC}"
        for number in range(1, UPDATES + 1):
            apply(write(number, 8001, 8002))
            assert (held("tcp"), held("udp")) == (tcp, udp)
            if number == 1:
                assert talk("tcp", SERVER, 101, name="doomed", patience=0.5) == "silence"
                assert talk("tcp", SERVER, 101, patience=0.5) == "silence"
                assert heard(101) == 1
        assert talk("tcp", SERVER, 101) == f"101 {PUBLIC}"
        intact(traffic)

        # Connections stay on a backend that is removed, also through the update after that.
        for number in (UPDATES, 0):
            apply(write(number, 8003))
            assert held("tcp") == tcp
            assert talk("tcp", SERVICE, 80, name=f"last{number}") == f"8003 {PUBLIC}"
        assert talk("udp", SERVICE6, 80) == f"8003 {PUBLIC6}"
        assert command(lab, "apply", write(0, 8003), "--json")["result"] == "unchanged"

        apply(write(0, 8003, more="drop tcp to any port 8003\n"))
        assert talk("tcp", SERVICE, 80, name="last0", patience=0.5) == "silence"
        intact(traffic)
    assert int(knocker.communicate()[0]) > 100
    assert heard(25) == 0


@either_provider
def test_forwards_survive_a_restart_of_either_end_and_a_new_key(
    provider, start_lab, variant, serve, talker, command, intact, tmp_path
):
    """Port 80 leads on to a service, whose clients are outside."""

    def write(*more):
        forwards = [
            {"protocol": "tcp", "port": 22, "to": CLIENT, "to_port": 8001},
            {"protocol": "udp", "port": 53, "to": CLIENT6, "to_port": 8001},
            {"protocol": "tcp", "port": 80, "to": "198.18.9.1"},
            *more,
        ]
        balancer = {
            "name": "lb",
            "type": "balancer",
            "services": [service("tcp", "198.18.9.1", CLIENT, 8002)],
        }
        nat = {"name": "nat", "type": "nat", "address": [PUBLIC, PUBLIC6], "forwards": forwards}
        return variant(provider, functions=[FIREWALL, balancer, nat], **DUAL_STACK)

    def held():
        ends = [("tcp", PUBLIC, 22), ("udp", PUBLIC6, 53), ("tcp", PUBLIC, 80)]
        return [talk(*end, name="held") for end in ends]

    (tmp_path / "private.rules").write_text(
        "accept outbound\naccept inbound protocol 6,17 to any port 8001-8003\n"
    )
    lab = start_lab(chain := write(), spares=0)
    serve(lab, "client", 8001, 8002, 8003)
    talk = talker(lab, "server")
    expected = [f"8001 {SERVER}", f"8001 {SERVER6}", f"8002 {SERVER}"]
    with Traffic(lab, connections=10) as traffic:
        assert held() == expected
        assert talker(lab)("tcp", PUBLIC, 22) == f"8001 {PUBLIC}"  # A hairpin.
        for step in ("add", "use", "retire"):
            command(lab, "private", "rotate", step, "--key", lab.state.gateway_directory / "key")
            command(lab, "private", "reload", chain)
        assert command(lab, "private", "status", chain, "--json")["key_id"] == 2
        for host in ("gateway", "tunnel"):
            lab.crash(host)
            lab.power_on(host)
            assert held() == expected
        report = traffic.report(patience=60)
        assert (report.open, report.corrupted) == (10, 0)
    command(lab, "apply", write({"protocol": "tcp", "port": 443, "to": CLIENT, "to_port": 8003}))
    assert talk("tcp", PUBLIC, 443) == f"8003 {SERVER}"
    assert held() == expected


@either_provider
def test_errors_and_bulk_cross_a_narrow_tunnel_in_mode_flow(
    provider, start_lab, variant, serve, talker, intact
):
    outside = {"interface": "wan", "address": f"{PUBLIC}/24", "gateway": SERVER}
    chain = variant(provider, {"tunnel": {"mtu": 1280}}, functions=[FIREWALL], outside=outside)
    lab = start_lab(chain, spares=0, far_mtu=1000)
    serve(lab, "server", 8001)
    serve(lab, "client", 8001)
    # First, since Linux limits the errors that it sends to a host, and traffic that ends draws some.
    route = lab.run(
        "client", find_program("traceroute"), "-n", "-q1", "-N1", "-w10", "-m5", lab.server
    ).stdout
    assert [line.split()[1] for line in route.splitlines()[1:]] == ["198.18.1.254", SERVER, lab.server]
    with Traffic(lab, connections=5) as traffic:
        intact(traffic)
    assert talker(lab)("udp", lab.server, 8001, text="x" * 8000) == f"8001 {CLIENT}"
    assert talker(lab, "server")("tcp", CLIENT, 8001, patience=0.5) == "silence"
