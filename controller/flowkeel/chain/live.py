"""Which changes a running chain can take without losing its state, and what its routers must be told."""

from flowkeel.chain.bundle import Bundle
from flowkeel.chain.composer import compose, declaration, example_node
from flowkeel.chain.functions.base import Builtin
from flowkeel.chain.model import Chain
from flowkeel.hosts import HostKind


def obstacles(old: Bundle, new: Bundle) -> list[str]:
    """What differs and cannot be changed live. Empty if `reload` can take one chain to the other."""
    before, after = old.chain.without_waivers(), new.chain.without_waivers()
    found = [key for key, value in before if key != "functions" and value != getattr(after, key)]
    if [(f.name, type(f)) for f in before.functions] != [(f.name, type(f)) for f in after.functions]:
        return [*found, "the list of functions"]
    for first, second in zip(before.functions, after.functions, strict=True):
        live = first.LIVE if isinstance(first, Builtin) else frozenset()
        found += [f"{first.name}.{k}" for k, value in first if k not in live and value != getattr(second, k)]
    fixed = _fixed_files(old)
    found += [path for path, content in _fixed_files(new).items() if fixed.get(path, content) != content]
    if not found and _rest_of_graph(old) != _rest_of_graph(new):
        found.append("what the functions need of the gateways or the shards")
    return found


def configurations(bundle: Bundle) -> dict[str, str]:
    """What to write to the `reload` handler of each element that has one."""
    return {
        function.name: ", ".join(argument for row in function.arguments(bundle) for argument in row)
        for function in _reloadable(bundle.chain)
    }


def changed_functions(old: Bundle, new: Bundle) -> list[str]:
    before = configurations(old)
    return [name for name, text in configurations(new).items() if before[name] != text]


def files(bundle: Bundle) -> dict[str, bytes]:
    """Those that the configurations name, by their place on a node."""
    paths = (path for function in _reloadable(bundle.chain) for path in function.files().values())
    return {bundle.shipped_path(path): bundle.files[path] for path in paths}


def trial_graph(bundle: Bundle, names: list[str], host: HostKind) -> str:
    """The changed elements alone. The rest of the new graph is what already runs, and owns the devices."""
    lines = [] if host == "bundled" else ["require(package flowkeel);"]
    for function in (f for f in _reloadable(bundle.chain) if f.name in names):
        lines.append(declaration(bundle, function))
        lines += [f"Idle -> [{port}]{function.name}[{port}] -> Discard;" for port in (0, 1)]
    return "".join(f"{line}\n" for line in lines)


def _reloadable(chain: Chain) -> list[Builtin]:
    return [function for function in chain.functions if isinstance(function, Builtin) and function.LIVE]


def _fixed_files(bundle: Bundle) -> dict[str, bytes]:
    chain, live = bundle.chain, {f.name: f.LIVE for f in _reloadable(bundle.chain)}
    paths = [
        path
        for (_, index, key, *_), path in chain.files().items()
        if key not in live.get(chain.functions[int(index)].name, ())
    ]
    return {path: bundle.files[path] for path in (*paths, *bundle.libraries)}


def _rest_of_graph(bundle: Bundle) -> str:
    text = compose(bundle, example_node(bundle.chain, host="click")).text
    for function in _reloadable(bundle.chain):
        text = text.replace(f"\n{declaration(bundle, function)}\n", "\n", 1)
    return text
