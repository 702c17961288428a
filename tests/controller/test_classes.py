"""The `classes` of a chain file."""

import pytest

from flowkeel.chain import live
from flowkeel.chain.loader import load_chain
from flowkeel.errors import InputError

ALL = "through: [fw, mon, nat]"


@pytest.fixture
def load(edge):
    def with_classes(*classes, edits=()):
        items = "".join(f"  - {{name: c{index}, {text}}}\n" for index, text in enumerate(classes))
        return load_chain(edge(("functions:", f"classes:\n{items}functions:"), *edits)).bundle

    return with_classes


def test_each_function_gets_a_switch(load):
    bundle = load(
        "protocol: [TCP, icmp, 47], outside: [198.18.2.1, 'fd00::/64'], through: fw",
        "inside: 198.18.1.0/28, inside_port: [53, 8000-8099], through: []",
    )
    conditions = "protocol 6 1 58 47 outside 198.18.2.1/32 fd00::/64, "
    conditions += "past inside 198.18.1.0/28 inside_port 53 8000-8099"
    switches = live.configurations(bundle)
    assert (switches["Classes_fw"], switches["Classes_nat"]) == (
        f"through {conditions}",
        f"past {conditions}",
    )
    assert type(bundle.chain).model_validate_json(bundle.chain.model_dump_json()) == bundle.chain


@pytest.mark.parametrize(
    ("classes", "complaint"),
    [
        (["through: [fw, ids]"], "there is no function 'ids'"),
        (["through: [nat, fw]"], "keep the chain's order"),
        (["through: [fw, fw]"], "appears twice"),
        (["protocol: tcp"], "'through' is missing"),
        ([ALL, f"protocol: tcp, {ALL}"], "must be the last class"),
        ([f"protocol: sctp, {ALL}"], "not tcp, udp, icmp or a number"),
        ([f"protocol: icmp, outside_port: 7, {ALL}"], "only TCP and UDP have ports"),
        ([f"outside_port: 70000, {ALL}"], "not a port"),
        ([f"outside: 198.18.2.1/24, {ALL}"], "host bits"),
        ([f"outside: '198.18.2.1) -> Print', {ALL}"], "expected something like"),
        ([f"inside: 198.18.1.1, outside: '::1', {ALL}"], "share no IP version"),
        # Replies come to the NAT with its own address and port.
        ([f"inside: 198.18.1.0/28, {ALL}", "through: fw"], "nat could not tell this class from the class c1"),
        (["inside_port: 5060, through: fw"], "nat could not tell this class from traffic in no class"),
        (["inside: 198.18.0.0/16, through: fw"], "nat could not tell"),
    ],
)
def test_a_bad_class_gets_its_line_and_cause(load, classes, complaint):
    with pytest.raises(InputError) as refusal:
        load(*classes)
    (problem,) = refusal.value.problems
    assert complaint in problem.message
    assert problem.line


@pytest.mark.parametrize(
    "classes",
    [
        ["inside_port: 5060, through: [fw, nat]"],
        ["inside: 198.18.1.0/28, through: fw"],
        [f"inside_port: 1, outside_port: 80, {ALL}", "outside_port: 81, through: fw"],
        [f"protocol: tcp, inside_port: 1, {ALL}", "protocol: udp, through: fw"],
    ],
)
def test_a_class_may_look_at_the_inside_end_where_no_translation_matters(load, classes):
    assert len(load(*classes).chain.classes) == len(classes)


def test_a_host_with_a_port_forward_cannot_go_past_the_nat(load):
    forward = ("type: nat", "type: nat, forwards: [{protocol: tcp, port: 80, to: 198.18.1.2}]")
    with pytest.raises(InputError, match="not valid"):
        load("inside: 198.18.1.0/28, through: fw", edits=[forward])


def test_what_of_classes_changes_live(load, edge):
    web, mail = (load(f"outside_port: {port}, through: [fw, nat]") for port in (80, 25))
    assert (live.obstacles(web, mail), live.changed_functions(web, mail)) == ([], ["the classes"])
    assert live.obstacles(load_chain(edge()).bundle, web) == ["classes"]
    more = [("functions:\n", "functions:\n  - {name: first, type: monitor}\n")]
    larger = load("outside_port: 80, through: [first, fw, nat]", edits=more)
    assert live.obstacles(web, larger) == []
    assert live.obstacles(mail, larger) == ["classes together with the list of functions"]
