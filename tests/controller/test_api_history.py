"""Revisions, conditions, streams, metrics and logs, on a controller that has chains but no agents."""

import json
import shutil
import subprocess
import time
from contextlib import ExitStack
from xml.etree import ElementTree

import pytest
from prometheus_client.parser import text_string_to_metric_families

from flowkeel.chain.loader import load_chain
from flowkeel.client import Client
from flowkeel.control.web import limits
from flowkeel.endpoints import Endpoint
from flowkeel.errors import ConflictError, StaleError, UnavailableError

from .daemons import free_port, run_controller, wait_for_line

EDGE = "/api/v1/chains/edge"


@pytest.fixture(scope="module")
def controller(tmp_path_factory, make_old_store):
    directory = tmp_path_factory.mktemp("controller")
    make_old_store(directory)
    (directory / "api.token").write_text("a token from before the upgrade\r\n")
    with run_controller(directory, "--log-format", "json") as running:
        yield running


def toggle(client):
    """Makes two entries in the history."""
    client.pause("edge")
    client.resume("edge")


def test_an_existing_token_stays_the_admins(controller):
    reply = controller.request("GET", "/api/v1/access", token="a token from before the upgrade")
    assert reply == (200, {"access": "admin"})


def test_chains_and_nodes_are_listed_as_in_the_status(controller):
    client = controller.client
    assert [chain.name for chain in client.chains()] == ["back", "edge"]
    assert client.nodes() == client.status().nodes
    assert client.node("n1") == client.nodes()[0]


@pytest.mark.parametrize(
    ("headers", "status"),
    [
        ({}, 200),
        ({"If-Match": '"2"'}, 200),
        ({"If-Match": '"7", "2"'}, 200),
        ({"If-Match": "*"}, 200),
        ({"If-Match": '"1"'}, 200),  # The change is already made, as after a lost reply.
        ({"If-None-Match": "*"}, 412),
        ({"If-Match": '"2'}, 422),
        ({"If-Match": ""}, 422),
    ],
)
def test_putting_back_what_runs_changes_nothing(controller, headers, status):
    bundle = controller.request("GET", f"{EDGE}/revisions/2/bundle")[1]
    got, reply = controller.request("PUT", EDGE, bundle, headers=headers)
    assert (got, reply.get("result")) == (status, "unchanged" if status == 200 else None)


def test_a_change_on_top_of_another_revision_is_refused(controller, edge):
    client = controller.client
    with controller.open("GET", EDGE) as response:
        assert response.headers["ETag"] == f'"{client.chain("edge").etag}"'
    other = load_chain(edge(("functions:", "shards: 2\nfunctions:"))).bundle
    for attempt, subject in ((client.delete, "edge"), (client.apply, other), (client.dry_run, other)):
        for stale in (1, "2-00000000", 0):
            with pytest.raises(StaleError, match="edge is at revision 2"):
                attempt(subject, if_match=stale)
    with pytest.raises(StaleError, match="edge is at revision 2"):
        client.rollback("edge", if_match=0)
    with pytest.raises(ConflictError, match="back already answers"):  # It got past the condition.
        client.dry_run(other, discard_state=True, if_match=client.chain("edge").etag)
    assert [(each.number, each.current) for each in client.revisions("edge")] == [(1, False), (2, True)]


def test_diff_tells_a_live_change_from_a_replacement(controller, flowkeel, tmp_path):
    bundle = controller.request("GET", f"{EDGE}/revisions/2/bundle")[1]
    (tmp_path / "edge.json").write_text(json.dumps(bundle["spec"]))
    (tmp_path / "edge.rules").write_text("drop icmp # \x1b[2J\naccept outbound\n")
    result = flowkeel("diff", "edge.json", "--exit-code", **controller.environment)
    assert result.returncode == 1
    assert "\n+drop icmp # \\x1b[2J\n" in result.stdout
    assert result.stdout.endswith("edge would be updated, and keep its state\n")

    (tmp_path / "edge.json").write_text(json.dumps(bundle["spec"] | {"shards": 2}))
    plan = json.loads(flowkeel("diff", "edge.json", "--json", **controller.environment).stdout)
    assert (plan["action"], plan["base"], plan["obstacles"]) == ("replace", 2, ["shards"])
    assert "\n+shards: 2\n" in plan["diff"]
    assert "--discard-state" in flowkeel("apply", "edge.json", "--dry-run", **controller.environment).stderr
    assert controller.client.diff_revision("edge", 2).action == "none"


def test_an_operation_reports_its_progress_and_then_its_failure(controller):
    prefer = {"Prefer": "wait=5, respond-async"}
    assert controller.request("POST", "/api/v1/chains/absent/verify", headers=prefer)[0] == 404
    with controller.open("POST", f"{EDGE}/switchover", {"function": "fw"}, headers=prefer) as response:
        assert (response.status, json.load(response)["state"]) == (202, "running")
        operation = controller.request("GET", f"{response.headers['Location']}?wait=60")[1]
    assert (operation["kind"], operation["chain"], operation["state"]) == ("switchover", "edge", "failed")
    assert operation["error"]["code"] == "conflict"
    assert operation["steps"][0]["message"] == f"waiting: {operation['error']['message']}"
    assert controller.client.operations()[-1].id == operation["id"]


