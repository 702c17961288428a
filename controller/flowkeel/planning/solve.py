"""Solves a problem with either solver, checks the plan, and says how good it is or why there is none."""

import math
import time

from flowkeel.errors import FlowkeelError
from flowkeel.errors import Problem as Fault
from flowkeel.planning.checker import violations
from flowkeel.planning.exact import solve_exactly
from flowkeel.planning.heuristic import kariz
from flowkeel.planning.plan import Options, Placement, Progress
from flowkeel.planning.problem import Problem
from flowkeel.planning.program import RELATIVE_GAP, Watcher
from flowkeel.planning.shortage import certain_shortage, likely_shortage
from flowkeel.planning.task import Task

_REPORT_INTERVAL = 1.0
_DIAGNOSIS_STEP = 2.0


def solve(problem: Problem, options: Options, say: Progress = lambda _: None) -> Placement:
    began, task = time.monotonic(), Task(problem)
    deadline = began + options.time_limit
    # Where the exact search runs out of time, this plan may be the better one.
    plan = kariz(task, options.epsilon, deadline, say)
    bound, proven = task.lower_bound(), False
    shortage = None if plan else certain_shortage(task)
    if options.solver == "mip" and not shortage and not (plan and _gap(plan, bound) <= RELATIVE_GAP):
        answer = solve_exactly(task, max(deadline - time.monotonic(), 0.01), _reporter(plan, bound, say))
        plan = min(filter(None, (plan, answer.plan)), key=lambda each: each.cost or 0, default=None)
        bound, proven = max(bound, answer.bound) if math.isfinite(answer.bound) else bound, answer.finished
    if plan:
        if faults := violations(problem, plan):
            raise FlowkeelError("internal error: the plan fails its check", map(Fault, faults))
        gap = _gap(plan, bound)
        optimal = proven or gap <= RELATIVE_GAP
        plan.status, plan.gap, plan.bound = ("optimal", 0, plan.cost) if optimal else ("feasible", gap, bound)
    else:
        say("finding out what is short")
        plan = Placement(feasible=False, status="infeasible" if shortage or proven else "unknown")
        plan.shortage, plan.reason = shortage or likely_shortage(
            problem, lambda each: _is_solvable(each, options)
        )
        if plan.status == "unknown":
            how = (
                "the time ran out"
                if time.monotonic() > deadline
                else "Kariz found none, though the exact solver may"
            )
            plan.reason = f"{how}. It seems that {plan.reason}"
    plan.solver, plan.seconds = options.solver, round(time.monotonic() - began, 3)
    return plan


def _gap(plan: Placement, bound: float) -> float:
    return max(0, 1 - bound / plan.cost) if plan.cost else 0


def _is_solvable(problem: Problem, options: Options) -> bool:
    task, seconds = Task(problem), min(options.time_limit, _DIAGNOSIS_STEP)
    if kariz(task, options.epsilon, time.monotonic() + seconds):
        return True
    return (
        options.solver == "mip"
        and solve_exactly(task, seconds, lambda best, _: best is not None).plan is not None
    )


def _reporter(known: Placement | None, least: float, say: Progress) -> Watcher:
    said_at = -math.inf

    def watch(found: float | None, bound: float) -> bool:
        nonlocal said_at
        best, bound = (
            min((c for c in (found, known and known.cost) if isinstance(c, float)), default=None),
            max(bound, least),
        )
        if time.monotonic() - said_at >= _REPORT_INTERVAL:
            said_at = time.monotonic()
            say(
                f"searching: cost {best:.6g}, gap {1 - bound / best:.2%}"
                if best
                else "searching: no plan yet"
            )
        return best is not None and best * (1 - RELATIVE_GAP) <= bound

    return watch
