"""Real controllers and agents, on loopback."""

import http.client
import json
import socket
import subprocess
import sys
import time
from contextlib import closing, contextmanager
from dataclasses import dataclass
from pathlib import Path

from flowkeel.client import Client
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


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]


@dataclass
class Controller:
    directory: Path
    port: int
    process: subprocess.Popen

    @property
    def url(self):
        return f"http://127.0.0.1:{self.port}"

    @property
    def environment(self):
        return {"FLOWKEEL_API": self.url, "FLOWKEEL_TOKEN_FILE": str(self.directory / "api.token")}

    @property
    def client(self):
        return Client(Endpoint.of_url(self.url), self.token())

    def token(self, name="api"):
        return (self.directory / f"{name}.token").read_text().strip()

    @contextmanager
    def open(self, method, path, body=None, token=None, headers=()):
        token = self.token() if token is None else token
        with closing(http.client.HTTPConnection("127.0.0.1", self.port, timeout=60)) as connection:
            headers = dict(headers) | ({"Authorization": f"Bearer {token}"} if token else {})
            connection.request(method, path, json.dumps(body) if isinstance(body, dict) else body, headers)
            with connection.getresponse() as response:
                yield response

    def request(self, *arguments, **options):
        with self.open(*arguments, **options) as response:
            content = response.read()
            is_json = response.headers.get_content_type() == "application/json"
            return response.status, json.loads(content) if is_json else content.decode()

    def agent(self, directory, name, *options, token_file=None):
        directory.mkdir()
        place = ["--name", name, "--controller", f"unix:{self.directory}/agents", "--run-dir", directory]
        token_file = token_file or self.directory / "agent.token"
        return daemon(directory / "log", "agent", *place, "--token-file", token_file, *options)


@contextmanager
def run_controller(directory, *options, scheme="", port=None):
    port = port or free_port()
    places = ["--listen", f"{scheme}127.0.0.1:{port}", "--agent-listen", f"unix:{directory}/agents"]
    with daemon(directory / "log", "controller", "--data-dir", directory, *places, *options) as process:
        wait_for_line(directory / "log", "API on")
        Endpoint.parse(f"127.0.0.1:{port}").connect(60).close()
        yield Controller(directory, port, process)
