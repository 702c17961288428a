"""What the standard elements do across a hot-swap, and with a real kernel at the other end of a link."""

from .test_devices import FRAME, network  # noqa: F401 (a fixture)
from .test_hotswap import swap

HOLDING = """InfiniteSource(LIMIT {limit}, BURST 5) -> c :: Counter -> t :: Tee
             -> q :: Queue({capacity}) -> Idle;
             t[1] -> GetIPAddress(0) -> a :: ARPQuerier({address}, 2:0:0:0:0:1) => sent :: Discard, Discard;
             Idle -> [1]a"""


def test_a_hot_swap_keeps_waiting_packets_and_neighbours(start, eventually):
    control = start(HOLDING.format(limit=5, capacity=10, address="198.18.0.1"), "-R").control
    eventually(lambda: control.number("a.length") == 5)
    waited_for = control.read("a.table").split()[0]
    control.write("a.insert 198.18.0.2 2:0:0:0:0:2")

    swap(control, HOLDING.format(limit=0, capacity=3, address="198.18.0.1"))
    handlers = "c.count", "q.length", "q.drops", "a.length", "a.count"
    assert [*map(control.number, handlers)] == [5, 3, 2, 5, 2]
    control.write(f"a.insert {waited_for} 2:0:0:0:0:3")
    assert control.number("sent.count") == 5

    swap(control, HOLDING.format(limit=0, capacity=3, address="198.19.0.1"))
    assert control.number("a.count") == 0


def test_link_broadcasts_are_dropped(network, eventually):  # noqa: F811
    control = network.start("FromDevice(left, PROMISC true) -> d :: DropBroadcasts -> c :: Discard").control
    network.left.send(b"\xff" * 6 + FRAME[6:], b"\x01" + FRAME[1:], FRAME)
    eventually(lambda: control.number("c.count") == 1)
    assert control.number("d.drops") == 2


ROUTER = """
elementclass Interface { $device, $me |
  FromDevice($device, PROMISC true) -> kind :: Classifier(12/0806 20/0001, 12/0806 20/0002, 12/0800);
  out :: Queue -> ToDevice($device);
  kind[0] -> ARPResponder($me) -> out;
  kind[1] -> [1]arp :: ARPQuerier($me) -> out;
  kind[2] -> Strip(14) -> CheckIPHeader -> output;
  input -> DropBroadcasts -> IPGWOptions($me) -> FixIPSrc($me) -> ttl :: DecIPTTL
        -> cut :: IPFragmenter(600) -> arp;
  ttl[1] -> ICMPError($me, timeexceeded) -> output;
  cut[1] -> ICMPError($me, unreachable, needfrag, PMTU 600) -> output }
AddressInfo(a 198.18.1.254 2:0:0:0:1:1, b 198.18.2.254 2:0:0:0:2:1);
routes :: RadixIPLookup(198.18.1.0/24 0, 198.18.2.0/24 1, 198.18.2.254/32 2);
routes => Interface(left, a), Interface(right, b), (input -> IPReassembler -> ICMPPingResponder -> output)
       -> routes"""


def test_an_ip_router_between_two_kernels(network):  # noqa: F811
    for number, host in enumerate((network.left, network.right), 1):
        host.shell(f"ip addr add 198.18.{number}.1/24 dev eth0; ip route add default via 198.18.{number}.254")
    network.start(ROUTER)

    def ping(arguments):
        return network.left.shell(f"ping -n -c 1 -W 20 {arguments} || true")

    assert "from 198.18.2.1: icmp_seq=1 ttl=63" in ping("198.18.2.1")
    assert "3008 bytes from 198.18.2.1" in ping("-M dont -s 3000 198.18.2.1")
    assert "3008 bytes from 198.18.2.254" in ping("-M dont -s 3000 198.18.2.254")
    assert "From 198.18.1.254 icmp_seq=1 Time to live exceeded" in ping("-t 1 198.18.2.1")
    assert "198.18.2.254" in ping("-R 198.18.2.1")
    assert "Frag needed and DF set (mtu = 600)" in ping("-M do -s 1000 198.18.2.1")
