"""A real controller with no agents, through HTTP, the agent port and the command line."""

import asyncio
import copy
import itertools
import json
import os
import random
import re
from base64 import b64encode
from contextlib import closing
from functools import reduce
from operator import getitem

import pytest
import yaml

from flowkeel.chain.loader import load_chain
from flowkeel.control.api import create_app
from flowkeel.control.fleet import Fleet
from flowkeel.control.identity import Identity, TlsOptions
from flowkeel.control.store import Store
from flowkeel.control.web import limits
from flowkeel.control.web.access import Tokens
from flowkeel.endpoints import Endpoint

from .daemons import wait_for_line

PUBLIC = {"/liveness", "/readiness", "/api/v1/openapi.json", "/", "/static/<name>"}


@pytest.fixture(scope="module")
def routes(tmp_path_factory):
    """The method, rule and a path of everything in the application's URL map, documented or not."""
    directory = tmp_path_factory.mktemp("routes")

    async def make():
        with closing(Store(directory / "store.db")) as store:
            identity = Identity(directory, [], TlsOptions())
            return create_app(store, Fleet(store, "unused"), Tokens.ensure(directory), identity)

    rules = asyncio.run(make()).url_map.iter_rules()
    return [
        (method, rule.rule, re.sub(r"<[^>]*>", "1", rule.rule)) for rule in rules for method in rule.methods
    ]


@pytest.fixture
def body(root):
    return {"spec": yaml.safe_load((root / "conf/edge.yaml").read_text()), "files": {"edge.rules": ""}}


def test_secrets_are_made_for_their_owner_alone(controller):
    for name in ("api.token", "read.token", "agent.token", "ca.key"):
        assert (controller.directory / name).stat().st_mode & 0o777 == 0o600


def test_every_route_but_the_public_ones_needs_a_token(controller, routes):
    assert len(routes) > 50
    for method, rule, path in routes:
        for token in ("", "wrong", "é", controller.token("agent")):
            with controller.open(method, path, token=token) as response:
                assert (response.status == 401) == (rule not in PUBLIC), (method, rule)


def test_the_read_only_token_changes_nothing_and_sees_no_file_or_handler(controller, routes):
    for method, rule, path in routes:
        if rule not in PUBLIC:
            private = re.search(r"/handlers/|/bundle$|/diff$|/tokens$", rule)
            with controller.open(method, path, token=controller.token("read")) as response:
                assert (response.status == 403) == bool(private or method not in ("GET", "HEAD")), rule


def test_the_health_checks_answer_anybody(controller):
    for path in ("/liveness", "/readiness"):
        assert controller.request("GET", path, token="") == (200, {"alive": True, "role": "leader"})


def test_the_manual_lists_every_route(root, routes):
    def shape(path):
        return re.sub(r"<[^>]*>|\b[A-Z]+\b", "*", path.removeprefix("/api/v1"))

    manual = "".join((root / f"docs/{page}.md").read_text() for page in ("api", "provider"))
    listed = {(method, shape(path)) for method, path in re.findall(r"`([A-Z]+) (/[\w/.]*)", manual)}
    assert listed == {
        (method, shape(rule)) for method, rule, _ in routes if method not in ("HEAD", "OPTIONS")
    }


@pytest.mark.parametrize(
    ("method", "path", "content", "status", "code"),
    [
        ("GET", "/nowhere", None, 404, "not_found"),
        ("GET", "/static/..%2Fdashboard.py", None, 404, "not_found"),
        ("GET", "/static/absent.js", None, 404, "not_found"),
        ("GET", "/api/v1/chains/absent", None, 404, "not_found"),
        ("DELETE", "/api/v1/chains/absent", None, 404, "not_found"),
        ("POST", "/api/v1/chains/absent/pause", None, 404, "not_found"),
        ("POST", "/api/v1/chains/absent/verify", None, 404, "not_found"),
        ("POST", "/api/v1/chains/absent/switchover", '{"function": "fw"}', 404, "not_found"),
        ("POST", "/api/v1/chains/absent/switchover", '{"function": "fw", "too": "n1"}', 422, "invalid"),
        ("POST", "/api/v1/chains/absent/failover", None, 400, "invalid"),
        ("POST", "/api/v1/nodes/absent/drain", None, 404, "not_found"),
        ("POST", "/api/v1/nodes/absent/undrain", None, 404, "not_found"),
        ("GET", "/api/v1/history?chain=absent", None, 404, "not_found"),
        ("GET", "/api/v1/history?limit=0", None, 422, "invalid"),
        ("GET", "/api/v1/nodes/absent", None, 404, "not_found"),
        ("GET", "/api/v1/operations/absent", None, 404, "not_found"),
        ("GET", "/api/v1/chains/absent/revisions", None, 404, "not_found"),
        ("GET", f"/api/v1/chains/absent/revisions/{1 << 70}", None, 404, "not_found"),
        ("POST", "/api/v1/chains/absent/rollback", "{}", 404, "not_found"),
        ("POST", "/api/v1/chains/absent/switchover", r'{"function": "\ud800"}', 404, "not_found"),
        ("DELETE", "/api/v1/chains/absent?dry_run=true", None, 422, "invalid"),
        ("GET", "/api/v1/events?seconds=nan", None, 422, "invalid"),
        ("POST", "/api/v1/status", None, 405, "invalid"),
        ("PUT", "/api/v1/chains/edge", "{", 400, "invalid"),
        ("PUT", "/api/v1/chains/edge", "[]", 422, "invalid"),
        ("PUT", "/api/v1/chains/edge", '{"spec": {"functions": [7, {"type": []}]}}', 422, "invalid"),
        ("PUT", "/api/v1/chains/edge", '{"spec": {}, "files": {"a": "a"}}', 422, "invalid"),
        pytest.param("PUT", "/api/v1/chains/edge", "[" * 100_000, 422, "invalid", id="deep"),
    ],
)
def test_errors_have_one_shape(controller, method, path, content, status, code):
    got, reply = controller.request(method, path, content)
    assert (got, reply["error"]["code"]) == (status, code)
    assert set(reply["error"]) == {"code", "message", "problems"}


