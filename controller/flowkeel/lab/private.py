"""The lab's part in a private chain. It does what the two operators would, with the same commands."""

import json
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

from flowkeel.chain.bundle import Bundle
from flowkeel.chain.fields import SIDES
from flowkeel.chain.loader import ChainFile, load_chain, read_document
from flowkeel.chain.model import Chain
from flowkeel.chain.private import PrivateChain
from flowkeel.errors import FlowkeelError
from flowkeel.lab import machine, topology
from flowkeel.lab.state import LabState
from flowkeel.outsourcing import provider, wireguard
from flowkeel.outsourcing.network import Names
from flowkeel.outsourcing.site import Site
from flowkeel.outsourcing.tunnel_end import NFTABLES_FILE
from flowkeel.outsourcing.update import Updater
from flowkeel.programs import python_module

ENDS = ("tunnel", "gateway")


def plan(chain: Chain, *, spares: int, fabric_mtu: int, far_mtu: int | None) -> topology.Topology:
    assert isinstance(chain, PrivateChain)
    theirs, provided = chain.private.provider, None
    if theirs.type == "flowkeel":
        stand_ins = [{"name": function.name, "type": "monitor"} for function in chain.functions]
        outline = Chain.model_validate(provider.outline(chain) | {"functions": stand_ins})
        provided = topology.plan(outline, spares=spares, fabric_mtu=fabric_mtu)
    return topology.plan_private(
        chain, provided, (theirs.inside, theirs.outside), chain.private.tunnel.mtu, far_mtu
    )


def chain_file(lab: LabState) -> Path:
    """The gateway's, which has the lab's tunnel."""
    return lab.gateway_directory / "chain.yaml"


def daemon_arguments(lab: LabState, host: str) -> list[str]:
    folder = _provider_folder(lab) if host == "tunnel" else lab.gateway_directory
    if host == "tunnel":
        own = [folder / provider.TUNNEL_FILE, "--key", folder / "tunnel.key"]
    else:
        own = [chain_file(lab), "--state-dir", folder]
    return ["private", host, *map(str, own), "--run-dir", str(folder / "run")]


def deploy(
    lab: LabState, bundle: Bundle, planned: topology.Topology, apply: Callable[[Bundle], None]
) -> None:
    """Returns once both tunnels are up."""
    theirs = _provider_folder(lab)
    for folder in (theirs, lab.gateway_directory):
        folder.mkdir(mode=0o700)
    (theirs / "tunnel.key").write_text(wireguard.generate_key())
    uplink = next(host for host in planned.hosts if host.name == "tunnel").links[0]
    key = wireguard.public_key(theirs / "tunnel.key")
    chain = _write_chain(lab, bundle.chain, str(uplink.addresses[0].ip), key)
    source = ChainFile(chain_file(lab), read_document(chain_file(lab)), bundle)
    Updater.of(source, chain, Site(chain, lab.gateway_directory)).begin().write(theirs)
    if lab.provider == "flowkeel":
        apply(load_chain(theirs / provider.CHAIN_FILE).bundle)
    for host in ENDS:
        machine.start_daemon(lab, host, python_module("flowkeel", *daemon_arguments(lab, host)))
        _wait(lab, host, partial(_is_ready, lab, host))
    names = Names(chain.name)
    # The provider's end can send only once the gateway has used the new session, which it does at once.
    tunnels = wireguard.Tunnels(names, theirs / "run", lab.command("tunnel", []))
    _wait(lab, "gateway", lambda: all(map(tunnels.last_handshake, SIDES)))


def load_nftables(lab: LabState, delivery: provider.Delivery) -> None:
    delivery.write(_provider_folder(lab))
    machine.run(lab, "tunnel", ["nft", "-f", str(_provider_folder(lab) / NFTABLES_FILE)])


def _provider_folder(lab: LabState) -> Path:
    return lab.directory / "hosts" / "tunnel"


def _write_chain(lab: LabState, chain: Chain, address: str, key: str) -> PrivateChain:
    assert isinstance(chain, PrivateChain)
    tunnel = chain.private.tunnel
    tunnel = tunnel.model_copy(update={"endpoint": f"{address}:{tunnel.port}", "public_key": key})
    chain = chain.with_private(tunnel=tunnel)
    chain_file(lab).write_text(json.dumps(chain.model_dump(mode="json", exclude_defaults=True), indent=1))
    return chain


def _is_ready(lab: LabState, host: str) -> bool:
    return " INFO ready\n" in lab.log_file(host).read_text(errors="replace")


def _wait(lab: LabState, host: str, condition: Callable[[], bool]) -> None:
    deadline = time.monotonic() + 60
    while not condition():
        if not machine.processes(lab, [host]) or time.monotonic() > deadline:
            log = lab.log_file(host).read_text(errors="replace")[-2000:].strip()
            raise FlowkeelError(f"the lab's {host} did not come up: {log}")
        time.sleep(0.05)
