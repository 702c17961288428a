"""conf/inspected.yaml, between curl and nginx."""

import json
import random
import shutil
import sys
from pathlib import Path

import pytest
import yaml

from flowkeel.programs import find_program
from flowkeel.traffic.api import Traffic

pytestmark = pytest.mark.failover

PEERS = str(Path(__file__).with_name("private_peers.py"))
SERVER = "198.18.2.1"
WATERMARK = b"CONFIDENTIAL-7f3a9c51-do-not-distribute"
RESET, TIMED_OUT = (55, 56), 28  # curl's statuses
NGINX = """
daemon off; master_process off; user root; pid {0}/nginx.pid; error_log {0}/error.log; events {{}}
http {{
  client_body_temp_path {0}/temp; proxy_temp_path {0}/temp; fastcgi_temp_path {0}/temp;
  uwsgi_temp_path {0}/temp; scgi_temp_path {0}/temp;
  log_format plain '$request_method $request_uri $status';  access_log {0}/access.log plain;
  server {{
    listen 80;  root {0}/www;  dav_methods PUT;  create_full_put_path on;  client_max_body_size 0;
    location /static/ {{ expires 1h; }}
    location /zipped/ {{ expires 1h; gzip on; gzip_types *; gzip_vary on; }}
    location /account {{ add_header Cache-Control "private, max-age=600"; return 200 "of $http_x_user"; }}
    location /session {{ expires 1h; return 200 "of $http_cookie"; }}
  }}
}}
"""

# Takes [NAME, TEXT], sends the text on that connection, and prints what comes back within a moment.
SENDER = f"""
import json, socket, sys
links = {{}}
for name, text, patience in map(json.loads, sys.stdin):
    try:
        link = links[name] = links.get(name) or socket.create_connection(("{SERVER}", 80), 60)
        link.settimeout(patience)
        link.sendall(text.encode())
        print(link.recv(4096).decode().partition("\\r")[0], flush=True)
    except OSError as error:
        print(type(error).__name__, flush=True)
"""


class Site:
    def __init__(self, lab, chain, folder, command):
        self.lab, self.chain, self.folder, self._command = lab, chain, folder, command

    def curl(self, path, *options, host=SERVER, patience=60):
        route = ["--noproxy", "*", "--resolve", f"{host}:80:{SERVER}", "--max-time", str(patience)]
        url = f"http://{host}{path}"
        return self.lab.run("client", "curl", "-fsS", *route, *map(str, options), url, timeout=120)

    def put(self, path, content, *options):
        (self.folder / "upload").write_bytes(content)
        return self.curl(path, "--upload-file", self.folder / "upload", *options).returncode

    def get(self, path, *options):
        """The head and the body."""
        result = self.curl(path, "--dump-header", "-", "--output", self.folder / "got", *options)
        assert result.returncode == 0, result.stderr
        return result.stdout, (self.folder / "got").read_bytes()

    def publish(self, path, content):
        file = self.folder / "www" / path.lstrip("/")
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_bytes(content)

    def served(self, text):
        return (self.folder / "access.log").read_text().count(text)

    def status(self):
        return self._command(self.lab, "private", "status", self.chain, "--json")["dpi"]

    def alerts(self):
        return [*map(json.loads, (self.lab.state.gateway_directory / "eve.json").read_text().splitlines())]


@pytest.fixture
def site(start_lab, root, tmp_path, background, eventually, command):
    conf = shutil.copytree(root / "conf", tmp_path / "conf")
    chain = yaml.safe_load((conf / "inspected.yaml").read_text())
    chain["protection"]["profile"] = "relaxed"
    (conf / "inspected.yaml").write_text(json.dumps(chain))
    made = Site(start_lab(conf / "inspected.yaml", spares=1), conf / "inspected.yaml", tmp_path, command)
    made.publish("/index.html", b"hello")
    (tmp_path / "nginx.conf").write_text(NGINX.format(tmp_path))
    background(
        made.lab, "server", find_program("nginx"), "-e", tmp_path / "error.log", "-c", tmp_path / "nginx.conf"
    )
    eventually(lambda: made.curl("/").stdout == "hello")
    return made


