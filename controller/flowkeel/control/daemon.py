"""`flowkeel controller`: failover on an event loop, and the API on threads beside it."""

import asyncio
import gc
import logging
import signal
import socket
import sys
from collections.abc import Callable
from contextlib import closing
from dataclasses import replace
from pathlib import Path

from flowkeel.control.api import create_app
from flowkeel.control.fleet import Fleet
from flowkeel.control.identity import Identity, TlsOptions
from flowkeel.control.store import Store
from flowkeel.control.stores import open_store
from flowkeel.control.web.access import Tokens
from flowkeel.control.web.server import serve
from flowkeel.endpoints import Endpoint, ensure_token
from flowkeel.wire import MAX_MESSAGE_BYTES

log = logging.getLogger(__name__)


def run_controller(
    data_dir: Path,
    api: Endpoint,
    agents: Endpoint,
    tls: TlsOptions,
    store_url: str | None = None,
    name: str | None = None,
) -> None:
    api = replace(api, tls=api.tls or not api.local or (api.path is None and tls.certificate is not None))
    data_dir.mkdir(mode=0o700, parents=True, exist_ok=True)
    # An API thread must hand the interpreter to a failover sooner than the default 5 ms.
    sys.setswitchinterval(0.0005)
    with closing(open_store(data_dir, store_url, name)) as store:
        fleet = Fleet(store, ensure_token(data_dir / "agent.token"))
        tokens, identity = Tokens.ensure(data_dir), Identity(data_dir, [api.host, agents.host], tls)
        tokens = replace(tokens, scoped=fleet.registry.grants)
        agent_socket, api_socket = agents.listen(), api.listen()

        def start_api() -> None:
            serve(
                create_app(store, fleet, tokens, identity), api_socket, tokens, identity if api.tls else None
            )

        log.info("API on %s, agents on %s, %d chain(s) in %s", api.url, agents, len(fleet.runners), data_dir)
        asyncio.run(_serve(store, fleet, identity, start_api, agent_socket))


async def _serve(
    store: Store, fleet: Fleet, identity: Identity, start_api: Callable[[], None], agents: socket.socket
) -> None:
    loop = asyncio.get_running_loop()
    start_api()
    listener = await asyncio.start_server(
        lambda reader, writer: fleet.serve_agent(reader, writer, identity.agents),
        sock=agents,
        limit=MAX_MESSAGE_BYTES,
    )
    renewal = asyncio.create_task(identity.keep_fresh())
    loop.add_signal_handler(signal.SIGHUP, identity.renew_soon)
    gc.freeze()  # A collection that walked the imported modules would outlast a failover.

    maintenance = asyncio.create_task(fleet.maintain())
    for number in (signal.SIGINT, signal.SIGTERM):
        loop.add_signal_handler(number, maintenance.cancel)
    try:
        await maintenance
    except asyncio.CancelledError:
        log.info("stopping; chains keep forwarding, without failover")
    renewal.cancel()
    listener.close()
    for link in fleet.links.values():
        link.close()
    await asyncio.sleep(0.05)
