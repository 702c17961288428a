"""Private chains with no lab: their files, what the provider is given, and the order of an update."""

import json
import re

import pytest
import yaml

from flowkeel.chain.loader import load_chain
from flowkeel.client import Client
from flowkeel.endpoints import Endpoint
from flowkeel.errors import ConflictError, FlowkeelError, InputError
from flowkeel.outsourcing.check import rehearse
from flowkeel.outsourcing.clear_rules import clear_rules
from flowkeel.outsourcing.site import Site
from flowkeel.outsourcing.update import Updater

NFTABLES = ("provider: flowkeel", "provider: nftables")
FIREWALL, NAT = "{name: fw,  type: firewall, rules: private.rules}", "{name: nat, type: nat}"
BACKENDS = "[198.18.2.1:8001, 198.18.2.1:8002]"


@pytest.fixture
def private(root, tmp_path):
    """Writes a copy of conf/private.yaml with pieces of its text replaced, and returns its path."""

    def write(*replacements, rules=None):
        text = (root / "conf/private.yaml").read_text()
        for old, new in replacements:
            assert old in text
            text = text.replace(old, new, 1)
        (tmp_path / "private.rules").write_text(rules or (root / "conf/private.rules").read_text())
        (tmp_path / "private.yaml").write_text(text)
        return tmp_path / "private.yaml"

    return write


@pytest.fixture
def updater(private, tmp_path):
    def make(*replacements, rules=None):
        source = load_chain(private(*replacements, rules=rules), private=True)
        return Updater(
            source.bundle.chain, clear_rules(source), Site(source.bundle.chain, tmp_path / "state")
        )

    return make


def nat(keys):
    return NAT, f"{{name: nat, type: nat, {keys}}}"


def backends(delivery):
    return [*delivery.ciphertext.rewrites[0].backends]


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ([("provider: flowkeel", "provder: flowkeel")], "did you mean 'provider'"),
        ([("private:", "privat:")], "did you mean 'private'"),
        ([("provider: flowkeel", "mode: flow")], "rewriting needs the private mode 'endpoint'"),
        ([("provider: flowkeel", "tunnel: {endpoint: host}")], "expected HOST:PORT"),
        ([("provider: flowkeel", "tunnel: {public_key: abc}")], "44 characters"),
        ([("provider: flowkeel", "provider: {inside: a, outside: a}")], "different interfaces"),
        ([("functions:", "shards: 2\nfunctions:")], "the provider does not see"),
        ([(FIREWALL, "{name: fw, type: monitor}")], "has one firewall"),
        ([(FIREWALL, "{name: f, type: nat}"), (NAT, FIREWALL)], "list f after fw"),
        ([(NAT, "{name: mine, click: mine.click}")], "a private chain can have"),
        ([nat("host_limit: 5")], "which connections are one host's"),
        ([nat("address: 198.18.0.0/24")], "at most 64 addresses"),
        (
            [nat("forwards: [{protocol: tcp, port: 8080, to: 198.18.1.1}]")],
            "could hand out 198.18.2.254:8080",
        ),
        ([nat("forwards: [{protocol: tcp, port: 1-1000, to: 198.18.1.1}]")], "more than 128"),
        ([("port: 80", "port: 80\n        check: tcp")], "no key with which to seal a probe"),
        ([NFTABLES, nat("mapping: flow")], "nftables is not told this"),
        ([NFTABLES, (NAT, "{name: m, type: monitor}")], "nftables can be a firewall"),
        ([NFTABLES, (BACKENDS, "[{address: 198.18.2.1, weight: 0}]")], "not all are 0"),
    ],
)
def test_what_ciphertext_cannot_do_is_refused_with_its_line(private, changes, cause):
    with pytest.raises(InputError) as raised:
        load_chain(private(*changes), private=True)
    assert re.search(rf"private\.yaml:\d+: .*{cause}", str(raised.value.problems[0]))


def test_the_clear_chain_cannot_reach_a_controller(private, tmp_path):
    with pytest.raises(InputError, match="is a private chain"):
        load_chain(private())
    with pytest.raises(InputError, match="may see it in the clear"):
        Client(Endpoint(path=tmp_path / "none.sock"), "token").apply(
            load_chain(private(), private=True).bundle
        )


