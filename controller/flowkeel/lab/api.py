"""Starts a lab, and does to it what happens to real servers."""

import signal
import subprocess
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import cached_property
from pathlib import Path
from typing import Any, Self

from flowkeel.chain.bundle import Bundle
from flowkeel.chain.check import check_on_its_hosts
from flowkeel.chain.loader import load_chain
from flowkeel.chain.private import PrivateChain
from flowkeel.client import Client
from flowkeel.endpoints import ensure_token
from flowkeel.errors import ConflictError, FlowkeelError, InputError, NotFoundError, Problem, UnavailableError
from flowkeel.hosts import find_hosts
from flowkeel.lab import cluster, delays, home, machine, private, provider, sites, wiring
from flowkeel.lab.state import LabState, default_directory, start_time
from flowkeel.lab.topology import SPARES, Topology, plan
from flowkeel.outsourcing.check import rehearse
from flowkeel.programs import python_module
from flowkeel.provider.loader import load_offering
from flowkeel.schema import ChainStatus


class Lab:
    """A running lab. As a context manager, it takes the lab down on leaving."""

    def __init__(self, state: LabState, holder: subprocess.Popen[bytes] | None = None) -> None:
        self.state = state
        self._holder = holder

    @classmethod
    def up(
        cls,
        chain: str | Path | Bundle,
        *,
        directory: Path | None = None,
        profile: str | None = None,
        spares: int = SPARES,
        fabric_mtu: int = 1500,
        far_mtu: int | None = None,
        click: Path | Sequence[Path] | None = None,
        agent_options: Sequence[str] = (),
        controllers: int = 1,
        domains: int = 0,
        wan_delay: float = sites.WAN_DELAY_MS,
        capacity: Mapping[str, float] | None = None,
    ) -> Self:
        """Returns once the chain forwards with all its protection. The lab ends with this process."""
        prefixes = [click] if isinstance(click, Path) else list(click or ())
        hosts = find_hosts(prefixes)
        options = [f"--capacity={name}={amount:f}" for name, amount in {"cpu": 2, **(capacity or {})}.items()]
        options += [*(f"--click={prefix.absolute()}" for prefix in prefixes), *agent_options]
        if not isinstance(chain, Bundle) and (offering := load_offering(Path(chain))):
            if prefixes:
                raise InputError("a provider's lab runs the bundled driver")
            planned = provider.Plan(offering, profile)
            topology = cluster.extend(planned.topology, controllers)
            with cls._starting(directory, topology, domains, agent_options=options, **planned.facts) as lab:
                planned.connect(lab.state)
                lab._start_controller_and_agents()
                planned.deploy(lab.state)
            return lab
        bundle = chain if isinstance(chain, Bundle) else _checked(Path(chain), prefixes)
        bundle = bundle.with_protection(profile=profile) if profile else bundle
        spec = bundle.chain
        planner = private.plan if isinstance(spec, PrivateChain) else sites.plan if spec.sites else plan
        delays.check(wan_delay)
        topology = planner(spec, spares=spares, fabric_mtu=fabric_mtu, far_mtu=far_mtu)
        kinds = {node: spec.host_of(node) or next(iter(hosts)) for node in topology.nodes}
        if absent := set(kinds.values()) - set(hosts):
            raise InputError(f"the chain uses the host {min(absent)}: give its --click PREFIX")
        topology = cluster.extend(topology, controllers)
        facts = {
            "chain": spec.site_chains[0].name,
            "sites": {name: list(site.nodes) for name, site in spec.sites.items()},
            "fabric": spec.fabric.interface,
            "provider": spec.private.provider.type if isinstance(spec, PrivateChain) else None,
        }
        with cls._starting(directory, topology, domains, agent_options=options, **facts) as lab:
            if spec.sites:
                delays.start(lab.state, sites.between(lab.state.ports[delays.HOST], wan_delay))
            plain = spec.io.type == "packet"
            wiring.finish_packets_for(lab.state, [n for n in kinds if kinds[n] != "bundled" or not plain])
            if isinstance(spec, PrivateChain):
                private.deploy(lab.state, bundle, topology, lab._deploy)
            else:
                lab._deploy(bundle)
        return lab

    @classmethod
    def attach(cls, directory: Path | None = None) -> Self:
        """The lab that another process started."""
        return cls(LabState.require((directory or default_directory()).absolute()))

    def detach(self) -> None:
        """Lets the lab outlive this process."""
        if self._holder and self._holder.stdin:
            with self._holder.stdin as pipe:
                pipe.write(b"stay\n")

    def down(self, *, keep_logs: bool = False) -> None:
        if start_time(self.state.pid) == self.state.started:
            machine.stop_everything(self.state)
            home.clear(self.state.directory, keep_logs=keep_logs)
        if self._holder and self._holder.stdin:
            self._holder.stdin.close()
            self._holder.wait()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.down()

    # Looking.

    @property
    def server(self) -> str:
        """The address that the client connects to."""
        return self.state.server

    @property
    def server_own(self) -> str | None:
        """What it listens on, if that differs."""
        return self.state.server_own

    @property
    def server6(self) -> str | None:
        """Its IPv6 address, if it has one."""
        return self.state.server6

    @property
    def nodes(self) -> list[str]:
        return self.state.nodes

    @cached_property
    def api(self) -> Client:
        return Client.of_lab(self.state)

    def status(self, chain: str | None = None) -> ChainStatus:
        """Of the chain that the lab was started for, unless another that was applied since is named."""
        return self.api.chain(chain or self.state.chain)

    def active(self, function: str) -> str:
        """The node that runs a function now."""
        return self.status().function(function).active

    def leader(self) -> str:
        """The host of the controller that leads."""
        return cluster.leader(self.state)

    def read(self, function: str, handler: str) -> str:
        return self.api.read(self.state.chain, function, handler)

    def logs(self) -> dict[str, str]:
        """What each host's daemon has logged."""
        files = sorted((self.state.directory / "logs").glob("*.log"))
        return {file.stem: file.read_text(errors="replace") for file in files}

    def wait_for(
        self, condition: Callable[[ChainStatus], object], timeout: float = 60, *, chain: str | None = None
    ) -> ChainStatus:
        """Returns the first status that meets the condition."""
        deadline = time.monotonic() + timeout
        while True:
            try:
                if condition(status := self.status(chain)):
                    return status
                last = "; ".join(status.problems) or status.model_dump_json()
            except UnavailableError as error:
                last = error.message
            if time.monotonic() > deadline:
                raise FlowkeelError(
                    f"gave up waiting for {chain or self.state.chain} after {timeout:g} s: {last}"
                )
            time.sleep(0.02)

    def wait_ready(
        self, *, without: Sequence[str] = (), timeout: float = 60, chain: str | None = None
    ) -> ChainStatus:
        """Waits until the chain forwards with all its protection, and has evicted the nodes `without`."""
        status = self.wait_for(lambda s: s.settled and s.nodes.isdisjoint(without), timeout, chain=chain)
        if not status.ready:
            raise FlowkeelError(f"{status.name} cannot be protected", map(Problem, status.problems))
        return status

    # Running commands.

    def command(self, host: str, argv: Sequence[str]) -> list[str]:
        """The command line that runs `argv` on a host, for subprocess.Popen."""
        return self.state.command(host, argv)

    def run(self, host: str, *argv: str, timeout: float = 60) -> subprocess.CompletedProcess[str]:
        command = self.command(host, argv)
        return subprocess.run(command, capture_output=True, text=True, timeout=timeout, check=False)

    def processes(self, host: str) -> list[int]:
        return machine.processes(self.state, [host])

    # Faults. The controller counts as a node here.

    def crash(self, *nodes: str) -> float:
        """Cuts the power to all of `nodes` at once. Returns the time.monotonic() of the cut."""
        victims = machine.processes(self.state, [self._daemon_host(node) for node in nodes])
        # Taking links down takes a while; stopped first, the node fails at one instant and says nothing.
        machine.send_signal(victims, signal.SIGSTOP)
        moment = time.monotonic()
        wiring.set_links(self.state, nodes, up=False)
        machine.kill_and_wait(victims)
        return moment

    def power_on(self, node: str) -> None:
        """Boots a crashed node. Its router starts with no state; the controller keeps its store."""
        if self.processes(self._daemon_host(node)):
            raise ConflictError(f"{node} is already on")
        wiring.set_links(self.state, [node], up=True)
        self.start_daemon(node)

    def start_daemon(self, node: str) -> None:
        """Starts the agent or the controller, as a service manager would after its death."""
        state = self.state
        if node in (*state.controllers, *state.etcd):
            cluster.start_daemon(state, node)
            return
        if node in state.daemons:
            arguments = provider.daemon_arguments(state, node)
        elif state.provider and node in private.ENDS:
            arguments = private.daemon_arguments(state, node)
        elif self._daemon_host(node) == "controller":
            arguments = ["controller", "--data-dir", str(state.controller_directory)]
            arguments += ["--listen", f"unix:{state.api_socket}", "--agent-listen", state.agent_endpoint]
        else:
            arguments = ["agent", "--name", node, "--controller", state.agent_endpoint]
            arguments += ["--token-file", str(state.controller_directory / "agent.token")]
            arguments += ["--run-dir", str(state.directory / "hosts" / node), *state.agent_options]
            arguments += ["--domain", state.domains[node]] if node in state.domains else []
        machine.start_daemon(state, node, python_module("flowkeel", *arguments))

    def freeze(self, node: str) -> None:
        machine.send_signal(self.processes(self._daemon_host(node)), signal.SIGSTOP)

    def thaw(self, node: str) -> None:
        machine.send_signal(self.processes(self._daemon_host(node)), signal.SIGCONT)

    def partition(self, first: str, second: str, *, logs_only: bool = False, one_way: bool = False) -> None:
        """Cuts the fabric between two nodes, or two sites.

        `logs_only` drops just the frames that carry logs, and `one_way` just those from `first` to `second`.
        In a lab of several controllers, they may instead be controllers, members of etcd, or `etcd` for all.
        """
        if {first, second} & {"etcd", *self.state.controllers, *self.state.etcd} - set(self.nodes):
            cluster.partition(self.state, first, second, logs_only=logs_only, one_way=one_way)
            return
        if first == second:
            raise InputError("a partition needs two different nodes")
        senders, receivers = (self.state.sites.get(name) or [self._node(name)] for name in (first, second))
        paths = [(sender, receiver) for sender in senders for receiver in receivers]
        wiring.cut(
            self.state, paths if one_way else [*paths, *((to, by) for by, to in paths)], logs_only=logs_only
        )

    def delay(self, milliseconds: float, between: tuple[str, str] | None = None) -> None:
        """Sets the time that a frame takes from one site's fabric to another's, or `between` two hosts."""
        delays.check(milliseconds)
        if between and self.state.daemons:
            delays.change(self.state, provider.between(self.state, *between, milliseconds))
        elif self.state.sites and not between:
            delays.change(self.state, sites.between(self.state.ports[delays.HOST], milliseconds))
        else:
            raise InputError(
                "a delay is for a chain with sites, or else between two hosts of a provider's lab"
            )

    def loss(self, percent: float) -> None:
        """Drops this share of the frames between nodes, at random. It replaces any earlier share."""
        if not 0 <= percent <= 100:
            raise InputError(f"a loss is from 0 to 100 percent, not {percent:g}")
        wiring.set_loss(self.state, percent / 100)

    def heal(self) -> None:
        """Undoes every partition, and any loss."""
        wiring.heal(self.state)

    def _node(self, name: str) -> str:
        if name not in self.nodes:
            raise NotFoundError(f"the lab has no node {name!r}; it has {', '.join(self.nodes)}")
        return name

    def _daemon_host(self, name: str) -> str:
        if name in (*self.state.controllers, *self.state.etcd):
            return name
        others = ("controller", *self.state.daemons, *(private.ENDS if self.state.provider else ()))
        return name if name in others and name in self.state.ports else self._node(name)

    # Starting.

    @classmethod
    @contextmanager
    def _starting(
        cls, directory: Path | None, topology: Topology, domains: int, **facts: Any
    ) -> Iterator[Self]:
        """Builds the network. If the rest of the start fails, takes it down again."""
        racks = {node: f"rack{i % domains + 1}" for i, node in enumerate(topology.nodes) if domains}
        lab = cls(
            *home.claim((directory or default_directory()).absolute(), topology, domains=racks, **facts)
        )
        try:
            wiring.build(lab.state, topology)
            yield lab
        except BaseException:
            lab.down(keep_logs=True)
            raise

    def _deploy(self, bundle: Bundle) -> None:
        self._start_controller_and_agents()
        for each in bundle.site_bundles:
            self.api.apply(each)
        for each in bundle.site_bundles:
            self.wait_ready(chain=each.chain.name)

    def _start_controller_and_agents(self) -> None:
        self.state.controller_directory.mkdir(mode=0o700)
        for token in ("api.token", "agent.token"):
            ensure_token(self.state.controller_directory / token)
        daemons = [*self.state.etcd, *self.state.api_sockets, *self.nodes]
        for host in daemons:
            self.start_daemon(host)
        deadline = time.monotonic() + 60
        while self._connected_agents() < len(self.nodes):
            for host in daemons:
                if not self.processes(host):
                    raise FlowkeelError(f"the daemon on {host} ended: {self.logs()[host][-2000:].strip()}")
            if time.monotonic() > deadline:
                raise FlowkeelError(f"the agents did not connect: see {self.state.directory / 'logs'}")
            time.sleep(0.1)

    def _connected_agents(self) -> int:
        try:
            return sum(node.connected for node in self.api.status().nodes)
        except UnavailableError:
            return 0


def _checked(path: Path, prefixes: Sequence[Path]) -> Bundle:
    source = load_chain(path, private=True)
    check_on_its_hosts(source, prefixes)
    if source.is_private:
        rehearse(source)
    return source.bundle
