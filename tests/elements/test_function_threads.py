"""Functions outside a chain, on several threads."""

from . import wire


def test_threads_pass_two_functions_in_both_orders_and_lose_no_count(bundled):
    packet = wire.udp(("198.18.1.1", 1), wire.SERVER, bytes(40))
    graph = f"""
        s0, s1 :: InfiniteSource(\\<{packet.hex()}>, 200000, 8, STOP true);
        a, b :: Monitor;
        s0 -> a -> b -> Discard;
        s1 -> [1]b[1] -> [1]a[1] -> Discard;
        StaticThreadSched(s0 0, s1 1);
        DriverManager(pause, pause, print "$(a.packets) $(b.packets)");
    """
    result = bundled.run(graph, "-j", "2")
    assert result.stdout.split() == ["400000"] * 2, result.stderr