@pytest.fixture
def tap(background, tmp_path):
    """Captures on a host, until the function that it returns is called for the frames."""

    def start(lab, host):
        process = background(lab, host, sys.executable, PEERS, "capture", tmp_path / f"{host}.frames")
        assert process.stdout.readline()

        def frames():
            process.stdin.close()
            assert process.wait(60) == 0
            return [*map(bytes.fromhex, (tmp_path / f"{host}.frames").read_text().split())]

        return frames

    return start


@pytest.fixture
def sender(background):
    def start(lab):
        process = background(lab, "client", sys.executable, "-c", SENDER)

        def send(name, text, patience=60):
            print(json.dumps([name, text, patience]), file=process.stdin, flush=True)
            return process.stdout.readline().strip()

        return send

    return start


def holding(frames, *secrets):
    return [secret for secret in secrets if any(secret in frame for frame in frames)]


def test_the_provider_filters_and_caches_what_it_cannot_read(site, tap, eventually):
    lab, page = site.lab, b"a page that only its reader may see\n" * 3000
    taps = {host: tap(lab, host) for host in ("server", "tunnel", *lab.nodes)}

    document = b"the minutes of the board\n" * 200
    assert site.put("/clean.txt", document) == 0
    assert (site.folder / "www/clean.txt").read_bytes() == document
    for options in ((), ("-H", "Transfer-Encoding: chunked")):
        assert site.put("/marked.txt", document + WATERMARK + document, *options) in RESET
    assert not (site.folder / "www/marked.txt").exists()

    site.publish("/gossip/today", b"gossip")
    assert site.curl("/gossip/today", host="other.example").stdout == "gossip"
    assert (
        site.curl("/", host="news.example").stdout
        == site.curl("/", host="notcasino.example").stdout
        == "hello"
    )
    blocked = [
        ("www.casino.example", "/"),
        ("news.example", "/x/../%67ossip/today"),
        (SERVER, "/not-for-children/a"),
    ]
    for host, path in [*blocked, (SERVER, "/get?file=%2Fetc/passwd")]:
        assert site.curl(path, "--path-as-is", host=host).returncode in RESET
    assert site.curl("/", "--user-agent", "SQLMap/1.0").stdout == "hello"
    site.publish("/zipped/shell.html", b"<html><title>A Remote Shell</title>" + page)
    dropped = site.curl("/zipped/shell.html", "--compressed", patience=2)
    assert (dropped.returncode, dropped.stdout) == (TIMED_OUT, "")

    site.publish("/static/page", page)
    head, body = site.get("/static/page")
    assert (body, "Cache-Status" in head) == (page, False)
    eventually(lambda: json.loads(lab.read("dpi", "status"))["cache_objects"] == 1)
    head, body = site.get("/static/page")
    assert (body, "Cache-Status: flowkeel; hit" in head, site.served("/static/page")) == (page, True, 1)

    secrets = [
        b"only its reader",
        b"of the board",
        WATERMARK[:12],
        b"/static/page",
        b"casino",
        b"etc/passwd",
        b"GET /",
    ]
    frames = {host: stop() for host, stop in taps.items()}
    at_server = frames.pop("server")
    # The segments before the one that completes a keyword are delivered.
    assert holding(at_server, b"of the board", b"notcasino") == [b"of the board", b"notcasino"]
    assert (
        holding(at_server, WATERMARK[-8:], b"www.casino", b"ossip/today HTTP/1.1\r\nHost: news", b"passwd")
        == []
    )
    assert holding([frame for each in frames.values() for frame in each], *secrets) == []
    assert sum(map(len, frames["tunnel"])) > 2 * len(page)
    files = [
        path
        for host in frames
        for path in (lab.state.directory / "hosts" / host).rglob("*")
        if path.is_file()
    ]
    assert "detector.ids" in {path.name for path in files}
    assert holding([path.read_bytes() for path in files], *secrets[:-1], b"scanner") == []

    alerts = site.alerts()
    assert [(each["alert"]["signature"], each["alert"]["action"]) for each in alerts] == [
        *[("Watermark on line 2", "blocked")] * 2,
        *(
            (f"Blocked site {entry}", "blocked")
            for entry in ("casino.example", "news.example/gossip/", "/not-for-children/")
        ),
        ("A request for the password file", "blocked"),
        ("A scanner's user agent", "allowed"),
        ("A web shell's page", "blocked"),
    ]
    assert (alerts[0]["src_ip"], alerts[0]["dest_ip"], alerts[0]["dest_port"]) == ("198.18.1.1", SERVER, 80)


