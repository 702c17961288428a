"""conf/provider.yaml, under the kernel's TCP, with WireGuard, gdnsd, dig and curl."""

import hashlib
import os
import shutil
import sys
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import pytest

from flowkeel.endpoints import Endpoint
from flowkeel.errors import ForbiddenError, NotFoundError
from flowkeel.lab import machine
from flowkeel.lab.api import Lab
from flowkeel.provider.client import ProviderClient
from flowkeel.provider.loader import load_offering
from flowkeel.traffic.api import Traffic

pytestmark = pytest.mark.failover

CLIENT, EAST, WEST = "198.18.2.1", "198.18.10.1", "198.18.20.1"
WEB, LEGACY, BOUNCED, BRANCH = "198.19.0.80", "198.19.0.25", "198.18.40.1", "198.19.1.1"

# Says who it is and whom it sees, or sends a file. It looks up no name, as the lab has no resolver.
WEB_SERVER = """
import http.server, socketserver, sys
class Handler(http.server.BaseHTTPRequestHandler):
    def do_GET(self):
        body = f"{sys.argv[1]} {self.client_address[0]}".encode()
        body = body if self.path == "/" else open(sys.argv[2], "rb").read()
        self.send_response(200)
        self.send_header("Content-Length", len(body))
        self.end_headers()
        self.wfile.write(body)
    def log_message(self, *_): pass
server = socketserver.ThreadingTCPServer(("", 80), Handler)
print(flush=True)
server.serve_forever()
"""

FORGE = """
import socket, struct, sys
link = socket.socket(socket.AF_INET, socket.SOCK_RAW, socket.IPPROTO_RAW)
source, target = map(socket.inet_aton, sys.argv[1:3])
packet = struct.pack("!BBHIBBH4s4sHHHH", 0x45, 0, 28, 0, 64, 17, 0, source, target, 7000, 7000, 8, 0)
if sys.argv[3:]:
    link.setsockopt(socket.SOL_SOCKET, socket.SO_BINDTODEVICE, sys.argv[3].encode())
link.sendto(packet, (sys.argv[2], 0))
"""


@dataclass
class Service:
    lab: Lab
    api: ProviderClient
    file: Path

    def dig(self, name="www.acme.test", server=EAST, *options, host="client"):
        return self.lab.run(
            host, "dig", "+short", "+time=1", "+tries=1", *options, f"@{server}", name
        ).stdout.strip()

    def curl(self, host, address, *options, seconds=20):
        return self.lab.run(
            host, "curl", "-s", "--noproxy", "*", "-m", str(seconds), *options, f"http://{address}/"
        ).stdout

    def public(self, pop, own=WEB, tenant="acme"):
        return next(each.public[pop] for each in self.api.tenant(tenant).services if each.address == own)

    def nat(self, pop, tenant="acme"):
        return self.api.tenant(tenant).nat[pop]

    def gateway(self, name="hq", tenant="acme"):
        return next(each for each in self.api.tenant(tenant).gateways if each.name == name)

    def download(self, address):
        copy = self.file.with_name("copy")
        result = self.lab.run(
            "client", "curl", "-sS", "--noproxy", "*", "-o", str(copy), f"http://{address}/file", timeout=240
        )
        assert result.returncode == 0, result.stderr
        assert hashlib.sha256(copy.read_bytes()).digest() == hashlib.sha256(self.file.read_bytes()).digest()

    def routers(self, host):
        found = []
        for pid in self.lab.processes(host):
            with suppress(OSError):
                found += [pid] * (b"router.click" in Path(f"/proc/{pid}/cmdline").read_bytes())
        assert found
        return found

    def has_flow(self, chain, address):
        return any(address in flow.model_dump_json() for flow in self.api.flows(chain))


@pytest.fixture
def conf(root, tmp_path):
    return shutil.copytree(root / "conf", tmp_path / "conf")


