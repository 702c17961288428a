"""The JSON Schema of chain files, and shell completion."""

import json
import re
import socket
from contextlib import nullcontext

import jsonschema
import pytest
import yaml

from flowkeel.chain.json_schema import chain_schema
from flowkeel.chain.loader import load_chain
from flowkeel.chain.model import Chain
from flowkeel.errors import InputError

VALIDATOR = jsonschema.Draft202012Validator(chain_schema(), format_checker=jsonschema.FormatChecker())


def test_the_command_prints_a_schema(flowkeel):
    printed = json.loads(flowkeel("schema").stdout)
    jsonschema.Draft202012Validator.check_schema(printed)
    assert printed == VALIDATOR.schema


def test_every_example_and_every_whole_chain_in_the_manual_fits(root, flowkeel):
    texts = [path.read_text() for path in root.glob("conf/**/*.yaml")]
    for page in [root / "README.md", *root.glob("docs/*.md")]:
        blocks = re.findall(r"```yaml\n(.*?)```", page.read_text(), re.DOTALL)
        texts += [block for block in blocks if block.startswith("name:") and "\nfunctions:" in block]
    assert len(texts) > 12
    kinds = {"pops": "provider", "manifest": "tenant", "chain": "problem"}
    others = {key: json.loads(flowkeel("schema", kind).stdout) for key, kind in kinds.items()}
    for document in map(yaml.safe_load, texts):
        schema = next((others[key] for key in others if key in document), None)
        jsonschema.validate(document, schema) if schema else VALIDATOR.validate(document)


@pytest.mark.parametrize(
    ("change", "good"),
    [
        ("io: dpdk", True),
        ("io: {type: dpdk, cores: 1}", True),
        ("io: {type: dpdk, cores: [1, 2]}", True),
        ("fabric: eth2", True),
        ("service_ports: [80, 8000-8099]", True),
        ("inside: {interface: lan, address: [198.18.1.254/24, 'fd00:1::fe/64'], gateway: null}", True),
        ("functions: [{name: m, type: monitor, ipfix: '198.18.9.1:4739'}]", True),
        ("nodez: [n1]", False),
        ("name: two words", False),
        ("protection: {mode: chian}", False),
        ("protection: {failures: many}", False),
        ("inside: {interface: lan}", False),
        ("inside: {interface: lan, address: []}", False),
        ("inside: {interface: lan, address: 198.18.1.254/24, gateway: 198.18.1}", False),
        ("inside: {interface: lan, address: 198.18.1.254/24, vlan: 5000}", False),
        ("functions: []", False),
        ("functions: [{name: fw, type: firewall}]", False),
        ("functions: [{name: Nat, type: nat}]", False),
        ("functions: [{name: nat, type: nat, rules: a.rules}]", False),
    ],
)
def test_the_schema_and_the_loader_agree(root, change, good):
    text = (root / "conf/edge.yaml").read_text()
    assert VALIDATOR.is_valid(yaml.safe_load(text) | yaml.safe_load(change)) == good
    as_loaded = yaml.load(text, yaml.BaseLoader) | yaml.load(change.replace("null", "[]"), yaml.BaseLoader)
    if good:
        Chain.model_validate(as_loaded)
    else:
        with pytest.raises(ValueError, match="validation error"):
            Chain.model_validate(as_loaded)


@pytest.mark.parametrize(
    ("value", "good"),
    [
        ("", True),
        ("true", True),
        ("{provider: nftables, reveal: ttl, tunnel: {endpoint: 'host:51820', mtu: 1280}}", True),
        ("{provider: {inside: eth1, outside: eth2}}", True),
        ("false", False),
        ("nftables", False),
        ("{mode: fast}", False),
        ("{tunnel: {mtu: 1000}}", False),
    ],
)
def test_they_agree_on_private_chains(edge, value, good):
    path = edge(("functions:", f"private: {value}\nfunctions:"), ("- {name: mon, type: monitor}", ""))
    assert VALIDATOR.is_valid(yaml.safe_load(path.read_text())) == good
    with nullcontext() if good else pytest.raises(InputError):
        load_chain(path, private=True)


def test_bash_completes_commands_and_options(complete):
    assert complete("flowkeel switch") == ["switchover"]
    assert complete("flowkeel lab cr") == ["crash"]
    assert complete("flowkeel apply --disc") == ["--discard-state"]


def test_completion_gives_up_on_a_controller_that_is_silent_or_absent(complete, tmp_path):
    assert complete("flowkeel status ", FLOWKEEL_LAB=str(tmp_path)) == []
    (tmp_path / "token").write_text("0" * 64)
    with socket.create_server(("127.0.0.1", 0)) as silent:
        address = f"http://127.0.0.1:{silent.getsockname()[1]}"
        assert (
            complete("flowkeel status ", FLOWKEEL_API=address, FLOWKEEL_TOKEN_FILE=f"{tmp_path}/token") == []
        )
        silent.setblocking(False)
        silent.accept()[0].close()
