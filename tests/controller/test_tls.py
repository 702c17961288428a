"""TLS for the API and for agents, on loopback. tests/failover/test_api.py crosses a network."""

import asyncio
import json
import signal
import ssl
from contextlib import ExitStack
from pathlib import Path

import pytest
import trustme

from flowkeel import tls
from flowkeel.client import Client
from flowkeel.control.identity import Identity, TlsOptions
from flowkeel.endpoints import Endpoint
from flowkeel.errors import InputError, UnavailableError
from flowkeel.relay import relay
from flowkeel.wire import Connection, Encryption

from .daemons import run_controller, wait_for_line

TOKEN = "t" * 32


@pytest.fixture
def authority(tmp_path):
    """The operator's own. Returns a function that writes a certificate with its key."""
    issuer = trustme.CA()
    issuer.cert_pem.write_to_path(tmp_path / "operator.crt")

    def issue(name, *others):
        issuer.issue_cert(name, *others).private_key_and_cert_chain_pem.write_to_path(
            tmp_path / f"{name}.pem"
        )
        return tmp_path / f"{name}.pem"

    return issue


def test_the_api_has_a_certificate_from_the_authority_that_it_made(old_store, tmp_path, flowkeel, authority):
    with (
        run_controller(tmp_path, "--tls-name", "ctl.test", scheme="https://") as controller,
        ExitStack() as stack,
    ):
        endpoint, ca_file = Endpoint("127.0.0.1", controller.port, tls=True), tmp_path / "ca.crt"
        for _ in range(20):  # These never begin their handshakes, and hold up nobody.
            stack.enter_context(endpoint.connect(60))
        result = flowkeel("status", "--json", **controller.environment | {"FLOWKEEL_API": endpoint.url})
        assert len(json.loads(result.stdout)["chains"]) == 2

        client = Client(endpoint, controller.token(), ca_file=ca_file)
        assert next(client.events(after=0)) == client.history()[0]
        with pytest.raises(InputError, match="at most 1 MiB"):
            client.switchover("edge", "f" * (4 << 20))

        strict = tls.client_context(ca_file)
        strict.verify_flags |= ssl.VERIFY_X509_STRICT
        tls.wrap(strict, endpoint.connect(60), Endpoint("ctl.test")).close()
        with pytest.raises(ConnectionError, match=r"--tls-name other\.test"):
            tls.wrap(strict, endpoint.connect(60), Endpoint("other.test"))
        with pytest.raises(UnavailableError, match="FLOWKEEL_CA_FILE"):
            Client(endpoint, controller.token(), ca_file=tmp_path / "operator.crt").status()
        with pytest.raises(UnavailableError, match="if it uses TLS, say https://"):
            controller.client.status()


def test_an_operators_certificates_name_the_nodes_and_are_renewed_live(tmp_path, authority, driver):
    ca_file, own = tmp_path / "operator.crt", authority("localhost", "127.0.0.1")
    with (
        run_controller(tmp_path, "--tls-cert", own, "--agent-ca", ca_file) as controller,
        ExitStack() as stack,
    ):
        endpoint, n1 = Endpoint("127.0.0.1", controller.port, tls=True), authority("n1.example.org")
        cases = {
            "n1": (["--tls-cert", n1, "--ca-file", ca_file], "connected to"),
            "n2": (["--tls-cert", n1], "not for the node 'n2'"),
            "n3": ([], "WARNING controller"),
        }
        for name, (options, _) in cases.items():
            stack.enter_context(controller.agent(tmp_path / name, name, *options))
        for name, (_, line) in cases.items():
            wait_for_line(tmp_path / name / "log", line)
        client = Client(endpoint, controller.token(), ca_file=ca_file)
        assert [node.name for node in client.nodes()] == ["n1"]

        own.write_text("half a file")
        controller.process.send_signal(signal.SIGHUP)
        wait_for_line(tmp_path / "log", "keeping the present certificate")
        assert client.node("n1").connected
        authority("localhost", "127.0.0.1", "new.test")
        controller.process.send_signal(signal.SIGHUP)
        wait_for_line(tmp_path / "log", "loaded a certificate")
        tls.wrap(tls.client_context(ca_file), endpoint.connect(60), Endpoint("new.test")).close()
    assert not (tmp_path / "ca.key").exists()


def test_the_authority_outlives_a_restart_and_half_of_one_is_refused(tmp_path):
    Identity(tmp_path, [], TlsOptions())
    first = (tmp_path / "ca.crt").read_text()
    Identity(tmp_path, ["0.0.0.0"], TlsOptions())
    assert (tmp_path / "ca.crt").read_text() == first
    (tmp_path / "ca.key").unlink()
    with pytest.raises(InputError, match="restore both"):
        Identity(tmp_path, [], TlsOptions())


def meet(directory, controller, agent, *, between=None):
    """Both halves of the handshake. Returns what each ended with."""

    async def run():
        outcome = asyncio.get_running_loop().create_future()

        async def serve(reader, writer):
            greeting = Connection(reader, writer).greet_agent(TOKEN, controller)
            outcome.set_result((await asyncio.gather(greeting, return_exceptions=True))[0])
            writer.close()

        async def proxy(*near):
            """Ends each side's TLS itself, as a gateway that inspects traffic would."""
            far = await asyncio.open_unix_connection(directory / "controller")
            far[1].write(await near[0].readline())
            near[1].write(await far[0].readline())
            await near[1].start_tls(between.context)
            await far[1].start_tls(agent.context, server_hostname="localhost")
            await relay(near, far)

        async with (
            await asyncio.start_unix_server(serve, directory / "controller"),
            await asyncio.start_unix_server(proxy, directory / "proxy"),
        ):
            streams = await asyncio.open_unix_connection(directory / ("proxy" if between else "controller"))
            connection = Connection(*streams)
            (own,) = await asyncio.gather(
                connection.greet_controller("n1", TOKEN, agent), return_exceptions=True
            )
            connection.close()
            return str(await outcome), str(own)

    return asyncio.run(run())


def test_the_proofs_fail_if_the_tls_session_is_not_with_the_controller(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    ours, other = (Identity(tmp_path, [], TlsOptions()).agents for _ in range(2))
    agent = Encryption(tls.agent_context(None, None, None))
    assert meet(Path(), ours, agent) == ("n1", "None")
    assert all("the agent tokens differ" in end for end in meet(Path(), ours, agent, between=other))


def test_a_peer_without_tls_is_taken_on_this_machine_unless_certificates_are_required(
    tmp_path, monkeypatch, authority
):
    monkeypatch.chdir(tmp_path)
    ca_file = tmp_path / "operator.crt"
    assert meet(Path(), Identity(tmp_path, [], TlsOptions()).agents, None) == ("n1", "None")
    assert meet(Path(), None, Encryption(tls.agent_context(None, None, None))) == ("n1", "None")
    assert "needs TLS" in meet(Path(), Identity(tmp_path, [], TlsOptions(agent_ca=ca_file)).agents, None)[1]
    assert "offers no TLS" in meet(Path(), None, Encryption(tls.agent_context(ca_file, None, None)))[1]
