"""Taking turns, medians, verdicts, and the command's answers to bad input."""

import json

import pytest

from flowkeel.bench import nat
from flowkeel.bench.hardware import Hardware
from flowkeel.bench.outage import FalseStartError, Outage, despite_false_starts
from flowkeel.bench.report import Report
from flowkeel.bench.results import Figure, Result, Target
from flowkeel.bench.runs import CannotRunError, Contender, alternate
from flowkeel.errors import FlowkeelError


def compare(ours, theirs, target):
    return Result("name", "Title", Figure("ours", "Mpps", ours), Figure("theirs", "Mpps", theirs), target)


def scripted(label, *steps):
    remaining = iter(steps)

    def run():
        if isinstance(step := next(remaining), Exception):
            raise step
        return step

    return Contender(label, run)


def race(ours, theirs):
    alternate(3, print, ours, theirs)
    figures = (each.figure("Mpps", float) for each in (ours, theirs))
    return Result("name", "Title", *figures, Target("ratio", ">=", 1))


def test_contenders_take_turns():
    order = []
    alternate(3, print, *(Contender(name, lambda name=name: order.append(name)) for name in "ab"))
    assert "".join(order) == "ababab"


def test_the_ratio_is_of_medians_so_an_outlier_does_not_move_it():
    assert compare([6, 600, 5], [1, 2, 4, 50], None).ratio == 2


@pytest.mark.parametrize(
    ("target", "verdict"),
    [
        (Target("ratio", ">=", 2), "met"),
        (Target("ratio", ">=", 2.001), "missed"),
        (Target("ratio", "<", 2), "missed"),
        (Target("median", "<=", 4), "met"),
        (Target("maximum", "<=", 4), "missed"),
        (None, "reported"),
    ],
)
def test_verdicts(target, verdict):
    result = compare([4, 3, 9], [2], target)
    assert result.verdict == verdict
    assert Report(Hardware.detect(), [result], 1).passed == (verdict != "missed")


def test_a_baseline_of_zero_is_an_error():
    assert compare([1], [0], Target("ratio", "<", 1)).verdict == "error"


def test_one_failed_run_leaves_no_figure():
    result = race(scripted("ours", 9, FlowkeelError("the replica differs")), scripted("theirs", 1, 1, 1))
    assert (result.verdict, result.figure.median, result.met) == ("error", None, None)
    report = Report(Hardware.detect(), [result], 1)
    assert not report.passed
    assert "ERROR (ours, run 2: the replica differs)" in report.text()


def test_a_missing_peer_is_skipped_and_ours_still_reported():
    result = race(scripted("ours", 1, 2, 3), scripted("theirs", CannotRunError("it is not installed")))
    assert (result.verdict, result.figure.median, result.met) == ("skipped", 2, None)
    report = Report(Hardware.detect(), [result], 1)
    assert report.passed
    assert "skipped (it is not installed)" in report.text()


def test_a_detail_that_failed_says_why():
    result = Result(
        "name", "Title", Figure("ours", "ms", [1]), details=[Figure("other", "ms", error="it flapped")]
    )
    assert "not measured: it flapped" in Report(Hardware.detect(), [result], 1).text()


def test_both_forms_hold_samples_ratio_target_and_hardware():
    report = Report(Hardware.detect(), [compare([3, 4, 5], [2], Target("ratio", ">=", 1.5))], 1)
    document = json.loads(json.dumps(report.document()))
    (entry,) = document["results"]
    assert entry["figure"] == {"label": "ours", "unit": "Mpps", "median": 4, "samples": [3, 4, 5]}
    assert (entry["ratio"], entry["target"]["bound"], entry["met"]) == (2, 1.5, True)
    for part in ("[3 4 5]", "ratio 2.000", "target ratio >= 1.5: met", document["hardware"]["cpu"]):
        assert part in report.text()


def test_rates_are_found_among_other_output():
    assert nat.printed_numbers("EAL: 2 cores\n\nnan\n 4.5\nport 0\n1000\n") == [4.5, 1000]


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["speed"], "no measure 'speed'"),
        (["--runs", "0"], "--runs"),
        (["--fastclick", "."], "bin/click is not a program"),
        (["--graph", "missing.click"], "missing.click is not a readable file"),
    ],
)
def test_bad_input_exits_with_2(flowkeel, arguments, cause):
    result = flowkeel("bench", *arguments)
    assert result.returncode == 2
    assert cause in result.stderr


def test_a_trial_that_fails_over_too_early_is_repeated_and_counted():
    good = Outage(gap_ms=20, quiet_gap_ms=2, broken=0, worst_stall_ms=200)
    early = FalseStartError("too early")
    assert despite_false_starts(scripted("", early, early, good).run, print).false_starts == 2
    with pytest.raises(FlowkeelError, match="4 times running"):
        despite_false_starts(scripted("", *[early] * 4, good).run, print)
