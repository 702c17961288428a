"""Short real runs of the firewall's measures. They check what was counted, and never how fast."""

import pytest

from flowkeel.bench import classbench, rules
from flowkeel.bench.context import Context
from flowkeel.errors import FlowkeelError


@pytest.fixture
def context(driver, tmp_path):
    return Context(driver=driver, scratch=tmp_path, say=print)


def test_flows_are_new_and_match_throughout_the_list(context):
    flows = rules.prepare(context, "some", classbench.generate(1000), 10_000)
    assert flows == 10_000
    assert rules.run_flows(context, "some", flows).rules_hit > 950


def test_flows_that_the_firewall_drops_void_the_run(context):
    flows = rules.prepare(context, "some", classbench.generate(10), 2000)
    (context.scratch / "some.rules").write_text("drop\n")
    with pytest.raises(FlowkeelError, match="0 connections for 2000 flows"):
        rules.run_flows(context, "some", flows)


def test_every_prefix_is_loaded(context):
    assert rules.run_load(context, 2000) > 0


def test_a_file_that_is_not_classbench_is_refused(flowkeel, tmp_path):
    (tmp_path / "rules").write_text("\naccept\n")
    result = flowkeel("bench", "rules", "--classbench", "rules")
    assert (result.returncode, "rules:2: " in result.stderr) == (2, True)