def test_the_cache_keeps_users_and_variants_apart_and_bulk_traffic_is_untouched(site, eventually):
    for user in ("ann", "bob"):
        assert site.get("/account", "-H", f"X-User: {user}")[1] == f"of {user}".encode()
        assert site.get("/session", "--cookie", f"is={user}")[1] == f"of is={user}".encode()
    assert site.status()["cache_stores"] == 0

    text, bulk = b"some text that compresses well\n" * 300, random.Random(1).randbytes(2 << 20)
    site.publish("/zipped/text", text)
    for options in ((), ("--compressed",)) * 2:
        head, body = site.get("/zipped/text", *options)
        assert (body, "Content-Encoding: gzip" in head) == (text, bool(options))
    assert site.served("/zipped/text") == 2

    assert site.put("/static/bulk", bulk) == 0
    assert (site.folder / "www/static/bulk").read_bytes() == bulk
    assert site.get("/static/bulk")[1] == bulk
    eventually(lambda: json.loads(site.lab.read("dpi", "status"))["cache_objects"] == 3)
    assert (site.get("/static/bulk")[1], site.served("GET /static/bulk")) == (bulk, 1)
    assert site.put("/static/bulk", b"changed") == 0
    assert site.get("/static/bulk")[1] == b"changed"
    assert site.alerts() == []


def test_no_keyword_passes_a_failover_or_an_update(site, tap, sender, intact, command):
    lab, send, mark = site.lab, sender(site.lab), WATERMARK.decode()
    at_server = tap(lab, "server")

    def begin(name, text):
        assert (
            send(name, f"PUT /{name} HTTP/1.1\r\nHost: a\r\nContent-Length: 50\r\n\r\n{text}", 0.3)
            == "TimeoutError"
        )

    with Traffic(lab, connections=10) as traffic:
        for name in ("early", "late", "clean", "updated"):
            begin(name, mark[:30])
        node = lab.wait_ready().function("dpi").active
        lab.crash(node)
        # Only the dead detector has seen the first half of each.
        assert send("early", mark[30:].ljust(20)) == "ConnectionResetError"
        lab.wait_ready(without=[node])
        assert send("late", mark[30:].ljust(20)) == "ConnectionResetError"
        assert send("clean", "x" * 20) == "HTTP/1.1 201 Created"
        assert site.status()["channels"] >= 2
        intact(traffic)

        with (site.chain.parent / "inspected/watermarks.txt").open("a") as marks:
            marks.write("a-newly-added-mark\n")
        assert command(lab, "apply", site.chain, "--json")["result"] == "updated"
        assert command(lab, "apply", site.chain, "--json")["result"] == "unchanged"
        assert send("updated", mark[30:].ljust(20)) == "ConnectionResetError"
        assert send("clean", "GET /?a-newly-added-mark HTTP/1.1\r\nHost: a\r\n\r\n") == "ConnectionResetError"
        assert site.curl("/").stdout == "hello"
        intact(traffic)
    assert holding(at_server(), WATERMARK[:30], WATERMARK[30:], b"newly-added") == [WATERMARK[:30]]
