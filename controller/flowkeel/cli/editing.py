"""Help for whoever types commands and chain files: shell completion, and a schema for editors."""

import enum
import signal
import sys
from collections.abc import Callable, Iterable
from typing import TYPE_CHECKING, Annotated

import typer

from flowkeel.errors import FlowkeelError

if TYPE_CHECKING:
    from flowkeel.schema import Status

_PATIENCE = 2


class Shell(enum.StrEnum):
    BASH = "bash"
    ZSH = "zsh"
    FISH = "fish"


def completion(shell: Annotated[Shell, typer.Argument(help="The shell's name.")]) -> None:
    """Print a shell's completion script. In bash: source <(flowkeel completion bash)"""
    from typer.completion import get_completion_script  # type: ignore[attr-defined]

    print(get_completion_script(prog_name="flowkeel", complete_var="_FLOWKEEL_COMPLETE", shell=shell))


class FileKind(enum.StrEnum):
    chain = "chain"
    provider = "provider"
    tenant = "tenant"
    problem = "problem"


def schema(kind: Annotated[FileKind, typer.Argument(help="The kind of file.")] = FileKind.chain) -> None:
    """Print the JSON Schema of chain files, or of another kind."""
    from flowkeel.chain.fields import Model
    from flowkeel.chain.json_schema import chain_schema, schema_of
    from flowkeel.cli.common import print_json
    from flowkeel.planning.problem import Problem
    from flowkeel.provider.model import ProviderFile, Tenant

    models: dict[str, type[Model]] = {"provider": ProviderFile, "tenant": Tenant, "problem": Problem}
    print_json(schema_of(models[kind], f"Flowkeel {kind} file") if kind in models else chain_schema())


def _from_status(names: Callable[["Status"], Iterable[str]]) -> Callable[[], list[str]]:
    def complete() -> list[str]:
        from flowkeel.client import Client

        signal.signal(signal.SIGALRM, lambda *_: sys.exit())  # A silent controller must not hang the shell.
        signal.alarm(_PATIENCE)
        try:
            return sorted(set(names(Client.from_environment().status())))
        except FlowkeelError:
            return []

    return complete


chain_names = _from_status(lambda status: (chain.name for chain in status.chains))
node_names = _from_status(lambda status: (node.name for node in status.nodes))
chain_or_node_names = _from_status(
    lambda status: [*(chain.name for chain in status.chains), *(node.name for node in status.nodes)]
)
chain_or_function_names = _from_status(
    lambda status: (
        name for chain in status.chains for name in (chain.name, *(each.name for each in chain.functions))
    )
)