@pytest.mark.parametrize(
    ("method", "path", "size", "options", "status", "words"),
    [
        ("PUT", "", limits.MAX_REQUEST_BYTES + 1, {}, 413, "48 MiB"),
        ("PUT", "", 0, {"headers": {"Content-Length": str(1 << 40)}}, 413, "Too Large"),
        ("PUT", "", 8 << 20, {"token": ""}, 401, "Bearer"),
        ("POST", "/switchover", limits.MAX_SMALL_REQUEST_BYTES + 1, {}, 413, "1 MiB"),
        ("GET", "", 0, {"headers": {"X-Long": "x" * limits.MAX_HEADER_BYTES}}, 431, "Too Large"),
    ],
)
def test_a_request_over_a_limit_is_refused(controller, method, path, size, options, status, words):
    got, reply = controller.request(method, f"/api/v1/chains/edge{path}", b" " * size or None, **options)
    assert got == status
    assert words in reply["error"]["message"]


def test_a_chain_must_match_its_url_and_bring_its_files(controller, body):
    assert (
        "is called 'edge'" in controller.request("PUT", "/api/v1/chains/other", body)[1]["error"]["message"]
    )
    status, reply = controller.request("PUT", "/api/v1/chains/edge", body | {"files": {}})
    assert status == 422
    assert "edge.rules" in reply["error"]["message"]


def places(value, path=()):
    yield path
    if isinstance(value, dict | list):
        for key in value if isinstance(value, dict) else range(len(value)):
            yield from places(value[key], (*path, key))


def test_no_odd_value_anywhere_in_a_chain_gets_a_5xx(controller, root):
    """The OpenAPI document leaves `spec` open, so Schemathesis never gets far into one."""
    odd = [None, True, -1, 1e308, 1 << 70, "", "\ud800", 'a"\n\0);', "../x", [], [[]], {}, {"": None}]
    odd += [{"\ud800": 1}, json.loads("[" * 200 + "]" * 200)]
    dice, statuses = random.Random(1), set()
    for file in sorted(
        {*root.glob("conf/*.yaml")} - {root / f"conf/{n}.yaml" for n in ("private", "inspected", "provider")}
    ):
        bundle = load_chain(file).bundle
        files = {path: b64encode(content).decode() for path, content in bundle.files.items()}
        whole = bundle.chain.model_dump(mode="json")
        cases = list(itertools.product(list(places(whole))[1:], odd))
        for path, value in dice.sample(cases, 4 * int(os.environ.get("API_EXAMPLES", "10"))):
            spec = copy.deepcopy(whole)
            reduce(getitem, path[:-1], spec)[path[-1]] = value
            route = f"/api/v1/chains/{bundle.chain.name}/diff"
            status, reply = controller.request("POST", route, {"spec": spec, "files": files})
            assert status in (200, 422), (file.name, path, value, reply)
            statuses.add(status)
    assert statuses == {200, 422}


def test_applying_with_too_few_nodes_changes_nothing(controller, flowkeel, edge):
    result = flowkeel("apply", edge(("functions:", "nodes: [a, b]\nfunctions:")), **controller.environment)
    assert result.returncode == 1
    assert "the agent on b is not connected" in result.stderr
    assert json.loads(flowkeel("status", "--json", **controller.environment).stdout)["chains"] == []


def test_having_no_chain_does_not_pass_for_safe(controller, flowkeel):
    result = flowkeel("verify", "--json", **controller.environment)
    assert (result.returncode, json.loads(result.stdout)["error"]["message"]) == (1, "there are no chains")


def test_an_agent_needs_the_token_and_a_name_of_its_own(controller, tmp_path, driver):
    (tmp_path / "wrong.token").write_text("x" * 32)
    with controller.agent(tmp_path / "stranger", "stranger", token_file=tmp_path / "wrong.token"):
        wait_for_line(tmp_path / "stranger/log", "the agent tokens differ")
    with controller.agent(tmp_path / "first", "twin"):
        wait_for_line(tmp_path / "first/log", "connected to")
        with controller.agent(tmp_path / "second", "twin"):
            wait_for_line(tmp_path / "second/log", "another agent called twin")
        assert [node["name"] for node in controller.request("GET", "/api/v1/status")[1]["nodes"]] == ["twin"]


@pytest.mark.parametrize(
    "noise",
    [b"GET / HTTP/1.1\r\n\r\n", b"x" * 5000, b'{"type": "hello"}\n'],
    ids=["http", "endless", "no version"],
)
def test_the_agent_port_hangs_up_on_other_protocols(controller, noise):
    with closing(Endpoint(path=controller.directory / "agents").connect(60)) as connection:
        connection.sendall(noise)
        assert b"challenge" not in connection.makefile("rb").read()
    assert controller.request("GET", "/api/v1/status")[0] == 200
