"""The results of one invocation, as JSON or as text."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import asdict, dataclass

from flowkeel.bench.hardware import Hardware
from flowkeel.bench.results import Figure, Result


@dataclass(frozen=True)
class Report:
    hardware: Hardware
    results: Sequence[Result]
    seconds: float

    @property
    def passed(self) -> bool:
        return all(result.verdict not in ("missed", "error") for result in self.results)

    def document(self) -> dict[str, object]:
        return {
            "version": 1,
            "passed": self.passed,
            "seconds": round(self.seconds, 1),
            "hardware": asdict(self.hardware),
            "results": [result.document() for result in self.results],
        }

    def text(self) -> str:
        verdicts = Counter(result.verdict for result in self.results)
        summary = ", ".join(f"{count} {verdict}" for verdict, count in verdicts.items())
        blocks = ["\n".join(_describe(result)) for result in self.results]
        return "\n\n".join([str(self.hardware), *blocks, f"{summary}; {self.seconds:.0f} s"])


def _describe(result: Result) -> Iterator[str]:
    yield f"{result.name}: {result.title}"
    for figure in (result.figure, result.baseline, *result.details):
        if figure and figure.median is not None:
            yield _row(figure, figure.median)
    for missing in result.details_missing:
        yield f"  not measured: {missing}"
    if result.note:
        yield f"  {result.note}"
    facts = [] if result.ratio is None else [f"ratio {result.ratio:.3f} ({result.ratio:.0%})"]
    facts.append(f"target {result.target}" if result.target else "no target")
    verdict = result.verdict.upper() if result.verdict in ("missed", "error") else result.verdict
    reason = result.error or result.skipped
    yield f"  {', '.join(facts)}: {verdict}" + (f" ({reason})" if reason else "")


def _row(figure: Figure, median: float) -> str:
    samples = " ".join(map(_number, figure.samples))
    return f"  {figure.label:<50} {_number(median):>9} {figure.unit:<12} [{samples}]"


def _number(value: float) -> str:
    return f"{value:.0f}" if abs(value) >= 100 else f"{round(value, 5):.3g}"