@pytest.fixture
def service(start_lab, conf, background, tmp_path, eventually):
    lab = start_lab(conf / "provider.yaml", profile="relaxed", click=None)
    (tmp_path / "file").write_bytes(os.urandom(1 << 20))
    for host in ("client", "server", "acme-branch-host", "globex-hq-host"):
        assert background(
            lab, host, sys.executable, "-c", WEB_SERVER, host, tmp_path / "file"
        ).stdout.readline()
    service = Service(lab, ProviderClient.of_lab(lab.state), tmp_path / "file")
    eventually(lambda: service.curl("server", CLIENT) == f"client {service.nat('east')}")
    return service


@dataclass
class Outward:
    """For Traffic, from a site's host to the client."""

    lab: Lab
    server: str = CLIENT

    def command(self, host, argv):
        return self.lab.command({"client": "server", "server": "client"}[host], argv)


def test_dig_and_curl_take_the_nearer_pop_and_a_new_map_leaves_open_flows_alone(service, eventually, intact):
    lab, (east, west) = service.lab, map(service.public, ("east", "west"))
    eventually(lambda: service.dig(server=EAST) == service.dig("acme.test", WEST) == east)
    assert service.curl("client", east) == f"server {CLIENT}"
    assert service.has_flow("acme.east", WEB)
    assert not service.has_flow("acme.west", WEB)
    assert service.dig("www.acme.test", EAST, "+subnet=198.18.99.0/24") == west, "the site's own nearest"
    assert "REFUSED" in lab.run("client", "dig", f"@{EAST}", "other.test").stdout

    with Traffic(lab, connections=5, idle=True, server=east, port=7000) as inward:
        with Traffic(Outward(lab), connections=5, idle=True, port=7001) as outward:
            lab.delay(60, ("client", "east"))
            eventually(lambda: service.dig() == west)
            eventually(lambda: service.curl("server", CLIENT) == f"client {service.nat('west')}")
            assert service.curl("client", west) == f"server {CLIENT}"
            assert {seen.split(":")[0] for seen in intact(outward).mappings.values()} == {service.nat("east")}
        intact(inward)
        lab.crash(lab.active("fw"))
        intact(inward)


def test_each_kind_of_address_has_its_own_way(service, eventually):
    lab, fixed = service.lab, service.public("west", LEGACY)
    assert service.curl("server", CLIENT, "--interface", LEGACY) == f"client {fixed}"
    assert lab.run("client", "ping", "-c1", "-w20", fixed).returncode == 0
    assert service.curl("client", fixed, seconds=1) == "", "the tenant's firewall allows it only port 25"

    assert service.curl("client", BOUNCED) == f"server {CLIENT}"
    assert service.curl("server", CLIENT, "--interface", BOUNCED) == f"client {BOUNCED}"
    assert service.has_flow("acme.west", BOUNCED)
    service.download(BOUNCED)

    assert service.curl("acme-branch-host", WEB) == f"server {BRANCH}"
    assert service.has_flow("acme.west", BRANCH)
    assert lab.run("server", "ping", "-c1", "-w20", "-s5000", BRANCH).returncode == 0
    assert "mtu = 1400" in lab.run("server", "ping", "-c1", "-W2", "-Mdo", "-s1472", CLIENT).stdout

    # A tenant's hosts can use the provider's DNS and each other's public addresses.
    other = eventually(lambda: service.dig("www.globex.test", host="server"))
    assert service.curl("server", other).startswith("globex-hq-host 198.18.")
    assert lab.run("server", "ping", "-c1", "-W1", "198.19.224.5").returncode != 0


