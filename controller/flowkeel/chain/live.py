"""Which changes a running chain can take without losing its state, and what its routers must be told."""

from flowkeel.chain.bundle import Bundle
from flowkeel.chain.classes import switch_arguments, switch_name
from flowkeel.chain.composer import compose, declaration, example_node, switch_declaration
from flowkeel.chain.functions.base import Builtin
from flowkeel.chain.instances import function_of
from flowkeel.chain.model import Chain
from flowkeel.hosts import HostKind


def obstacles(old: Bundle, new: Bundle) -> list[str]:
    """What differs and cannot be changed live. Empty if a reload or a splice takes one chain to the other."""
    before, after = old.chain.without_waivers(), new.chain.without_waivers()
    keys = (key for key, value in before if value != getattr(after, key))
    found = [
        key for key in keys if key not in ("functions", "classes", "instances", "throughput", "planning")
    ]
    found += ["throughput"] if bool(before.throughput) != bool(after.throughput) else []
    same_stages = [stage.name for stage in before.stages] == [stage.name for stage in after.stages]
    if (before.has_instances or after.has_instances or after.throughput) and not same_stages:
        return [*found, "the list of functions, or the most instances of one"]
    if splices(old, new):
        return found + _splice_obstacles(*sorted((old, new), key=lambda bundle: len(bundle.chain.functions)))
    # A chain with no classes has no switches, and a replay would not see the moment of their change.
    reloadable = before.classes and after.classes and after.protection.mode != "rollback"
    found += [] if before.classes == after.classes or reloadable else ["classes"]
    if [(f.name, type(f)) for f in before.functions] != [(f.name, type(f)) for f in after.functions]:
        return [*found, "the list of functions"]
    for first, second in zip(before.functions, after.functions, strict=True):
        live = {"instances", "offerings", *(first.LIVE if isinstance(first, Builtin) else ())}
        found += [f"{first.name}.{k}" for k, value in first if k not in live and value != getattr(second, k)]
    fixed = _fixed_files(old)
    found += [path for path, content in _fixed_files(new).items() if fixed.get(path, content) != content]
    if not found and _rest_of_graph(old) != _rest_of_graph(new):
        found.append("what the functions need of the gateways or the shards")
    return found


def splices(old: Bundle, new: Bundle) -> bool:
    """Whether functions are only added, or only removed, and the rest keep their order."""
    few, many = sorted(([f.name for f in bundle.chain.functions] for bundle in (old, new)), key=len)
    return few != many and few == [name for name in many if name in few]


def _splice_obstacles(small: Bundle, large: Bundle) -> list[str]:
    """Routers of both graphs work together meanwhile, so what they share must be the same."""
    if large.chain.protection.mode == "rollback":
        return ["the list of functions, under rollback"]
    others = {function.name: function for function in large.chain.functions}
    changed = [f.name for f in small.chain.functions if f != others[f.name]]
    changed += [path for path, content in small.files.items() if large.files.get(path, content) != content]
    if not _switches(small.chain).items() <= _switches(large.chain).items() or (
        bool(small.chain.classes) != bool(large.chain.classes)
    ):
        changed.append("classes")
    found = [f"{what} together with the list of functions" for what in changed]
    if small.chain.needs.service_ports != large.chain.needs.service_ports:
        found.append("the service ports")
    return found


def _switches(chain: Chain) -> dict[str, str]:
    names = [stage.name for stage in chain.stages if stage.function and chain.classes]
    return {switch_name(name): ", ".join(switch_arguments(chain, function_of(name))) for name in names}


def configurations(bundle: Bundle) -> dict[str, str]:
    """What to write to the `reload` handler of each element that has one."""
    return {
        name: ", ".join(argument for row in function.arguments(bundle) for argument in row)
        for name, function in _reloadable_stages(bundle.chain)
    } | _switches(bundle.chain)


def changed_functions(old: Bundle, new: Bundle) -> list[str]:
    before = configurations(old)
    changed = [name for name, text in configurations(new).items() if before[name] != text and "@" not in name]
    switches = _switches(new.chain)
    functions = [name for name in changed if name not in switches]
    return functions if functions == changed else [*functions, "the classes"]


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


def _reloadable_stages(chain: Chain) -> list[tuple[str, Builtin]]:
    return [(s.name, s.function) for s in chain.stages if isinstance(s.function, Builtin) and s.function.LIVE]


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
    for name, function in _reloadable_stages(bundle.chain):
        text = text.replace(f"\n{declaration(bundle, function, name)}\n", "\n", 1)
    for name in (stage.name for stage in bundle.chain.stages):
        text = text.replace(f"\n{switch_declaration(bundle.chain, name)}\n", "\n", 1)
    return text
