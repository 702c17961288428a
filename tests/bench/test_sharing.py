"""A short real run of the measures of shared state. It checks what was counted, and never how fast."""

import pytest

from flowkeel.bench import sharing
from flowkeel.bench.context import Context


@pytest.mark.failover
def test_every_measure_gives_a_figure(driver, tmp_path):
    context = Context(driver=driver, scratch=tmp_path, say=print, runs=1)
    results = list(sharing.measure(context, sharing.Scale(flows=100, packets=10_000, flood_rate=5000)))
    assert [(each.error, each.details_missing, len(each.figure.samples)) for each in results] == [
        (None, [], 1)
    ] * 4
    saved = [figure.median for figure in (results[2].figure, *results[2].details)]
    assert 100 > saved[0] > saved[1] > saved[2] > 0
    assert results[3].figure.median >= 0
