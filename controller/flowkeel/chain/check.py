"""Has the driver configure a graph without opening a device, and traces its errors to the user's files."""

import re
import subprocess
import tempfile
from pathlib import Path

from flowkeel.chain.composer import Graph, compose, example_node
from flowkeel.chain.loader import ChainFile
from flowkeel.errors import FlowkeelError, InputError, Problem
from flowkeel.hosts import GRAPH_FILE, ClickHost, stage

_TIMEOUT = 60
_PLACE = re.compile(r"(?P<file>[^:]+):(?P<line>\d+): (?P<message>.*)")
_SHIPPED_PLACE = re.compile(r"(?P<file>files/[0-9a-f]+/[\w.-]+):(?P<line>\d+): (?P<message>.*)")


def check_graph_file(path: Path, host: ClickHost) -> None:
    try:
        path.open("rb").close()
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror}") from None
    if problems := _run(host, str(path), Path.cwd()):
        raise InputError(f"{path} is not valid", problems)


def check_chain(source: ChainFile, host: ClickHost) -> None:
    bundle = source.bundle
    graph = compose(bundle, example_node(bundle.chain))
    with tempfile.TemporaryDirectory(prefix="flowkeel-") as name:
        stage(Path(name), graph.text, bundle.shipped_files(), key="0" * 32)
        problems = _run(host, GRAPH_FILE, Path(name))
    if problems:
        raise source.invalid([_trace(problem, source, graph) for problem in problems])


def _run(host: ClickHost, file: str, directory: Path) -> list[Problem]:
    try:
        result = subprocess.run(
            host.check_command(file),
            cwd=directory,
            env=host.environment(directory),
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            errors="replace",
            timeout=_TIMEOUT,
            check=False,
        )
    except subprocess.TimeoutExpired:
        raise FlowkeelError(f"{host.program} did not finish its check in {_TIMEOUT} s") from None
    if result.returncode == 0:
        return []
    lines = result.stderr.splitlines() or [f"{host.program} ended with status {result.returncode}"]
    return [_parse(line) for line in lines if line.strip()]


def _parse(line: str) -> Problem:
    match = _PLACE.fullmatch(line)
    return Problem(match["message"], match["file"], int(match["line"])) if match else Problem(line.strip())


def _trace(problem: Problem, source: ChainFile, graph: Graph) -> Problem:
    originals = {source.bundle.shipped_path(n): str(source.path.parent / n) for n in source.bundle.files}
    # The innermost place is the one to mend: a rule's line, not that of the element that read it.
    inner = _SHIPPED_PLACE.search(str(problem))
    if inner and inner["file"] in originals:
        return Problem(inner["message"], originals[inner["file"]], int(inner["line"]))
    if problem.file == GRAPH_FILE and problem.line and problem.line <= len(graph.origins):
        return source.document.problem(graph.origins[problem.line - 1], problem.message)
    return problem
