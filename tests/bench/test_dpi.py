"""A short real run of the inspection measures. It checks what was counted, and never how fast."""

from flowkeel.bench import dpi
from flowkeel.bench.context import Context


def test_every_measure_carries_all_its_bytes(driver, tmp_path):
    context = Context(driver=driver, scratch=tmp_path, say=print, runs=1)
    results = list(dpi.measure(context, dpi.Scale(text=100_000, keywords=50, flows=100, circuits=2)))
    assert [(result.error, result.details_missing, len(result.figure.samples)) for result in results] == [
        (None, [], 1)
    ] * 4
    bandwidths = [each.median for each in results[1].details if each.label.endswith("bandwidth")]
    assert 9 < bandwidths[0] < 10
    assert bandwidths[3] < 6 < bandwidths[2] < 7
