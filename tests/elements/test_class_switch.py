"""ClassSwitch."""

import pytest

from .pair import IN, OUT
from .wire import CLIENT, CLIENT6, SERVER, SERVER6, fragments, icmp, tcp, udp


def passed_by(host, classes, steps):
    """Those of the packets that go past the function, by direction."""
    compound = f"""{{ sw :: ClassSwitch({classes}); input[0] -> [0]sw; input[1] -> [1]sw;
                      sw[0] -> Discard; sw[1] -> Discard; sw[2] -> [0]output; sw[3] -> [1]output }}"""
    return host.play(compound, steps).outputs


def test_both_directions_and_errors_about_them_are_in_one_class(host):
    out, back = udp(CLIENT, SERVER), udp(SERVER, CLIENT)
    error = icmp("198.18.2.77", CLIENT[0], 3, body=out)
    others = [tcp(CLIENT, SERVER, 2), udp(CLIENT, (SERVER[0], SERVER[1] + 1)), udp(CLIENT6, SERVER6), back]
    steps = [(OUT, out), (IN, back), (IN, error), (IN, out), *((OUT, packet) for packet in others)]
    conditions = f"protocol 17 inside {CLIENT[0]} outside {SERVER[0]}/24 outside_port 1-9 {SERVER[1]}"
    assert passed_by(host, f"past {conditions}", steps) == [[out], [back, error]]


def test_the_first_class_decides(host):
    packets = [udp(CLIENT6, SERVER6), udp(CLIENT, SERVER), udp((CLIENT6[0], 9), SERVER6)]
    classes = f"through inside {CLIENT6[0]}/64 inside_port {CLIENT6[1]}, past"
    assert passed_by(host, classes, [(OUT, packet) for packet in packets]) == [packets[1:], []]


def test_what_has_no_ports_or_cannot_be_read_goes_through(host):
    whole = udp(CLIENT, SERVER, bytes(100))
    doubtful = [icmp(CLIENT[0], SERVER[0], 8, identifier=7), *fragments(whole, 64), whole[:24], b"\x45"]
    steps = [(OUT, packet) for packet in (*doubtful, whole)]
    assert passed_by(host, "past inside_port 0-65535", steps) == [[whole], []]


@pytest.mark.parametrize(
    ("classes", "cause"),
    [
        ("past, around", "class 2: expected 'through' or 'past'"),
        ("past port 80", "expected protocol, inside"),
        ("past protocol 256", "protocol cannot be '256'"),
        ("past inside outside ::1", "inside cannot be 'outside'"),
        ("past inside_port", "inside_port needs a value"),
    ],
)
def test_a_bad_class_gives_its_cause(host, classes, cause):
    compound = f"{{ input[0] -> sw :: ClassSwitch({classes}); input[1] -> [1]sw; "
    compound += "sw[0] -> [0]output; sw[1] -> [1]output; sw[2] -> Discard; sw[3] -> Discard }"
    assert cause in host.refusal(compound)
