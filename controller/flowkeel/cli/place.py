"""`flowkeel place`."""

import sys
from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from flowkeel.cli.common import Json, connect, print_json, print_table
from flowkeel.cli.editing import chain_names
from flowkeel.errors import InputError
from flowkeel.names import printable

if TYPE_CHECKING:
    from flowkeel.planning.plan import Placement
    from flowkeel.planning.problem import Problem


class Solver(StrEnum):
    mip = "mip"
    kariz = "kariz"


def place(
    file: Annotated[
        Path | None, typer.Argument(metavar="[PROBLEM.yaml]", help="A network, offerings and a chain.")
    ] = None,
    solver: Annotated[Solver, typer.Option(help="The exact model, or the heuristic.")] = Solver.mip,
    time_limit: Annotated[
        float, typer.Option(metavar="SECONDS", help="Then the best plan so far is given.")
    ] = 60,
    epsilon: Annotated[float, typer.Option(metavar="E", help="A larger one ends Kariz's search sooner.")] = 1,
    svg: Annotated[Path | None, typer.Option(metavar="FILE", help="Also draw the plan there.")] = None,
    chain: Annotated[
        str | None,
        typer.Option(metavar="NAME", help="Show a running chain's plan instead.", autocompletion=chain_names),
    ] = None,
    quiet: Annotated[bool, typer.Option("--quiet", "-q", help="Show no progress.")] = False,
    as_json: Json = False,
) -> None:
    """Choose, place and route a chain's instances at least cost. Exits with 1 if there is no plan."""
    from pydantic import ValidationError

    from flowkeel.planning.drawing import draw
    from flowkeel.planning.plan import Options
    from flowkeel.planning.problem import Problem
    from flowkeel.planning.solve import solve
    from flowkeel.planning.topologies import load_problem

    try:
        options = Options.model_validate(
            {"solver": solver.value, "time_limit": time_limit, "epsilon": epsilon}
        )
    except ValidationError as error:
        fault = error.errors()[0]
        raise InputError(f"--{str(fault['loc'][0]).replace('_', '-')}: {fault['msg']}") from None
    if svg and not svg.absolute().parent.is_dir():
        raise InputError(f"--svg: there is no folder {svg.parent}")
    if file and not chain:
        problem = load_problem(file)
        plan = solve(
            problem, options, lambda step: None if quiet else print(printable(step), file=sys.stderr)
        )
    elif chain and not file:
        stored = connect().chain_plan(chain)
        problem, plan = Problem.model_validate(stored.problem), stored.plan
    else:
        raise InputError("give either a problem's file or --chain")
    if svg:
        svg.write_text(draw(problem, plan), encoding="utf-8")
    print_json(plan.model_dump()) if as_json else _print(problem, plan)
    if not plan.feasible:
        raise typer.Exit(1)


def _print(problem: "Problem", plan: "Placement") -> None:
    if not plan.feasible:
        print(f"no plan: {printable(plan.reason or '')}")
        return
    quality = (
        "the least possible"
        if plan.status == "optimal"
        else f"and none is below {plan.bound:g}: gap {plan.gap:.2%}"
    )
    print(f"cost {plan.cost:g}, {quality} ({plan.solver}, {plan.seconds:g} s)")

    def copies(stage: int, node: str) -> str:
        return ", ".join(each.node for each in plan.replicas if (each.stage, each.of) == (stage, node)) or "-"

    rows = (
        (e.function, e.node, f"{e.count} {e.offering}", f"{e.throughput:.6g}", copies(e.stage, e.node))
        for e in plan.instances
    )
    print_table(("FUNCTION", "NODE", "INSTANCES", "THROUGHPUT", "REPLICAS"), rows)
    names = ["source", *problem.chain.functions, "target"]
    routes = (
        (
            names[r.stage],
            names[r.stage + 1] if r.kind == "traffic" else "replica",
            f"{r.throughput:.6g}",
            " > ".join(r.path),
        )
        for r in plan.routes
    )
    print_table(("FROM", "TO", "THROUGHPUT", "PATH"), routes)
    if plan.spare:
        print(f"spare: {printable(plan.spare)}")
