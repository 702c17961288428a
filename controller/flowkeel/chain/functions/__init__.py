"""The functions that a chain may have. A new type is a module here, and a line in `BUILTINS`."""

from typing import TYPE_CHECKING, Annotated, Union, get_args

from pydantic import Discriminator, Tag

from flowkeel.chain.fields import Model
from flowkeel.chain.functions import balancer, dpi, firewall, guard, limiter, monitor, nat
from flowkeel.chain.functions.base import Builtin
from flowkeel.chain.functions.own import ClickFunction

BUILTINS: tuple[type[Builtin], ...] = (
    firewall.Firewall,
    monitor.Monitor,
    nat.Nat,
    balancer.Balancer,
    limiter.Limiter,
    guard.Guard,
    dpi.Dpi,
    dpi.Detector,
)

_TYPES = {get_args(model.model_fields["type"].annotation)[0]: model for model in BUILTINS}
TYPE_NAMES = " or ".join(", ".join(_TYPES).rsplit(", ", 1))
FUNCTION_KINDS: dict[str, type[Model]] = {**_TYPES, "click": ClickFunction}


def _function_kind(value: object) -> str | None:
    keys = value if isinstance(value, dict) else getattr(value, "__dict__", {})
    return "click" if "click" in keys else str(keys.get("type"))


if TYPE_CHECKING:
    Function = Builtin | ClickFunction
else:
    Function = Annotated[
        Union[*(Annotated[model, Tag(kind)] for kind, model in FUNCTION_KINDS.items())],
        Discriminator(
            _function_kind,
            custom_error_type="function_kind",
            custom_error_message=f"a function needs 'type' ({TYPE_NAMES}) or 'click' (a file)",
        ),
    ]
