"""RateLimiter in real graphs, and across a failover between two real routers."""

import pytest

from .hosts import Wait
from .pair import IN, OUT, RefusedError, eventually
from .wire import CLIENT, CLIENT6, SERVER, SERVER6, udp


def test_each_host_gets_its_burst_and_then_its_rate(host):
    four, six, reply = udp(CLIENT, SERVER, bytes(72)), udp(CLIENT6, SERVER6, bytes(52)), udp(SERVER, CLIENT)
    burst = [(OUT, four), (OUT, six), (IN, reply)] * 5
    element = "RateLimiter(800 bit/s, BURST 0.3 kB, PER inside, DIRECTION outbound)"
    result = host.play(element, [*burst, Wait(2.2), *burst], "drops", "passed", "count")
    assert result.outputs == [[four, six] * (3 + 2), [reply] * 10]
    assert (result.drops, result.handlers["passed"], result.handlers["count"]) == (
        {"rate_limit": 10},
        "10",
        "2",
    )


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("100", "RATE: expected a rate such as '1000 packets/s'"),
        ("0 packets/s", "RATE: expected a rate"),
        ("0.5 packets/s", "RATE: expected a rate"),
        ("999999999999999999 GB/s", "a rate is at most 1000 Gbit/s"),
        ("1 bit/h", "a rate in bits is at least 1 bit/s"),
        ("1 Mbit/s, BURST 10 packets", "BURST: expected a burst of the rate's kind, such as '64 kB'"),
        ("1 Gbit/s, BURST 64 kB", "must hold what the rate adds in a millisecond"),
        ("1 packets/h, BURST 1000 packets", "more than 14 days to refill"),
        ("1 packets/s, PER host", "PER: expected 'total', 'inside', 'outside' or 'flow', not 'host'"),
        ("1 packets/s, DIRECTION up", "DIRECTION: expected"),
        ("1 packets/s, PREFIX 24", "need 'PER inside' or 'PER outside'"),
    ],
)
def test_a_bad_argument_gives_file_line_and_cause(host, arguments, cause):
    message = host.refusal(f"RateLimiter({arguments})")
    assert "graph.click:2" in message
    assert cause in message


def test_neither_a_reload_nor_a_failover_gives_a_fresh_burst(protected):
    pair, crash = protected("limit", "RateLimiter(1 packets/h, BURST 20 packets, PER inside)")

    def flood(router):
        def counts():
            drops = pair.routers[router].read("limit.drops").split()
            return int(pair.routers[router].read("limit.passed")), int(drops[1]) if drops else 0

        before, left = counts(), []
        for _ in range(50):
            pair.send(OUT, udp(CLIENT, SERVER))
        eventually(lambda: sum(counts()) == sum(before) + 50)
        eventually(lambda: left.extend(pair.exits(OUT)) or len(left) == counts()[0] - before[0])
        return len(left)

    assert flood("n2") == 20
    for router in pair.routers.values():
        router.write("limit.reload", "1 packets/h, BURST 40 packets, PER inside")
        with pytest.raises(RefusedError, match="PER cannot change live"):
            router.write("limit.reload", "1 packets/s")
    assert flood("n2") == 20
    crash()
    assert flood("n1") <= 40 / 4