def test_tenants_with_one_range_see_nothing_of_each_other(service, eventually, python, command):
    lab, api = service.lab, service.api
    ours, theirs = service.public("east"), service.public("east", tenant="globex")
    assert [service.curl("client", each).split()[0] for each in (ours, theirs)] == [
        "server",
        "globex-hq-host",
    ]
    assert not service.has_flow("globex.east", BRANCH)
    assert service.curl("globex-hq-host", BRANCH, seconds=1) == ""

    def cost(tenant, address):
        """The share of a download that crosses the tunnel."""
        before = service.gateway(tenant=tenant).tunnels["east"]
        service.download(address)
        after = eventually(
            lambda: (
                (t := service.gateway(tenant=tenant).tunnels["east"]).plain_bytes
                > before.plain_bytes + (1 << 20)
                and t
            )
        )
        return (after.coded_bytes - before.coded_bytes) / (after.plain_bytes - before.plain_bytes)

    assert cost("acme", ours) > 0.9
    assert cost("acme", ours) < 0.2
    assert cost("globex", theirs) > 0.9

    # From a host, and from a gateway that bypasses its own router.
    python(lab, "server", FORGE, "198.19.7.7", CLIENT)
    eventually(lambda: service.gateway().drops.get("not_in_manifest") == 1)
    for source in ("198.19.7.7", BRANCH):
        python(lab, "acme-hq", FORGE, source, CLIENT, "fkw1")
    python(lab, "client", FORGE, BRANCH, ours)
    eventually(
        lambda: api.tenant("acme").drops["east"].items() >= {"not_in_manifest": 2, "martian": 1}.items()
    )
    assert not service.has_flow("acme.east", "198.19.7.7")

    token = command(lab, "tenant", "token", "globex", "--access", "admin").strip()
    globex = ProviderClient(Endpoint(path=lab.state.api_socket), token)
    assert [chain.name for chain in globex.status().chains] == ["globex.east", "globex.west"]
    assert list(globex.flows("globex.east"))
    with globex.transport.request("GET", "/metrics", None, {}, 60) as reply:
        metrics = reply.read().decode()
    assert 'flowkeel_side_packets_total{chain="globex.east"' in metrics
    assert (
        "acme" not in metrics + globex.status().model_dump_json() + globex.tenant("globex").model_dump_json()
    )
    for peek in (globex.chain, globex.traffic, globex.drops, lambda name: list(globex.flows(name))):
        with pytest.raises(NotFoundError, match="there is no chain"):
            peek("acme.east")
    with pytest.raises(ForbiddenError):
        globex.read("globex.east", "fw", "count")
    assert "acme" in command(lab, "tenant", "status")
    assert "is the chain of a tenant" in command(lab, "delete", "acme.east", status=1)


def test_a_dead_pop_is_got_round_and_with_none_a_gateway_fails_closed(service, eventually):
    lab, west, nat = service.lab, service.public("west"), service.nat("west")
    lab.crash("controller")
    lab.crash("east", "e1", "e2")
    eventually(lambda: service.curl("server", CLIENT, seconds=1) == f"client {nat}")
    eventually(lambda: service.dig(server=WEST) == west)
    assert service.curl("client", west) == f"server {CLIENT}"

    lab.crash("west")
    eventually(lambda: service.curl("acme-branch-host", CLIENT, seconds=1) == "client 198.19.253.2")
    for source in (WEB, BOUNCED):
        assert service.curl("server", CLIENT, "--interface", source, seconds=1) == ""
    assert service.curl("client", BOUNCED, seconds=1) == ""
    machine.kill_and_wait(lab.processes("acme-hq"))
    assert service.curl("server", CLIENT, "--interface", BOUNCED, seconds=1) == ""

    # Both start from their last orders.
    lab.start_daemon("acme-hq")
    lab.power_on("west")
    eventually(lambda: service.curl("client", west, seconds=1) == f"server {CLIENT}")
    for host in ("controller", "east", "e1", "e2"):
        lab.power_on(host)
    eventually(lambda: service.dig(server=WEST) == "198.18.11.2")
    assert service.curl("client", "198.18.11.2") == f"server {CLIENT}"


