"""The `bench` command. Like the others, it imports its machinery only when it runs."""

import os
import signal
import sys
from importlib.util import find_spec
from pathlib import Path
from typing import Annotated

import typer

from flowkeel.cli.common import Json, print_json
from flowkeel.errors import InputError


def bench(
    measures: Annotated[
        list[str] | None,
        typer.Argument(
            metavar="[MEASURE]...",
            help="nat, scale, new-flows, protected, chain, latency, threads, live, rollback, memory, rules, "
            "flows, private, dpi, sharing, scaling, redirection, placement, controller or failover; "
            "else all.",
        ),
    ] = None,
    runs: Annotated[
        int | None,
        typer.Option(
            metavar="N", min=1, max=1000, help="Runs of each contender. Each measure has a default."
        ),
    ] = None,
    fastclick: Annotated[
        Path | None, typer.Option(metavar="PATH", help="FastClick's install prefix, or its `click`.")
    ] = None,
    click: Annotated[
        Path | None, typer.Option(metavar="PATH", help="For live: Click's install prefix, or its `click`.")
    ] = None,
    graph: Annotated[
        Path | None, typer.Option(metavar="FILE", help="For nat: another graph that prints its Mpps.")
    ] = None,
    classbench: Annotated[
        Path | None, typer.Option(metavar="FILE", help="For rules: a ClassBench file, not generated rules.")
    ] = None,
    capture: Annotated[
        Path | None, typer.Option(metavar="FILE", help="For sharing and redirection: real traffic.")
    ] = None,
    observe: Annotated[
        int,
        typer.Option(
            metavar="SECONDS", min=1, max=86_400, help="For failover: time to watch for false alarms."
        ),
    ] = 10,
    plots: Annotated[
        Path | None, typer.Option(metavar="DIR", help="Also draw the results there, as SVG.")
    ] = None,
    as_json: Json = False,
) -> None:
    """Measure speed, memory and failover. Exits with 1 if a target is missed or a run fails."""
    import tempfile

    from flowkeel.bench import suite
    from flowkeel.bench.classbench import parse
    from flowkeel.bench.context import Context
    from flowkeel.bench.rules import FEW_RULES
    from flowkeel.hosts import find_host
    from flowkeel.rules.sources import Source

    names = suite.choose(measures or [])
    for flag, file in (("--graph", graph), ("--capture", capture)):
        if file and not (file.is_file() and os.access(file, os.R_OK)):
            raise InputError(f"{flag}: {file} is not a readable file")
    filters = parse(Source.read(classbench)) if classbench else []
    if classbench and len(filters) <= FEW_RULES:
        raise InputError(f"--classbench: {classbench} must have more than {FEW_RULES} rules")
    if plots:
        _prepare_plots(plots)
    for number in (signal.SIGTERM, signal.SIGHUP):
        signal.signal(number, signal.default_int_handler)
    with tempfile.TemporaryDirectory(prefix="flowkeel-bench-") as scratch:
        context = Context(
            fastclick=fastclick and _program("--fastclick", fastclick),
            click=click and _program("--click", click),
            driver=find_host().program,
            scratch=Path(scratch),
            say=lambda step: print(step, file=sys.stderr, flush=True),
            runs=runs,
            graph=graph and graph.absolute(),
            capture=capture and capture.absolute(),
            classbench=filters,
            observe=observe,
        )
        report = suite.run(names, context)
    if as_json:
        print_json(report.document())
    else:
        print(report.text())
    if plots:
        from flowkeel.bench.plots import draw

        for path in draw(report, plots):
            context.say(f"Drew {path}")
    raise typer.Exit(0 if report.passed else 1)


def _prepare_plots(directory: Path) -> None:
    """Before the runs, which would otherwise be wasted."""
    if find_spec("matplotlib") is None:
        raise InputError("--plots needs Matplotlib: pip install 'flowkeel[plots]'")
    try:
        directory.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise InputError(f"--plots: cannot make the directory {directory}: {error.strerror}") from None
    if not os.access(directory, os.W_OK):
        raise InputError(f"--plots: cannot write in {directory}")


def _program(option: str, path: Path) -> Path:
    program = path / "bin" / "click" if path.is_dir() else path
    if not (program.is_file() and os.access(program, os.X_OK)):
        raise InputError(f"{option}: {program} is not a program; give the install prefix or its bin/click")
    return program.absolute()