def test_a_stream_resumes_after_an_id_and_keeps_to_its_chain(controller):
    toggle(controller.client)
    *_, before, paused, resumed = controller.client.history()
    path, headers = "/api/v1/events?seconds=0&after=0", {"Last-Event-ID": str(before.id)}
    text = controller.request("GET", path, headers=headers)[1]
    assert text.split("\n\n")[1:3] == [f"id: {e.id}\ndata: {e.model_dump_json()}" for e in (paused, resumed)]
    assert "data:" not in controller.request("GET", f"{path}&chain=back", headers=headers)[1]


def test_streams_leave_threads_for_other_requests_and_give_their_slots_back(controller):
    with ExitStack() as stack:
        streams = [
            stack.enter_context(controller.open("GET", "/api/v1/events")) for _ in range(limits.MAX_STREAMS)
        ]
        status, reply = controller.request("GET", "/api/v1/events")
        assert (status, reply["error"]["code"]) == (429, "busy")
        toggle(controller.client)
        for stream in streams:
            assert b'"paused"' in next(line for line in stream if line.startswith(b"data:"))
    deadline = time.monotonic() + 30
    while controller.request("GET", "/api/v1/events?seconds=0")[0] == 429:
        assert time.monotonic() < deadline
        time.sleep(0.1)


def test_a_follower_misses_nothing_across_a_restart(old_store, tmp_path):
    with run_controller(tmp_path) as first:
        events = first.client.events(after=first.client.history()[-1].id)
        first.client.pause("edge")
        assert next(events).kind == "paused"
    with run_controller(tmp_path, port=first.port) as second:
        second.client.resume("edge")
        assert next(events).kind == "resumed"


def test_a_client_passes_over_a_controller_that_is_down(controller):
    down = [Endpoint("127.0.0.1", free_port()) for _ in range(2)]
    assert not Client([*down, Endpoint.of_url(controller.url)], controller.token()).resume("edge").paused
    with pytest.raises(UnavailableError, match="no controller leads") as refusal:
        Client(down, controller.token()).status()
    assert len(refusal.value.problems) == 2


def test_metrics_follow_the_status_and_take_no_label_from_a_request(controller):
    def scrape():
        text = controller.request("GET", "/metrics", token=controller.token("read"))[1]
        assert "stranger" not in text
        families = text_string_to_metric_families(text)
        return {(s.name, *sorted(s.labels.values())): s.value for family in families for s in family.samples}

    before, paused = scrape(), ("flowkeel_events_total", "edge", "paused")
    controller.request("GET", "/api/v1/chains/stranger%22%0A")
    toggle(controller.client)
    found = scrape()
    assert found[paused] == before.get(paused, 0) + 1
    assert found["flowkeel_events_total", "edge", "evicted"] == 0
    assert found["flowkeel_http_requests_total", "404", "get_chain"] >= 1
    assert found["flowkeel_controller_leading",] == found["flowkeel_chain_paused", "back"] == 1
    assert found["flowkeel_chain_protected", "edge"] == found["flowkeel_node_connected", "n1"] == 0
    assert found["flowkeel_chain_revision", "edge"] == 2
    assert found["flowkeel_chain_unread_nodes", "edge"] > 0


def test_the_log_is_json_and_says_who_asked_for_what(controller):
    controller.request("POST", "/api/v1/chains/a%0Ab/pause", token=controller.token("read"))
    wait_for_line(controller.directory / "log", "a\\nb")
    text = (controller.directory / "log").read_text()
    (record,) = (each for each in map(json.loads, text.splitlines()) if "a\nb" in each["message"])
    assert record.items() >= {"level": "info", "status": 403, "access": "read", "peer": "127.0.0.1"}.items()
    assert controller.token("read") not in text


def test_the_shell_completes_the_names_that_the_controller_has(controller, complete):
    assert complete("flowkeel graph ", **controller.environment) == ["back", "edge"]
    assert complete("flowkeel switchover edge n", **controller.environment) == ["nat"]
    assert complete("flowkeel switchover edge fw --to ", **controller.environment) == ["n1", "n2", "n3"]


def test_a_running_chain_is_drawn_with_its_nodes(controller, flowkeel, tmp_path):
    assert flowkeel("graph", "edge", "-o", "edge.svg", **controller.environment).stdout == "wrote edge.svg\n"
    texts = [each.text for each in ElementTree.parse(tmp_path / "edge.svg").iterfind("{*}text")]
    fw = controller.client.chain("edge").function("fw")
    assert texts[texts.index("fw") :][:5] == ["fw", "firewall", f"on {fw.active}", fw.learners[0], "copying"]


def test_a_files_name_stays_text_in_both_kinds_of_graph(flowkeel, edge, root, tmp_path):
    name = 'a"]; b <i>&lt; \\N.click'
    shutil.copy(root / "conf/functions/tally.click", tmp_path / name)
    chain = edge(("type: monitor", f"click: '{name}'"))
    drawn = subprocess.check_output(["dot", "-Tsvg"], input=flowkeel("graph", chain).stdout, text=True)
    for svg in (drawn, flowkeel("graph", chain, "--format", "svg").stdout):
        assert name in [each.text for each in ElementTree.fromstring(svg).iterfind(".//{*}text")]
