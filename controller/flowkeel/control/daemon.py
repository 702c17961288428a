"""`flowkeel controller`: failover on an event loop, and the API on threads beside it."""

import asyncio
import gc
import ipaddress
import logging
import signal
import socket
import sys
import threading
from collections.abc import Coroutine
from contextlib import closing
from pathlib import Path
from typing import Any, TypeVar

from waitress.server import create_server

from flowkeel.control.api import MAX_REQUEST_BYTES, create_app
from flowkeel.control.fleet import Fleet
from flowkeel.control.flows import Flows
from flowkeel.control.operations import Operations
from flowkeel.control.service import Service
from flowkeel.control.store import Store
from flowkeel.endpoints import Endpoint, ensure_token
from flowkeel.errors import InputError
from flowkeel.wire import MAX_MESSAGE_BYTES

log = logging.getLogger(__name__)

T = TypeVar("T")


def run_controller(data_dir: Path, api: Endpoint, agents: Endpoint) -> None:
    if not _is_local(api):
        raise InputError(f"the API has no TLS, so it listens only on loopback or unix:PATH, not on {api}")
    data_dir.mkdir(mode=0o700, parents=True, exist_ok=True)
    # An API thread must hand the interpreter to a failover sooner than the default 5 ms.
    sys.setswitchinterval(0.0005)
    with closing(Store(data_dir / "store.db")) as store:
        fleet = Fleet(store, ensure_token(data_dir / "agent.token"))
        token = ensure_token(data_dir / "api.token")
        agent_socket, api_socket = agents.listen(), api.listen()
        log.info("API on %s, agents on %s, %d chain(s) in %s", api, agents, len(fleet.runners), data_dir)
        asyncio.run(_serve(store, fleet, token, api_socket, agent_socket))


def _is_local(endpoint: Endpoint) -> bool:
    if endpoint.path is not None or endpoint.host == "localhost":
        return True
    try:
        return ipaddress.ip_address(endpoint.host).is_loopback
    except ValueError:
        return False


async def _serve(store: Store, fleet: Fleet, token: str, api: socket.socket, agents: socket.socket) -> None:
    loop = asyncio.get_running_loop()

    def call(work: Coroutine[Any, Any, T]) -> T:
        return asyncio.run_coroutine_threadsafe(store.guard(work), loop).result()

    server = create_server(
        create_app(Service(store, fleet), Operations(store, fleet), Flows(store, fleet), call, token),
        sockets=[api],
        threads=8,
        ident="flowkeel",
        max_request_body_size=2 * MAX_REQUEST_BYTES,  # The application's lower limit answers in JSON.
    )
    threading.Thread(target=server.run, name="api", daemon=True).start()
    listener = await asyncio.start_server(fleet.serve_agent, sock=agents, limit=MAX_MESSAGE_BYTES)
    gc.freeze()  # A collection that walked the imported modules would outlast a failover.

    maintenance = asyncio.create_task(fleet.maintain())
    for number in (signal.SIGINT, signal.SIGTERM):
        loop.add_signal_handler(number, maintenance.cancel)
    try:
        await maintenance
    except asyncio.CancelledError:
        log.info("stopping; chains keep forwarding, without failover")
    listener.close()
    for link in fleet.links.values():
        link.close()
    await asyncio.sleep(0.05)
