"""Providers and tenants: their files, what they are given, the choice of PoPs, and their tokens."""

import asyncio
import shutil
import subprocess
from base64 import b64encode
from contextlib import closing
from dataclasses import replace
from ipaddress import IPv4Network

import pytest

from flowkeel.control.provider.registry import Registry
from flowkeel.control.store import Store
from flowkeel.errors import BusyError, ConflictError, InputError
from flowkeel.programs import find_program
from flowkeel.provider import messages, schema
from flowkeel.provider.estate import Holding
from flowkeel.provider.host.names import configuration
from flowkeel.provider.host.pinger import least_round_trips
from flowkeel.provider.loader import load_offering
from flowkeel.provider.model import Provider, Tenant
from flowkeel.provider.redirection import Picture, steadied

from .daemons import run_controller

HQ, BRANCH, CLIENTS = ("acme", "hq"), ("acme", "branch"), "198.18.2.0/24"
KEYS = [b64encode(bytes([number]) * 32).decode() for number in (1, 2)]


@pytest.fixture(scope="module")
def offering(root):
    return load_offering(root / "conf/provider.yaml")


@pytest.fixture
def edited(root, tmp_path):
    """The example, with a piece of one file replaced."""
    conf = shutil.copytree(root / "conf", tmp_path / "conf")

    def edit(name, old, new):
        file = conf / ("provider.yaml" if name == "provider" else f"tenants/{name}")
        assert old in file.read_text()
        file.write_text(file.read_text().replace(old, new, 1))
        return conf / "provider.yaml"

    return edit


@pytest.mark.parametrize(
    ("name", "old", "new", "line", "cause"),
    [
        ("acme.yaml", "198.19.1.0/24", "198.19.0.0/16", 12, "overlaps 198.19.224.0/20, which is reserved"),
        ("acme.yaml", "198.19.1.0/24", "198.19.0.0/23", 12, "198.19.0.0/23 overlaps 198.19.0.0/24"),
        ("acme.yaml", "198.19.0.25", "198.19.0.80", 10, "overlaps 198.19.0.80/32, a dns entry of hq"),
        ("acme.yaml", "198.19.0.25", "198.19.1.25", 12, "overlaps 198.19.1.25/32, a legacy entry of hq"),
        ("acme.yaml", "198.19.0.25", "198.18.40.25", 11, "overlaps 198.18.40.25/32"),
        ("acme.yaml", "198.19.0.25", "198.19.0.24/30", 10, "a service is one address"),
        ("acme.yaml", "198.18.40.0/24", "198.18.11.0/25", 11, "overlaps the provider's 198.18.11.0/24"),
        ("acme.yaml", "198.18.40.0/24", "198.18.40.1/24", 11, "has host bits set"),
        ("acme.yaml", "198.18.40.0/24", "'fd00::/64'", 11, "only IPv4"),
        (
            "acme.yaml",
            "gateway: branch",
            "gateway: brunch",
            12,
            "there is no gateway 'brunch'; there is hq, branch",
        ),
        ("acme.yaml", "www.acme.test", "www..acme.test", 9, "is not a DNS name"),
        ("acme.yaml", "www.acme.test", '"a A 1.2.3.4\\nb.acme.test"', 9, "is not a DNS name"),
        ("acme.yaml", "www.acme.test", "www.notacme.test", 9, "is in none of the tenant's 'zones'"),
        ("acme.yaml", "www.acme.test", "ACME.test.", 9, "acme.test appears twice"),
        ("acme.yaml", ", pop: west", "", 10, "a legacy service needs 'pop'"),
        ("acme.yaml", "pop: west", "pop: north", 10, "there is no PoP 'north'"),
        ("acme.yaml", "cache_mib: 16", "cache_mib: 128", 5, "the provider allows 64"),
        ("acme.yaml", "cache_mib: 16", "cache_mib: 12", 5, "a power of two"),
        ("acme.yaml", "max: 2", "max: 5", 14, "the provider allows 4"),
        ("acme.yaml", "type: monitor", "type: nat", 15, "the PoP translates"),
        (
            "acme.yaml",
            "type: monitor, capacity: 65536",
            "click: x.click",
            15,
            "it would run on shared servers",
        ),
        ("acme.yaml", "type: monitor", "type: monitor, ipfix: '198.19.255.1:4739'", 15, "export nothing"),
        ("acme.yaml", "name: mon", "name: fw", 15, "fw appears twice"),
        ("acme.rules", "accept inbound icmp", "accept inbound imcp", 4, "imcp"),
        (
            "globex.yaml",
            "zones: globex.test",
            "zones: [globex.test, eu.acme.test]",
            3,
            "another tenant's zone",
        ),
        ("globex.yaml", "zones: globex.test", "zones: [globex.test, provider.test]", 3, "name servers"),
        ("provider", "198.18.21.0/24", "198.18.10.0/24", 4, "198.18.10.0/24 overlaps 198.18.10.1/32"),
        ("provider", "[w1, w2]", "[w1, e1]", 4, "e1 appears twice"),
        ("provider", "[w1, w2]", "[w1]", 4, "needs 2 nodes"),
        ("provider", "tenants/globex.yaml", "tenants/acme.yaml", 8, "acme appears twice"),
    ],
)
def test_a_fault_gives_its_file_line_and_cause(edited, name, old, new, line, cause):
    with pytest.raises(InputError) as refusal:
        load_offering(edited(name, old, new))
    problem = refusal.value.problems[0]
    assert cause in problem.message
    assert (name in problem.file, problem.line) == (True, line)