def test_a_dry_run_is_refused_and_not_carried_out(flowkeel, private):
    result = flowkeel("apply", private(), "--dry-run")
    assert result.returncode == 2
    assert "neither --dry-run" in result.stderr


def test_a_rule_that_cannot_be_encrypted_is_found_on_its_own_line(flowkeel, private, tmp_path):
    (tmp_path / "bad.txt").write_text("198.19.0.0/16\n")
    sets = ("private.rules}", "private.rules, sets: {bad: bad.txt}}")
    result = flowkeel("validate", private(sets, rules="drop to @bad\ndrop ttl 1\naccept\n"))
    assert result.returncode == 2
    assert "private.rules:2: this rule cannot be honoured on ciphertext: the TTL is hidden" in result.stderr
    revealed = ("provider: flowkeel", "reveal: ttl")
    assert flowkeel("validate", private(sets, revealed, rules="drop ttl 1\naccept\n")).returncode == 0


def test_untidy_lists_are_encrypted_as_the_rules_that_they_stand_for(updater, tmp_path):
    listed = "\ufeff; a list\r\n198.19.0.9/16 ; why\r\n\r\nfd00:bad::/32  198.18.7.1-198.18.7.9 # two\r\n"
    hosts = "198.19.0.0/16 fd00:bad::/32 198.18.7.1-198.18.7.9"
    rules = "drop from @blocked\ndrop to @blocked\naccept\n"
    (tmp_path / "list.txt").write_text(listed)
    (tmp_path / "state").mkdir(mode=0o700)
    expected = updater(rules=f"set blocked {hosts}\n{rules}").preview()
    assert updater(rules=listed).preview() == expected
    sets = ("private.rules}", "private.rules, sets: {blocked: list.txt}}")
    assert updater(sets, rules=rules).preview() == expected
    assert updater(rules=f"set blocked\n{rules}").preview() != expected


def test_classbench_rules_cannot_have_services(private):
    rules = "@198.18.1.0/24 0.0.0.0/0 0 : 65535 80 : 80 0x06/0xFF\n"
    with pytest.raises(InputError) as raised:
        rehearse(load_chain(private(rules=rules), private=True))
    assert "cannot have ClassBench rules" in raised.value.problems[0].message


@pytest.mark.parametrize(
    ("changes", "files"),
    [((), {"chain.yaml", "provider.rules", "tunnel.yaml"}), ([NFTABLES], {"provider.nft", "tunnel.yaml"})],
)
def test_the_provider_s_files_hold_nothing_of_the_enterprise_s(flowkeel, private, tmp_path, changes, files):
    chain = private(
        *changes, ("name: web", "name: payroll"), rules='accept to 198.18.2.0/24 name "payroll"\n'
    )
    arguments = ("private", "provider", chain, "--state-dir", "state", "-o", "theirs", "--json")
    assert set(json.loads(flowkeel(*arguments).stdout)["files"]) == files
    given = {path.name: path.read_text() for path in (tmp_path / "theirs").iterdir()}
    assert set(given) == files
    secrets = re.findall(r"[0-9a-f]{64}", (tmp_path / "state/key").read_text())
    secrets += [(tmp_path / "state/tunnel.key").read_text().strip(), "198.18.", "payroll", str(tmp_path)]
    assert [secret for secret in secrets if secret in "".join(given.values())] == []
    assert (tmp_path / "state").stat().st_mode & 0o777 == 0o700
    if "chain.yaml" in files:
        assert flowkeel("validate", "theirs/chain.yaml").returncode == 0
        assert "private" not in yaml.safe_load(given["chain.yaml"])

    assert flowkeel(*arguments).returncode == 0
    assert {path.name: path.read_text() for path in (tmp_path / "theirs").iterdir()} == given


