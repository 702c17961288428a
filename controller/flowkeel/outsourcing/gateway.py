"""The enterprise's gateway: one router between its two sides and the tunnels."""

import json
import logging
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any

from flowkeel.chain.composer import NodeFacts, example_node, virtual_gateway, wire_sides
from flowkeel.chain.devices import Devices
from flowkeel.chain.fields import SIDES
from flowkeel.chain.functions.base import keywords
from flowkeel.chain.model import Io
from flowkeel.chain.private import PrivateChain, capacity_of
from flowkeel.errors import ConflictError, FlowkeelError, InputError, UnavailableError
from flowkeel.hosts import GRAPH_FILE, find_host, replace_file
from flowkeel.ids.documents import GATEWAY_FILE
from flowkeel.install.session import Session
from flowkeel.outsourcing import network
from flowkeel.outsourcing.daemon import Children, serve
from flowkeel.outsourcing.site import Basis, Policy, Site
from flowkeel.outsourcing.wireguard import Tunnels

log = logging.getLogger(__name__)

_KEY_LINK = "key.link"
"""The graph's name for the key, so that no path of the user's enters it."""
_PATIENCE = 120.0

EVE_FILE = "eve.json"


def compose(chain: PrivateChain, node: NodeFacts, arguments: list[str], profile: str = GATEWAY_FILE) -> str:
    names, mtu = network.Names(chain.name), chain.private.tunnel.mtu
    devices = Devices(chain.model_copy(update={"io": Io()}), "bundled")
    lines = [
        f"// The gateway of the private chain {chain.name}. Composed by flowkeel from the chain file.",
        virtual_gateway(chain, "inside", node),
        virtual_gateway(chain, "outside", node, ["INSIDE inside"]),
        "encrypt :: PrefixMatchEncrypt({});".format(",\n  ".join(arguments)),
        "decrypt :: PrefixMatchDecrypt(encrypt);",
    ]
    inner, entries = "[0]encrypt;  decrypt[1]", ["[1]decrypt", "[0]decrypt"]
    if chain.dpi:
        own, detector = names.channel
        settings = keywords(
            KEY=_KEY_LINK, PROFILE=profile, ADDRESS=own, DETECTOR=detector, MTU=mtu, EVE=EVE_FILE
        )
        lines += [
            f"dpi :: KeywordMatch({', '.join(settings)},\n  CAPACITY {capacity_of(chain.firewall)});",
            f"dpi[0] -> {inner} -> [1]dpi;",
            f"channel :: Classifier(24/{own.packed.hex()}, -) -> [2]dpi;  channel[1] -> {entries[0]};",
        ]
        inner, entries[0] = "[0]dpi;  dpi[1]", "channel;  dpi[2] -> inside_tunnel"
    lines.append(wire_sides(chain, devices, [inner, "[1]encrypt;  decrypt[0]"]))
    for port, side in enumerate(SIDES):
        tun = f"KernelTun(0.0.0.0/0, DEVNAME {names.device('tun', side)}, MTU {mtu})"
        lines.append(f"encrypt[{port}] -> {side}_tunnel :: {tun} -> {entries[port]};")
        lines.append(f"encrypt[{port + 2}] -> [1]{side};  // Errors for packets that are too big.")
    return "".join(f"{line}\n" for line in lines)


def fixed_settings(chain: PrivateChain) -> dict[str, Any]:
    """Those that a gateway reads from the file only when it starts."""
    own = {"tunnel.mtu": chain.private.tunnel.mtu, "capacity": capacity_of(chain.firewall)}
    return chain.model_dump(mode="json", include=set(SIDES)) | own


def _arguments(site: Site, policy: Policy, fixed: dict[str, Any]) -> list[str]:
    labels = site.labels(policy).name
    return [
        *keywords(KEY=_KEY_LINK, LABELS=labels, MODE=policy.basis.mode),
        *keywords(GATEWAY=1, MTU=fixed["tunnel.mtu"], CAPACITY=fixed["capacity"]),
        *(f"REVEAL {field}" for field in policy.basis.reveal),
        *(f"POOL {address}" for address in policy.basis.pool),
        *(f"SERVICE {rewrite}" for rewrite in policy.permitted),
    ]


