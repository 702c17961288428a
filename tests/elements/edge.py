"""A firewall and a NAT, and TCP connections through them."""

from .pair import IN, OUT
from .wire import ACK, CLIENT, PUBLIC, SERVER, SYN, tcp

EDGE = f"fw :: Firewall(RULE accept outbound, CAPACITY 1024); nat :: NAT({PUBLIC}, CAPACITY 1024);"


def segment(way, port, flags, payload=b""):
    """The way, a packet as it enters the chain, and the same as it should leave."""
    inside, public = (CLIENT[0], port), (PUBLIC, port)
    if way == OUT:
        return way, tcp(inside, SERVER, flags, payload), tcp(public, SERVER, flags, payload, ttl=63)
    return way, tcp(SERVER, public, flags, payload), tcp(SERVER, inside, flags, payload, ttl=63)


def connect(pair, port):
    for way, flags in ((OUT, SYN), (IN, SYN | ACK), (OUT, ACK)):
        pair.deliver(*segment(way, port, flags))
