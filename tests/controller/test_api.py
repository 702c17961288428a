"""A real controller with no agents, through HTTP, the agent port and the command line."""

import http.client
import json
import re
import socket
import subprocess
import sys
import time
from contextlib import closing, contextmanager
from dataclasses import dataclass
from pathlib import Path

import pytest
import yaml

from flowkeel.control.api import MAX_REQUEST_BYTES
from flowkeel.endpoints import Endpoint


@contextmanager
def daemon(log, *arguments):
    with log.open("w") as output:
        process = subprocess.Popen([sys.executable, "-m", "flowkeel", *map(str, arguments)], stderr=output)
    try:
        yield process
    finally:
        process.terminate()
        status = process.wait(30)
    assert status == 0
    assert "Traceback" not in log.read_text()


def wait_for_line(log, text):
    deadline = time.monotonic() + 60
    while text not in log.read_text():
        assert time.monotonic() < deadline, log.read_text()
        time.sleep(0.05)


@dataclass
class Controller:
    directory: Path
    port: int

    @property
    def environment(self):
        token_file = self.directory / "api.token"
        return {"FLOWKEEL_API": f"http://127.0.0.1:{self.port}", "FLOWKEEL_TOKEN_FILE": str(token_file)}

    def request(self, method, path, body=None, token=None):
        token = (self.directory / "api.token").read_text().strip() if token is None else token
        with closing(http.client.HTTPConnection("127.0.0.1", self.port, timeout=60)) as connection:
            headers = {"Authorization": f"Bearer {token}"} if token else {}
            connection.request(method, path, json.dumps(body) if isinstance(body, dict) else body, headers)
            response = connection.getresponse()
            return response.status, json.loads(response.read())

    def agent(self, directory, name, token_file=None):
        directory.mkdir()
        options = ["--name", name, "--controller", f"unix:{self.directory}/agents", "--run-dir", directory]
        token_file = token_file or self.directory / "agent.token"
        return daemon(directory / "log", "agent", *options, "--token-file", token_file)


@pytest.fixture(scope="module")
def controller(tmp_path_factory):
    directory = tmp_path_factory.mktemp("controller")
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    options = ["--listen", f"127.0.0.1:{port}", "--agent-listen", f"unix:{directory}/agents"]
    with daemon(directory / "log", "controller", "--data-dir", directory, *options):
        wait_for_line(directory / "log", "API on")
        yield Controller(directory, port)


@pytest.fixture
def body(root):
    return {"spec": yaml.safe_load((root / "conf/edge.yaml").read_text()), "files": {"edge.rules": ""}}


def test_tokens_are_made_for_their_owner_alone(controller):
    modes = [(controller.directory / name).stat().st_mode & 0o777 for name in ("api.token", "agent.token")]
    assert modes == [0o600, 0o600]


def test_every_route_needs_the_api_token(controller):
    paths = controller.request("GET", "/api/v1/openapi.json", token="")[1]["paths"]
    assert "/api/v1/chains/{name}" in paths
    agent_token = (controller.directory / "agent.token").read_text().strip()
    for path, methods in paths.items():
        for method in methods:
            for token in ("", "wrong", "é", agent_token):
                status, reply = controller.request(method.upper(), re.sub(r"{\w+}", "x", path), token=token)
                assert (status, reply["error"]["code"]) == (401, "unauthorized")


@pytest.mark.parametrize(
    ("method", "path", "content", "status", "code"),
    [
        ("GET", "/nowhere", None, 404, "not_found"),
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


def test_a_request_over_the_limit_is_refused(controller):
    status, reply = controller.request("PUT", "/api/v1/chains/edge", b" " * (MAX_REQUEST_BYTES + 1))
    assert (status, reply["error"]["code"]) == (413, "invalid")


def test_a_chain_must_match_its_url_and_bring_its_files(controller, body):
    assert (
        "is called 'edge'" in controller.request("PUT", "/api/v1/chains/other", body)[1]["error"]["message"]
    )
    status, reply = controller.request("PUT", "/api/v1/chains/edge", body | {"files": {}})
    assert status == 422
    assert "edge.rules" in reply["error"]["message"]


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
    with controller.agent(tmp_path / "stranger", "stranger", tmp_path / "wrong.token"):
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