def test_addresses_stay_and_a_freed_one_rests(offering):
    estate, acme = offering.estate, offering.estate.tenants["acme"]
    assert estate.with_provider(offering.provider) == estate.with_tenant(acme) == estate
    fewer = Tenant.model_validate(acme.spec.document() | {"manifest": acme.spec.document()["manifest"][2:]})
    changed = estate.with_tenant(Holding.of(fewer, acme.contents))
    assert changed.tenants["acme"].addresses["west"].items() < acme.addresses["west"].items()
    again = changed.without("globex").with_tenant(estate.tenants["globex"]).tenants["globex"]
    assert (again.number, again.tunnels) == (3, {"hq": 4})
    assert [*map(str, again.addresses["east"].values())] == ["198.18.11.5", "198.18.11.6"]


def test_a_pool_that_is_too_small_is_named(edited):
    with pytest.raises(ConflictError, match="another public address at west: all 2 are taken"):
        load_offering(edited("provider", "198.18.21.0/24", "198.18.21.0/30"))


def test_rules_that_nft_would_read_never_reach_it(offering):
    acme = offering.estate.tenants["acme"]
    with pytest.raises(InputError, match="flowkeel rules convert"):
        offering.estate.with_tenant(
            Holding.of(acme.spec, {"acme.rules": b'include "/etc/hosts"\ntable ip x {\n}\n'})
        )


@pytest.fixture
def picture(offering):
    sites = {HQ: {"east": 20, "west": 12}, BRANCH: {"east": 5, "west": 30}}
    return Picture(offering.estate, {}, sites, {"east": {CLIENTS: 8}, "west": {CLIENTS: 40}})


def test_the_least_total_wins_and_both_sites_agree(picture):
    hq, branch = map(picture.gateway_orders, (HQ, BRANCH))
    assert (hq.preferences.nearest, hq.preferences.clients) == (
        ["west", "east"],
        {IPv4Network(CLIENTS): ["east", "west"]},
    )
    assert (
        hq.sites[IPv4Network("198.19.1.0/24")]
        == branch.sites[IPv4Network("198.19.0.0/24")]
        == ["east", "west"]
    )
    assert list(hq.sources.values()) == [["west", "east"]]
    assert "globex" not in hq.model_dump_json()


def test_dns_never_names_a_pop_that_the_site_cannot_reach(picture, tmp_path):
    cut_off = replace(picture, sites={HQ: {"west": 12}})
    assert cut_off.pop_orders("east").answers[0].preferences.clients == {IPv4Network(CLIENTS): ["west"]}
    for orders, dead in ((cut_off.pop_orders("east"), ()), (picture.pop_orders("east"), ["west"])):
        for path, text in configuration(orders, dead, tmp_path).items():
            (tmp_path / path).parent.mkdir(exist_ok=True)
            (tmp_path / path).write_text(text)
        subprocess.run([find_program("gdnsd"), "-c", tmp_path, "-S", "checkconf"], check=True)
    assert f'"{CLIENTS}" => [east]' in (tmp_path / "config").read_text()


def test_jitter_moves_nothing():
    old = {"near": 4.0, "far": 100.0, "gone": 1.0}
    assert steadied(old, {"near": 5.9, "far": 109, "new": 7}) == {"near": 4, "far": 100, "new": 7}
    assert steadied(old, {"near": 6.1, "far": 89}) == {"near": 6.1, "far": 89}


def test_fping_s_report_is_read():
    report = (
        "198.18.2.1 : duplicate for [0], 64 bytes, 0.1 ms\n198.18.2.1  : 10.2 - 9.81\n198.18.3.10 : - - -\n"
    )
    assert least_round_trips(report) == {"198.18.2.1": 9.81}


