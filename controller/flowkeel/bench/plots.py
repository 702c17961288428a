"""Draws a report as SVG files."""

from collections.abc import Sequence
from pathlib import Path

import matplotlib
from matplotlib.axes import Axes
from matplotlib.figure import Figure as Canvas
from matplotlib.ticker import FormatStrFormatter

from flowkeel.bench.report import Report
from flowkeel.bench.results import Result

_OURS, _THEIRS = "#1f6fb2", "#8c8c8c"
_VERDICTS = {"met": "#2e8540", "missed": "#c0392b"}


def draw(report: Report, directory: Path) -> list[Path]:
    """Returns the files. A plot with nothing to show is left out."""
    compared = [result for result in report.results if result.ratio is not None]
    placed = [
        result for result in compared if result.name.startswith(("placement.acceptance", "placement.cost"))
    ]
    compared = [result for result in compared if result not in placed]
    plots = {
        "rates.svg": (_rates, [result for result in compared if result.figure.unit == "Mpps"]),
        "targets.svg": (_targets, [one for one in compared if one.target and one.target.of == "ratio"]),
    }
    written = []
    # Text stays text, and the same report gives the same file.
    with matplotlib.rc_context(
        {"svg.fonttype": "none", "svg.hashsalt": "flowkeel", "font.size": 9, "text.parse_math": False}
    ):
        for name, (plot, results) in plots.items():
            if not results:
                continue
            canvas = Canvas(figsize=(8, 1.2 + 0.32 * len(results)), layout="constrained")
            axes = canvas.add_subplot()
            plot(axes, results)
            axes.set_yticks(range(len(results)), [result.name for result in results])
            axes.set_ylim(len(results) - 0.4, -0.6)
            axes.spines[["top", "right"]].set_visible(False)
            canvas.suptitle(str(report.hardware), fontsize=8)
            written.append(directory / name)
            canvas.savefig(written[-1], metadata={"Date": None, "Creator": None})
        if placed:
            written.append(directory / "placement.svg")
            _placement(placed).savefig(written[-1], metadata={"Date": None, "Creator": None})
    return written


def _placement(results: Sequence[Result]) -> Canvas:
    canvas = Canvas(figsize=(10, 3.4), layout="constrained")
    shares, accepted, costs = canvas.subplots(1, 3)
    series: dict[tuple[str, int], dict[int, Result]] = {}
    for result in results:
        _, kind, length, throughput = result.name.split(".")
        series.setdefault((kind, int(length)), {})[int(throughput)] = result
    for (kind, count), points in series.items():
        style = {"color": f"C{count - 1}", "marker": "osD^"[(count - 1) % 4], "markersize": 4}
        ratios = [100 * (each.ratio or 0) for each in points.values()]
        (costs if kind == "cost" else accepted).plot(
            list(points), ratios, label=f"{count} function(s)", **style
        )
        if kind == "acceptance":
            shares.plot(list(points), [each.figure.median for each in points.values()], **style)
            exact = [each.baseline and each.baseline.median for each in points.values()]
            shares.plot(list(points), exact, color=style["color"], linestyle=":")
    titles = ("Accepted, %: Kariz, and exact (dotted)", "Acceptance, % of exact", "Cost, % of exact")
    for axes, title, target in zip((shares, accepted, costs), titles, (None, 90, 110), strict=True):
        axes.set(title=title, xlabel="Mbit/s")
        axes.spines[["top", "right"]].set_visible(False)
        if target:
            axes.axhline(target, color="k", linewidth=0.7)
            axes.annotate(
                "target", (0.02, target), xycoords=("axes fraction", "data"), va="bottom", fontsize=7
            )
    canvas.legend(*costs.get_legend_handles_labels(), loc="outside lower center", ncols=4, frameon=False)
    return canvas


def _rates(axes: Axes, results: Sequence[Result]) -> None:
    for row, result in enumerate(results):
        for figure, offset, colour in ((result.figure, -0.2, _OURS), (result.baseline, 0.2, _THEIRS)):
            assert figure
            assert figure.median is not None
            axes.barh(row + offset, figure.median, 0.38, color=colour)
            axes.plot([min(figure.samples), max(figure.samples)], [row + offset] * 2, "k", linewidth=0.7)
            axes.text(max(figure.samples), row + offset, f"  {figure.label}", va="center", fontsize=7)
    axes.margins(x=0.2)
    axes.set_xlabel("Mpps: the median, and the range of the runs")


def _targets(axes: Axes, results: Sequence[Result]) -> None:
    for row, result in enumerate(results):
        assert result.target
        assert result.ratio is not None
        # A logarithmic axis has no place for a difference that noise has made negative.
        ratio, bound = max(result.ratio, 0.01), result.target.bound
        colour = _VERDICTS.get(result.verdict, _THEIRS)
        axes.plot([bound, ratio], [row, row], color=colour, linewidth=1)
        axes.plot(bound, row, "k|", markersize=10)
        axes.plot(ratio, row, "o", color=colour)
        label = f"  {result.ratio:.2f} ({result.target.relation} {bound:g}): {result.verdict}"
        axes.text(max(ratio, bound) * 1.05, row, label, va="center", fontsize=7)
    axes.set_xscale("log")
    axes.xaxis.set_major_formatter(FormatStrFormatter("%g"))
    axes.xaxis.set_minor_formatter("")
    axes.margins(x=0.25)
    axes.set_xlabel("Ratio of medians (dot) and its target (bar)")
