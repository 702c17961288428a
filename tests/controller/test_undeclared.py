"""State that no element declares, and the chain file's waivers."""

import pytest

from flowkeel.chain.loader import load_chain
from flowkeel.control.layout import RouterStatus
from flowkeel.control.undeclared import with_undeclared

from .rollback_world import RollbackWorld
from .world import World

ELEMENTS = {"mon/seen": "Tally", "mon/inner/Meter@3": "Meter"}


@pytest.fixture
def judge(edge, tmp_path):
    def run(waive, status, mode="chain"):
        (tmp_path / "f.click").write_text("elementclass Function {}")
        function = f"click: f.click, waive: [{waive}]}}\n  - {{name: other, click: f.click, waive: Tally"
        chain = load_chain(edge(("type: monitor", function), ("mode: chain", f"mode: {mode}"))).bundle.chain
        undeclared = [{"element": element, "class": name} for element, name in ELEMENTS.items()]
        report = RouterStatus(incarnation="1", epoch=1, admitted=True, undeclared=undeclared)
        return with_undeclared(status, chain, [report, report])

    return run


@pytest.mark.parametrize("world", [World, RollbackWorld])
def test_each_element_is_named_once_with_its_waiver(judge, world):
    status = judge("", world().status)
    assert (status.protected, status.ready, status.settled) == (False, False, True)
    assert [problem.partition(" may")[0] for problem in status.problems] == [
        "mon/inner/Meter@3 :: Meter",
        "mon/seen :: Tally",
    ]
    assert ["mon 'waive: [Meter]'" in status.problems[0], "[seen]" in status.problems[1]] == [True, True]


@pytest.mark.parametrize(
    ("waive", "left"),
    [
        ("seen, Meter", []),
        ("Tally, inner", []),
        ("inner/Meter@3", ["mon/seen"]),
        ("see, inn", sorted(ELEMENTS)),
    ],
)
def test_a_waiver_names_an_element_a_compound_or_a_class(judge, waive, left):
    status = judge(waive, World().status)
    assert (status.undeclared, status.protected) == (left, not left)


def test_with_protection_off_nothing_needs_a_waiver(judge):
    assert judge("", World(replicas=0).status, mode="none").ready