def run_gateway(chain: PrivateChain, site: Site, run_dir: Path | None) -> None:
    """With the policy that the provider has, whatever the file's rules say by now."""
    tunnel, names = chain.private.tunnel, network.Names(chain.name)
    if not (tunnel.endpoint and tunnel.public_key):
        raise InputError("under 'private', give the provider's 'tunnel': its 'endpoint' and 'public_key'")
    host, peer = tunnel.endpoint.rpartition(":")[0], tunnel.public_key
    if changed := site.require_policy().basis.differences(Basis.of(chain)):
        raise ConflictError(
            f"the file has another {changed} than the provider: apply it with --discard-state"
        )
    network.require_forwarding()

    def set_up(children: Children) -> None:
        routes = network.Routes(names, children.undo)
        routes.guard([side.interface for side in chain.sides.values()])
        ethers = {side.interface: network.bring_up(side.interface, side.mtu) for side in chain.sides.values()}
        Tunnels(names, run_dir).open(children, site.tunnel_key, peer, tunnel.mtu, tunnel.port, host)
        for side in SIDES:
            tun, wg = (names.device(kind, side) for kind in ("tun", "wg"))
            network.try_ip(f"link del dev {tun}")
            network.ip(f"tuntap add dev {tun} mode tun")
            children.undo.callback(network.try_ip, f"link del dev {tun}")
            network.ip(f"link set dev {tun} mtu {tunnel.mtu} multicast off addrgenmode none up")
            routes.lead(tun, f"dev {wg}")
            routes.lead(wg, f"dev {tun}")
        _start_router(chain, site, replace(example_node(chain), ethers=ethers), children)

    with site.claim():
        (site.directory / _KEY_LINK).unlink(missing_ok=True)
        (site.directory / _KEY_LINK).symlink_to(site.key)
        running = {"settings": fixed_settings(chain), "run_dir": run_dir and str(run_dir.absolute())}
        replace_file(site.running_file, json.dumps(running).encode())
        serve(set_up)


def _start_router(chain: PrivateChain, site: Site, node: NodeFacts, children: Children) -> None:
    with site.switching():
        policy = site.require_policy()
        profile = site.inspection_file(policy, GATEWAY_FILE).name
        graph = compose(chain, node, _arguments(site, policy, fixed_settings(chain)), profile)
        replace_file(site.directory / GRAPH_FILE, graph.encode())
        site.control_socket.unlink(missing_ok=True)
        command = [str(find_host().program), "-u", site.control_socket.name, "-f", GRAPH_FILE]
        children.start("the router", command, Gateway(site).is_running, directory=site.directory)


class Gateway:
    """A running gateway, as other commands see it."""

    def __init__(self, site: Site) -> None:
        self._site = site

    def is_running(self) -> bool:
        try:
            with self._session():
                return True
        except UnavailableError:
            return False

    @property
    def settings(self) -> dict[str, Any]:
        return dict(json.loads(self._site.running_file.read_text())["settings"])

    def load(self, policy: Policy) -> None:
        """It also reads the key again. Returns once the router has switched."""
        with self._session() as session:
            writes = (
                {"dpi": self._site.inspection_file(policy, GATEWAY_FILE).name} if policy.basis.dpi else {}
            )
            writes["encrypt"] = ", ".join(_arguments(self._site, policy, self.settings))
            for element, text in writes.items():
                if not (reply := session.write(f"{element}.reload", text)).ok:
                    raise FlowkeelError(
                        f"the gateway refused the policy: {' '.join(reply.messages) or reply}"
                    )
            deadline = time.monotonic() + _PATIENCE
            while (status := session.read("encrypt.reload_status").decode().strip()) != "done":
                if status != "pending" or time.monotonic() > deadline:
                    raise FlowkeelError(f"the gateway did not load the policy ({status})")
                time.sleep(0.005)

    def status(self, chain: str, entry: Sequence[str] = ()) -> dict[str, Any]:
        with self._session() as session:

            def counts(element: str) -> dict[str, int]:
                lines = session.read(f"{element}.drops").decode().splitlines()
                return {reason: int(count) for reason, count in map(str.split, lines)}

            handlers = {"encrypted": "encrypt.count", "decrypted": "decrypt.count", "flows": "encrypt.flows"}
            handlers |= {"version": "encrypt.version", "key_id": "encrypt.key_id"}
            status: dict[str, Any] = {name: int(session.read(handler)) for name, handler in handlers.items()}
            status["drops"] = {element: counts(element) for element in ("encrypt", "decrypt", *SIDES)}
            if self._site.require_policy().basis.dpi:
                status["dpi"], status["drops"]["dpi"] = json.loads(session.read("dpi.status")), counts("dpi")
        run_dir = json.loads(self._site.running_file.read_text())["run_dir"]
        tunnels = Tunnels(network.Names(chain), run_dir and Path(run_dir), entry)
        return status | {"handshakes": {side: tunnels.last_handshake(side) for side in SIDES}}

    @contextmanager
    def _session(self) -> Iterator[Session]:
        try:
            with Session(self._site.control_socket, _PATIENCE) as session:
                session.greet()
                yield session
        except (FileNotFoundError, ConnectionError):
            raise UnavailableError(f"no gateway is running for {self._site.directory}") from None
        except TimeoutError:
            raise FlowkeelError(f"the gateway did not answer in {_PATIENCE:g} s") from None