def test_commands_name_what_is_wrong(flowkeel, private, root, tmp_path):
    def error(verb, *arguments, status, chain=None):
        result = flowkeel("private", verb, chain or private(), "--state-dir", "state", *arguments)
        assert result.returncode == status
        return result.stderr

    assert "has no key 'private'" in error("status", chain=root / "conf/edge.yaml", status=2)
    assert "has no policy" in error("reload", status=1)
    assert "a folder of its own" in error("provider", "-o", ".", status=2)
    named = private(("provider: flowkeel", "key: lost.key"))
    assert "lost.key" in error("provider", "-o", "theirs", chain=named, status=2)
    assert not (tmp_path / "lost.key").exists()
    error("provider", "-o", "theirs", status=0)
    assert "give the provider's 'tunnel'" in error("gateway", status=2)
    assert "no gateway is running" in error("status", status=1)
    assert "not an executable" in error("apply", "--load", "private.yaml", status=2)
    assert "ended with status 1" in error("apply", "--load", "/bin/false", status=1)
    assert "has changed" in error("provider", "-o", "theirs", chain=private(rules="accept\n"), status=1)
    (tmp_path / "state").chmod(0o755)
    assert "mode 0700" in error("provider", "-o", "theirs", status=1)


def test_a_program_loads_both_steps_of_an_update(flowkeel, private, tmp_path):
    assert (
        flowkeel("private", "provider", private(NFTABLES), "--state-dir", "state", "-o", "p").returncode == 0
    )
    (tmp_path / "load").write_text('#!/bin/sh\necho noise; wc -l < "$1/provider.nft" >> sizes\n')
    (tmp_path / "load").chmod(0o755)
    chain = private(NFTABLES, rules="drop tcp to any port 26\naccept\n")
    result = flowkeel("private", "apply", chain, "--state-dir", "state", "--load", "load", "--json")
    assert json.loads(result.stdout)["result"] == "updated"
    both, new = map(int, (tmp_path / "sizes").read_text().split())
    assert both > new


def test_the_provider_uses_a_backend_only_while_the_gateway_permits_it(updater):
    first = backends(updater().begin())
    change, seen = updater((BACKENDS, "[198.18.2.1:8002, 198.18.2.1:8003]"), rules="accept\n"), []
    assert change.update(
        lambda given: seen.append((backends(given), len(change.site.policy().permitted[0].backends)))
    )
    assert seen[0] == (first, 2)
    assert seen[1] == ([first[1], seen[1][0][1]], 3)

    later = updater((BACKENDS, "[198.18.2.1:8004]"))
    with pytest.raises(ConflictError, match="apply the file's new policy first"):
        later.update(print, forget=True)
    later.update(seen.append)
    assert len(later.site.policy().permitted[0].backends) == 4
    size = later.site.labels(later.site.policy()).stat().st_size
    later.update(seen.append, forget=True)
    assert [*later.site.policy().permitted[0].backends] == ["198.18.2.1:8004"]
    assert later.site.labels(later.site.policy()).stat().st_size < size


@pytest.mark.parametrize("failing", [0, 1])
def test_an_update_that_was_cut_short_is_completed_by_the_next(updater, tmp_path, failing):
    updater().begin()
    change, loaded = updater(rules="drop tcp to any port 26\naccept\n"), []

    def load(delivery):
        loaded.append(delivery.ciphertext.rules)
        if len(loaded) == failing + 1:
            raise FlowkeelError("the provider is away")

    with pytest.raises(FlowkeelError, match="away.*apply again" if failing else "away$"):
        change.update(load)
    assert change.site.policy().number == 1 + failing
    change.update(load)
    assert loaded[failing + 1] == loaded[failing]
    assert len(loaded) == 3
    assert len(loaded[2]) < len(loaded[0])
    assert [path.name for path in (tmp_path / "state").glob("labels*")] == ["labels-2"]


def test_a_new_pool_needs_leave_to_break_connections(updater):
    before, loaded = updater().begin(), []
    change = updater(nat("address: 198.18.3.1"))
    with pytest.raises(ConflictError, match="a new pool breaks every connection"):
        change.update(loaded.append)
    assert loaded == []
    change.update(loaded.append, discard_state=True)
    assert loaded[-1].ciphertext.pool != before.ciphertext.pool