def test_downloads_are_exact_under_loss_and_restarts_of_either_end(service, eventually, intact):
    lab, address = service.lab, service.public("east")
    service.download(address)
    service.file.write_bytes(service.file.read_bytes()[777:200_000])
    for host, way in (("acme-hq", "input"), ("acme-hq", "output")):
        chain = f"add table ip loss; add chain ip loss {way} {{ type filter hook {way} priority 0; }}"
        machine.run(
            lab.state,
            host,
            ["nft", f"{chain}; add rule ip loss {way} meta l4proto udp numgen random mod 20 0 drop"],
        )
    with Traffic(lab, connections=3, arrivals=0, server=address) as traffic:
        for host in ("acme-hq", "east"):
            service.download(address)
            machine.kill_and_wait(service.routers(host))
            eventually(lambda: service.curl("client", address, seconds=2))
            service.download(address)
        intact(traffic)


def test_a_tenant_changes_live_and_scales_and_a_bad_manifest_changes_nothing(
    service, conf, command, eventually, intact, background
):
    lab, api, file = service.lab, service.api, conf / "tenants/acme.yaml"
    text, before = file.read_text(), api.tenant("acme")
    for old, new, cause in (
        (
            "198.19.1.0/24",
            "198.19.0.128/25",
            "acme.yaml:12: manifest[4].address: 198.19.0.128/25 overlaps 198.19.0.0/24",
        ),
        ("pop: west", "pop: north", "there is no PoP 'north'"),
        ("type: monitor, capacity: 65536", "type: monitor, capacity: 999", "cannot change live"),
    ):
        file.write_text(text.replace(old, new))
        assert cause in command(lab, "apply", file, status=1 if "live" in cause else 2)
    assert (api.tenant("acme").revision, api.tenant("acme").spec) == (before.revision, before.spec)

    with Traffic(Outward(lab), connections=5, idle=True) as traffic:
        added = "  - {type: dns, gateway: branch, address: 198.19.1.1, name: branch.acme.test}\nfunctions:"
        text = text.replace("functions:", added).replace(
            "branch: {fail: open}", "branch: {cache_mib: 1}\n  third:"
        )
        file.write_text(text.replace("packets: 100000", "packets: 500, up_after: 0.5"))
        (conf / "tenants/acme.rules").write_text("accept\n")
        admin = ProviderClient(Endpoint(path=lab.state.api_socket), api.new_token("acme", "admin").token)
        (source,) = load_offering(file).tenants
        assert admin.apply_tenant(source.tenant, source.files).result == "updated"
        address = eventually(lambda: service.dig("branch.acme.test"))
        eventually(lambda: service.curl("client", address, seconds=2) == f"acme-branch-host {CLIENT}")
        assert api.tenant("acme").services[:2] == before.services
        intact(traffic)

        peers = Path(__file__).with_name("site_peers.py")
        background(lab, "server", sys.executable, peers, "send", CLIENT, 9, 10**6, 1500, 60)
        lab.wait_for(
            lambda status: [f.instance.phase for f in status.functions if f.instance] == ["serving"] * 2
        )
        intact(traffic)

    (token,) = (each for each in api.tokens("acme") if each.gateway == "hq")
    command(lab, "tenant", "revoke", "acme", token.id)
    eventually(lambda: service.curl("server", CLIENT, seconds=1) == "")
    command(lab, "tenant", "delete", "acme")
    assert [chain.name for chain in api.chains()] == ["globex.east", "globex.west"]
    eventually(lambda: not service.dig())
    assert service.curl("client", service.dig("www.globex.test")) == f"globex-hq-host {CLIENT}"


def test_the_next_leader_has_the_tenants_and_their_tokens(start_lab, conf, eventually):
    lab = start_lab(conf / "provider.yaml", profile="relaxed", click=None, controllers=2)
    api = ProviderClient.of_lab(lab.state)
    own = ProviderClient(api.transport.endpoints, api.new_token("acme", "read").token)
    before = own.tenant("acme")
    lab.crash(lab.leader())
    after = eventually(lambda: (tenant := own.tenant("acme")).problems == [] and tenant)
    assert (after.revision, after.services) == (before.revision, before.services)
    assert lab.run("client", "ping", "-c1", "-w30", lab.server).returncode == 0
