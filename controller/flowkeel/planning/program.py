"""A mixed integer program, and HiGHS to solve it."""

import math
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any

import highspy
import numpy as np

Terms = Iterable[tuple[int, float]]
"""Variables, each with its coefficient."""
Watcher = Callable[[float | None, float], bool]
"""Is told the best cost so far and the bound. It returns True to stop the search."""

RELATIVE_GAP = 1e-6


@dataclass(frozen=True)
class Outcome:
    values: list[float] | None
    bound: float
    finished: bool
    """The values are the best, or there are none to find."""


class Program:
    def __init__(self) -> None:
        self._costs: list[float] = []
        self._most: list[float] = []
        self._integers: list[int] = []
        self._starts, self._columns, self._values = [0], list[int](), list[float]()
        self._low: list[float] = []
        self._high: list[float] = []

    def variable(self, most: float, cost: float = 0, *, integer: bool = False) -> int:
        self._integers += [len(self._costs)] if integer else []
        self._costs.append(cost)
        self._most.append(most)
        return len(self._costs) - 1

    def require(self, terms: Terms, low: float = -math.inf, high: float = math.inf) -> None:
        """No variable may appear twice."""
        for column, value in terms:
            if value:
                self._columns.append(column)
                self._values.append(value)
        self._starts.append(len(self._columns))
        self._low.append(low)
        self._high.append(high)

    def solve(self, seconds: float, watcher: Watcher | None) -> Outcome:
        solver = self._load()
        for name, value in {"time_limit": seconds, "mip_rel_gap": RELATIVE_GAP}.items():
            solver.setOptionValue(name, value)

        def watch(event: Any) -> None:
            best = event.data_out.mip_primal_bound
            if watcher and watcher(best if best < highspy.kHighsInf else None, event.data_out.mip_dual_bound):
                event.data_in.user_interrupt = True

        # Python handles Ctrl-C only while it runs, so this is called even with no watcher.
        solver.cbMipInterrupt.subscribe(watch)
        solver.run()
        status, info = solver.getModelStatus(), solver.getInfo()
        finished = status in (highspy.HighsModelStatus.kOptimal, highspy.HighsModelStatus.kInfeasible)
        if info.primal_solution_status != highspy.kSolutionStatusFeasible:
            return Outcome(None, info.mip_dual_bound, finished)
        return Outcome(self._rounded(solver), info.mip_dual_bound, finished)

    def _load(self) -> Any:
        solver: Any = highspy.Highs()  # type: ignore[no-untyped-call]
        solver.setOptionValue("output_flag", False)
        solver.setOptionValue("threads", 1)
        count, none = len(self._costs), np.zeros(0, np.int32)
        solver.addCols(
            count, self._costs, np.zeros(count), self._most, 0, np.zeros(count, np.int32), none, none
        )
        solver.addRows(
            len(self._low),
            self._low,
            self._high,
            len(self._columns),
            self._starts[:-1],
            self._columns,
            self._values,
        )
        solver.changeColsIntegrality(
            len(self._integers), self._integers, np.ones(len(self._integers), np.uint8)
        )
        return solver

    def _rounded(self, solver: Any) -> list[float] | None:
        """An integer that is off by the tolerance would let a little traffic through no instance."""
        values = solver.getSolution().col_value
        whole = [float(round(values[column])) for column in self._integers]
        if all(
            abs(values[column] - value) < 1e-11 for column, value in zip(self._integers, whole, strict=True)
        ):
            return list(values)
        exact = self._load()
        exact.changeColsBounds(len(whole), self._integers, whole, whole)
        exact.run()
        return (
            list(exact.getSolution().col_value)
            if exact.getModelStatus() == highspy.HighsModelStatus.kOptimal
            else None
        )