def test_a_new_leader_has_it_all_and_waits_for_round_trips(offering, tmp_path):
    now = [0.0]

    async def scenario(store):
        first, second = (Registry(store, lambda: now[0]) for _ in range(2))
        first.lead()
        first.save(offering.estate)
        token = await first.issue("acme", schema.TokenRequest(access="gateway", gateway="hq"))
        (grant,) = first.grants.values()
        report = messages.GatewayReport(public_key=KEYS[0])
        report.generation = (await first.hear_gateway(grant, report)).generation
        assert await first.hear_gateway(grant, report) is None
        with pytest.raises(BusyError, match="do two hosts have its token"):
            await first.hear_gateway(grant, messages.GatewayReport(public_key=KEYS[1]))

        second.lead()
        assert (second.estate, second.grants, second.picture.keys) == (
            offering.estate,
            first.grants,
            {"acme/hq": KEYS[0]},
        )
        assert await second.hear_gateway(grant, report) is None
        now[0] += 5
        assert await second.hear_gateway(grant, report)
        assert token.token not in str(store.records("token"))
        second.save(offering.estate.without("acme"))
        assert store.records("token") == store.records("key") == second.grants == {}

    with closing(Store(tmp_path / "store.db")) as store:
        asyncio.run(scenario(store))


@pytest.fixture(scope="module")
def serving(offering, tmp_path_factory):
    """A controller that has the example's tenants and no nodes, and a token of each kind."""
    directory = tmp_path_factory.mktemp("provider")
    with closing(Store(directory / "store.db")) as store:
        Registry(store).save(offering.estate)
    with run_controller(directory) as controller:
        tokens = {"pop": controller.request("POST", "/api/v1/pops/east/token")[1]["token"]}
        for access in ("admin", "read", "gateway"):
            body = {"access": access, "gateway": "hq" if access == "gateway" else None}
            tokens[access] = controller.request("POST", "/api/v1/tenants/acme/tokens", body)[1]["token"]
        yield controller, tokens


def test_each_token_opens_only_its_own_routes(serving):
    controller, tokens = serving
    opened = {kind: set() for kind in tokens}
    for path, methods in controller.request("GET", "/api/v1/openapi.json")[1]["paths"].items():
        for method, operation in methods.items() if "security" in next(iter(methods.values())) else ():
            for kind, token in tokens.items():
                for tenant in ("acme", "globex"):
                    url = (
                        path.replace("{tenant}", tenant)
                        .replace("{number}", "1")
                        .replace("{", "")
                        .replace("}", "")
                    )
                    with controller.open(method.upper(), url, token=token) as reply:
                        if "{tenant}" in path and tenant == "globex":
                            assert reply.status in (403, 404), (kind, url)
                        elif reply.status != 403:
                            opened[kind].add(operation["operationId"])
    reading = {"access", "status", "list_chains", "get_chain", "traffic", "list_flows", "drops", "metrics"}
    reading |= {"list_tenants", "get_tenant"}
    assert opened == {
        "pop": {"report_pop"},
        "gateway": {"report_gateway"},
        "read": reading,
        "admin": reading | {"put_tenant", "list_tokens", "new_token", "revoke_token"},
    }


def test_a_refused_change_changes_nothing(serving, offering):
    (controller, tokens), acme = serving, offering.estate.tenants["acme"]
    spec, path = acme.spec.document(), "/api/v1/tenants/acme"
    stray = {"type": "protected", "gateway": "hq", "address": "198.19.1.128/25"}
    for change, status, cause in (
        ({"manifest": [*spec["manifest"], stray]}, 422, "overlaps 198.19.1.0/24"),
        ({"manifest": [stray | {"gateway": "moon"}]}, 422, "there is no gateway 'moon'"),
        ({"manifest": [stray | {"type": "dns", "name": "-a.acme.test"}]}, 422, "is not a DNS name"),
        ({"zones": ["acme.test", "bank.test"]}, 403, "only the provider may change"),
        ({"name": "globex"}, 422, "the URL names 'acme'"),
        ({"manifest": [stray]}, 409, "none of its nodes is connected"),
    ):
        found = controller.request(
            "PUT", path, {"spec": spec | change, "files": acme.files}, token=tokens["admin"]
        )
        assert (found[0], cause in str(found[1])) == (status, True), found
    kept = controller.request("GET", path, token=tokens["read"])[1]
    assert (kept["revision"], kept["spec"]) == (1, spec)

    provider = offering.provider.document()
    provider["pops"]["east"]["addresses"] = ["198.18.12.0/24"]
    status, reply = controller.request("PUT", "/api/v1/provider", {"spec": provider})
    assert (status, "would lose 198.18.11.1 at east" in str(reply)) == (409, True)
    assert (
        Provider.model_validate(controller.request("GET", "/api/v1/provider")[1]["spec"])
        == offering.estate.provider
    )
