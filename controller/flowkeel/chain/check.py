"""Has the driver configure a graph without opening a device, and traces its errors to the user's files."""

import re
import tempfile
from collections.abc import Sequence
from pathlib import Path

from flowkeel.chain.bundle import Bundle
from flowkeel.chain.composer import Graph, compose, example_node
from flowkeel.chain.devices import Devices
from flowkeel.chain.loader import ChainFile
from flowkeel.chain.model import NO_NETMAP, ClickFunction
from flowkeel.errors import InputError, Problem
from flowkeel.hosts import GRAPH_FILE, ClickHost, HostKind, find_host, stage

_TIMEOUT = 60
_PLACE = re.compile(r"(?P<file>[^:]+):(?P<line>\d+): (?P<message>.*)")
_SHIPPED_PLACE = re.compile(r"(?P<file>files/\w+/[\w.-]+):(?P<line>\d+): (?P<message>.*)")


_PASS_THROUGH = b"elementclass Function { input[0] -> Null -> [0]output; input[1] -> [1]output }\n"


class _NoDevices(Devices):
    """An upstream host cannot configure a device without opening it, and a driver may lack DPDK."""

    def around_fabric(self, middle: str, mtu: int) -> str:
        return f"Idle -> {middle} -> Discard;"

    def receiver(self, interface: str, mtu: int, *, promiscuous: bool = True) -> str:
        return "Idle"

    def sender(self, interface: str) -> str:
        return "Discard"


def check_graph_file(path: Path, host: ClickHost) -> None:
    try:
        path.open("rb").close()
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror}") from None
    if problems := _run(host, str(path), Path.cwd()):
        raise InputError(f"{path} is not valid", problems)


def check_on_its_hosts(source: ChainFile, prefixes: Sequence[Path] = ()) -> list[str]:
    """Checks a chain on each host that it may use, as far as that is installed. Returns what was left out."""
    chain = source.bundle.chain
    installed = {host.kind: host for host in map(find_host, prefixes)}
    default: HostKind = next(iter(installed), "bundled")
    if chain.io.type == "netmap" and default == "bundled" and None in chain.possible_hosts:
        raise source.invalid([source.document.problem(("io",), f"io: {NO_NETMAP}")])
    kinds = sorted({kind or default for kind in chain.possible_hosts})
    absent = [kind for kind in kinds if kind != "bundled" and kind not in installed]
    for kind in kinds:
        if kind not in absent:
            check_chain(source, installed.get(kind) or find_host())
    if absent == kinds:
        check_chain(source, find_host(), _without_click_functions(source.bundle))
    own = any(isinstance(function, ClickFunction) for function in chain.functions)
    return [
        f"the click functions were not checked on {kind}; give its --click PREFIX" for kind in absent if own
    ]


def _without_click_functions(bundle: Bundle) -> Bundle:
    functions, files = list(bundle.chain.functions), dict(bundle.files)
    for index, function in enumerate(functions):
        if isinstance(function, ClickFunction):
            functions[index] = ClickFunction(
                name=function.name,
                click=function.click,
                instances=function.instances,
                offerings=function.offerings,
            )
            files[function.click] = _PASS_THROUGH
    return Bundle(bundle.chain.model_copy(update={"functions": tuple(functions)}), files)


def check_chain(source: ChainFile, host: ClickHost, bundle: Bundle | None = None) -> None:
    """Checks `bundle`, if given, in place of the file's own."""
    bundle = (bundle or source.bundle).site_bundles[0]
    chain = bundle.chain
    has_devices = host.kind == "bundled" and chain.io.type == "packet"
    devices = None if has_devices else _NoDevices(chain, host.kind)
    graph = compose(bundle, example_node(chain, host=host.kind), devices=devices)
    with tempfile.TemporaryDirectory(prefix="flowkeel-") as name:
        stage(Path(name), graph.text, bundle.shipped_files(host.kind), key="0" * 32)
        problems = _run(host, GRAPH_FILE, Path(name))
    if problems:
        raise source.invalid([_trace(problem, source, graph) for problem in problems])


def _run(host: ClickHost, file: str, directory: Path) -> list[Problem]:
    result = host.check(file, directory, _TIMEOUT)
    if result.returncode == 0:
        return []
    # An upstream host gives the cause on an indented line below the place.
    text = re.sub(r":\n +", ": ", result.stderr).replace("Router could not be initialized!\n", "")
    lines = text.splitlines() or [f"{host.program} ended with status {result.returncode}"]
    return [_parse(line) for line in lines if line.strip()]


def _parse(line: str) -> Problem:
    match = _PLACE.fullmatch(line)
    return Problem(match["message"], match["file"], int(match["line"])) if match else Problem(line.strip())


def _trace(problem: Problem, source: ChainFile, graph: Graph) -> Problem:
    originals = {source.bundle.shipped_path(n): str(source.path.parent / n) for n in source.bundle.files}
    # The innermost place is the one to mend: a rule's line, not that of the element that read it.
    inner = _SHIPPED_PLACE.search(str(problem))
    for path, conversion in source.conversions.items():
        if inner and inner["file"] == source.bundle.shipped_path(path):
            return conversion.locate(int(inner["line"]), inner["message"])
    if inner and inner["file"] in originals:
        return Problem(inner["message"], originals[inner["file"]], int(inner["line"]))
    if problem.file == GRAPH_FILE and problem.line and problem.line <= len(graph.origins):
        return source.document.problem(graph.origins[problem.line - 1], problem.message)
    return problem
