"""The plots show what the report holds."""

from xml.etree import ElementTree

from flowkeel.bench.hardware import Hardware
from flowkeel.bench.plots import draw
from flowkeel.bench.report import Report
from flowkeel.bench.results import Figure, Result, Target

HARDWARE = Hardware("A <b> $CPU$", 2, True, 4, "6.1", 0)


def result(name, unit, ours, theirs, target=None):
    return Result(name, name, Figure("ours", unit, ours), Figure("theirs", unit, theirs), target)


def texts(path):
    return [text.text.strip() for text in ElementTree.parse(path).iterfind(".//{*}text") if text.text]


def test_each_plot_has_the_results_that_suit_it(tmp_path):
    results = [
        result("fast", "Mpps", [5, 6, 7], [2, 2, 3], Target("ratio", ">=", 2.5)),
        result("untargeted", "Mpps", [1], [1]),
        result("late", "µs", [3], [2], Target("ratio", "<=", 1.2)),
        result("early", "µs", [-0.1], [2], Target("ratio", "<=", 0.1)),
        result("skipped", "Mpps", [1], [], Target("ratio", ">=", 1)),
    ]
    rates, targets = map(texts, draw(Report(HARDWARE, results, 1), tmp_path))
    names = {one.name for one in results}
    assert names.intersection(rates) == {"fast", "untargeted"}
    assert names.intersection(targets) == {"fast", "late", "early"}
    assert {"3.00 (>= 2.5): met", "1.50 (<= 1.2): missed", str(HARDWARE)} <= set(targets)


def test_nothing_is_drawn_of_nothing(tmp_path):
    assert draw(Report(HARDWARE, [], 1), tmp_path) == list(tmp_path.iterdir()) == []


def test_a_bad_directory_is_refused_before_any_run(flowkeel, tmp_path):
    (tmp_path / "file").touch()
    refused = flowkeel("bench", "--plots", "file/plots")
    assert refused.returncode == 2
    assert "cannot make the directory file/plots" in refused.stderr
