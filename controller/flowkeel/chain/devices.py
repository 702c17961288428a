"""The elements through which each host reads and writes interfaces, for each kind of I/O."""

from dataclasses import dataclass

from flowkeel.chain.model import Chain
from flowkeel.hosts import HostKind


def dpdk_arguments(chain: Chain) -> list[str]:
    """The ports, as DPDK's command line gives them. The agent adds cores and memory."""
    io = chain.io
    arguments = [f"--allow={address}" for address in io.pci.values()] or ["--no-pci"]
    queues = f"start_queue=0,queue_count={io.queues}" if io.driver == "af_xdp" else f"qpairs={io.queues}"
    for number, interface in enumerate(_virtual_ports(chain)):
        arguments.append(f"--vdev=net_{io.driver}{number},iface={interface},{queues}")
    return [*arguments, *io.eal]


def _virtual_ports(chain: Chain) -> list[str]:
    return [interface for interface in chain.interfaces if interface not in chain.io.pci]


@dataclass(frozen=True)
class Devices:
    chain: Chain
    host: HostKind

    def around_fabric(self, middle: str, mtu: int) -> str:
        """Statements that lead from the fabric through `middle` and back."""
        fabric = self.chain.fabric.interface
        if self.chain.io.type == "packet" and self.host != "bundled":
            return f"FabricLink :: FabricDevice({fabric}, MTU {mtu}) -> {middle} -> FabricLink;"
        return f"{self.receiver(fabric, mtu, promiscuous=False)} -> {middle} -> {self.sender(fabric)};"

    def receiver(self, interface: str, mtu: int, *, promiscuous: bool = True) -> str:
        """The start of a connection, after any statements that it needs."""
        promisc = ["PROMISC true"] if promiscuous else []
        if self.chain.io.type == "dpdk":
            return self._dpdk_receiver(interface, promiscuous)
        if self.chain.io.type == "netmap" and self.host == "fastclick":
            return f"FromNetmapDevice(netmap:{interface}, MAXTHREADS 1, THREADOFFSET 0)"
        if self.chain.io.type == "netmap":
            return f"FromDevice(netmap:{interface}, METHOD NETMAP, BURST 32)"
        # Linux takes VLAN tags off, and of these hosts' methods only libpcap puts them back.
        tagged = any(side.vlan and side.interface == interface for side in self.chain.sides.values())
        method = "METHOD PCAP" if tagged else "METHOD LINUX"
        upstream = [] if self.host == "bundled" else [method, f"SNAPLEN {mtu + 18}", "BURST 32"]
        return f"FromDevice({', '.join([interface, *promisc, *upstream])})"

    def sender(self, interface: str) -> str:
        """The end of a connection."""
        io = self.chain.io
        threaded = self.chain.shards > 1 or io.queues > 1
        queue = f"{'ThreadSafeQueue' if threaded else 'Queue'}(4096) -> "
        # FastClick prepares a device for the threads that it can trace to it, which a shard's are not.
        funnel = f"{queue}Unqueue(BURST 32) -> " if threaded and self.host == "fastclick" else ""
        if io.type == "dpdk":
            # Upstream would wait for ever on a dead link, and the heartbeats with it.
            blocking = "" if self.host == "bundled" else ", BLOCKING false"
            return f"{funnel}ToDPDKDevice({self._port(interface)}{blocking})"
        if io.type == "netmap" and self.host == "fastclick":
            return f"{funnel}ToNetmapDevice(netmap:{interface}, BLOCKING false)"
        if io.type == "netmap":
            return f"{queue}ToDevice(netmap:{interface}, METHOD NETMAP, BURST 32)"
        if self.host == "bundled":
            return f"ToDevice({interface})"
        # These hosts run a task up to 256 times before they look at input or timers. With a system call for
        # each frame, longer bursts would silence a busy node for as long as its peers wait.
        return f"{queue}ToDevice({interface}, METHOD LINUX, BURST 2)"

    def _port(self, interface: str) -> str:
        """DPDK numbers its PCI ports before its virtual ones."""
        pci = self.chain.io.pci
        return pci.get(interface) or str(len(pci) + _virtual_ports(self.chain).index(interface))

    def _dpdk_receiver(self, interface: str, promiscuous: bool) -> str:
        """Thread i polls queue i."""
        port, queues = self._port(interface), self.chain.io.queues
        promisc = f"PROMISC {str(promiscuous).lower()}"
        if self.host == "fastclick":
            return (
                f"FromDPDKDevice({port}, N_QUEUES {queues}, MAXTHREADS {queues}, THREADOFFSET 0, {promisc})"
            )
        if queues == 1:
            return f"FromDPDKDevice({port}, {promisc})"
        names = [f"Rx{self.chain.interfaces.index(interface)}q{queue}" for queue in range(queues)]
        lines = [f"{name} :: FromDPDKDevice({port}, QUEUE {i}, {promisc});" for i, name in enumerate(names)]
        lines.append(f"StaticThreadSched({', '.join(f'{name} {i}' for i, name in enumerate(names))});")
        return "\n".join([*lines, ", ".join(names)])
