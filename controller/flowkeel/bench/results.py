"""Samples, their medians and ratios, and whether those meet a target."""

import operator
import statistics
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

Verdict = Literal["met", "missed", "reported", "skipped", "error"]

_RELATIONS = {">=": operator.ge, "<=": operator.le, "<": operator.lt}


@dataclass(frozen=True)
class Figure:
    """One quantity over every run of one contender. It has no samples if that was skipped or failed."""

    label: str
    unit: str
    samples: Sequence[float] = ()
    skipped: str | None = None
    error: str | None = None

    @property
    def median(self) -> float | None:
        return statistics.median(self.samples) if self.samples else None

    def document(self) -> dict[str, object]:
        return {"label": self.label, "unit": self.unit, "median": self.median, "samples": list(self.samples)}


@dataclass(frozen=True)
class Target:
    of: Literal["ratio", "median", "maximum"]
    relation: Literal[">=", "<=", "<"]
    bound: float

    def __str__(self) -> str:
        return f"{self.of} {self.relation} {self.bound:g}"


@dataclass(frozen=True)
class Result:
    name: str
    title: str
    figure: Figure
    baseline: Figure | None = None
    target: Target | None = None
    details: Sequence[Figure] = ()
    """More that the same runs showed. No target applies to it."""
    note: str | None = None

    @property
    def ratio(self) -> float | None:
        """The figure's median over the baseline's."""
        ours, theirs = self.figure.median, self.baseline and self.baseline.median
        return ours / theirs if ours is not None and theirs else None

    @property
    def error(self) -> str | None:
        if self.baseline and self.baseline.median == 0 and self.target and self.target.of == "ratio":
            return f"{self.baseline.label} measured zero, so there is no ratio"
        return self.figure.error or (self.baseline.error if self.baseline else None)

    @property
    def skipped(self) -> str | None:
        return self.figure.skipped or (self.baseline.skipped if self.baseline else None)

    @property
    def details_missing(self) -> list[str]:
        """Why some details have no samples, where the result's own reasons do not say."""
        reasons = dict.fromkeys(detail.error or detail.skipped for detail in self.details)
        return [reason for reason in reasons if reason and reason not in (self.error, self.skipped)]

    @property
    def met(self) -> bool | None:
        """None if there is no target, or nothing to hold against it."""
        if self.target is None:
            return None
        highest = max(self.figure.samples, default=None)
        value = {"ratio": self.ratio, "median": self.figure.median, "maximum": highest}[self.target.of]
        return None if value is None else bool(_RELATIONS[self.target.relation](value, self.target.bound))

    @property
    def verdict(self) -> Verdict:
        if self.error:
            return "error"
        if self.met is not None:
            return "met" if self.met else "missed"
        return "skipped" if self.skipped else "reported"

    def document(self) -> dict[str, object]:
        return {
            "name": self.name,
            "title": self.title,
            "verdict": self.verdict,
            "figure": self.figure.document(),
            "baseline": self.baseline and self.baseline.document(),
            "ratio": self.ratio,
            "target": self.target and vars(self.target),
            "met": self.met,
            "details": [detail.document() for detail in self.details if detail.samples],
            "details_missing": self.details_missing,
            "note": self.note,
            "skipped": self.skipped,
            "error": self.error,
        }
