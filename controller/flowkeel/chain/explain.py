"""Turns pydantic's errors into the words of someone who wrote a chain file."""

from difflib import get_close_matches
from typing import get_args

from pydantic import ValidationError
from pydantic_core import ErrorDetails

from flowkeel.chain.fields import Location, Model, NestedError
from flowkeel.chain.functions import FUNCTION_KINDS, TYPE_NAMES
from flowkeel.chain.model import Chain

_EXPECTED = {
    "model_type": "keys and values",
    "dict_type": "keys and values",
    "tuple_type": "a list",
    "string_type": "a single value",
    "int_type": "a whole number",
    "int_parsing": "a whole number",
    "bool_type": "true or false",
    "bool_parsing": "true or false",
}


def explain(error: ValidationError, root: type[Model] = Chain) -> list[tuple[Location, str]]:
    """Each fault once: where it is in the document, and what is wrong."""
    details = error.errors()
    # A misspelt key is also missing, and a list whose only item is wrong is also too short.
    meant = {
        (*d["loc"][:-1], _nearest_key(d["loc"], root)) for d in details if d["type"] == "extra_forbidden"
    }
    parents = {d["loc"][:length] for d in details for length in range(len(d["loc"]))}
    echoes = {"missing": meant, "too_short": parents}
    return [_explain(d, root) for d in details if d["loc"] not in echoes.get(d["type"], ())]


def _explain(detail: ErrorDetails, root: type[Model]) -> tuple[Location, str]:
    location = _without_kind(tuple(part for part in detail["loc"] if part != "[key]"))
    if detail["type"] == "missing":
        return location, _within(location[:-1], f"the key {location[-1]!r} is missing")
    if detail["type"] == "extra_forbidden":
        nearest = _nearest_key(detail["loc"], root)
        hint = (
            f"did you mean {nearest!r}?" if nearest else f"expected {', '.join(_keys(detail['loc'], root))}"
        )
        return location, _within(location[:-1], f"unknown key {location[-1]!r}; {hint}")
    if detail["type"] == "function_kind" and isinstance(detail["input"], dict) and "type" in detail["input"]:
        location = (*location, "type")
        message = f"{_show(detail['input']['type'])} is not {TYPE_NAMES}"
        return location, _within(location, message)
    cause = detail.get("ctx", {}).get("error")
    if isinstance(cause, NestedError):
        location += cause.location
    return location, _within(location, str(cause) if cause else _bad_value(detail))


def _bad_value(detail: ErrorDetails) -> str:
    context = detail.get("ctx", {})
    if detail["type"] == "too_short":
        return "the list is empty"
    if detail["type"] == "too_long":
        return f"more than {context['max_length']} items"
    if detail["type"] == "function_kind":
        return detail["msg"]
    expected = _EXPECTED.get(detail["type"]) or detail["msg"].removeprefix("Input should be ")
    if detail["type"] in ("greater_than_equal", "less_than_equal", "less_than"):
        expected = f"a number {expected}"
    return f"expected {expected}, found {_show(detail['input'])}"


def _show(value: object) -> str:
    if isinstance(value, dict | list):
        return "a list" if isinstance(value, list) else "keys and values"
    return "nothing" if value is None else repr(value)[:80]


def _keys(location: Location, owner: type[Model]) -> list[str]:
    """The keys that may stand where the last one of `location` does."""
    if location[0] == "functions" and len(location) > 3:
        owner, location = FUNCTION_KINDS[str(location[2])], location[3:]
    for part in location[:-1]:
        if field := owner.model_fields.get(str(part)):
            owner = _model_in(field.annotation) or owner
    return [field.alias or name for name, field in owner.model_fields.items()]


def _model_in(annotation: object) -> type[Model] | None:
    if isinstance(annotation, type) and issubclass(annotation, Model):
        return annotation
    return next(filter(None, map(_model_in, get_args(annotation))), None)


def _nearest_key(location: Location, root: type[Model]) -> str:
    return next(iter(get_close_matches(str(location[-1]).lower(), _keys(location, root), n=1)), "")


def _without_kind(location: Location) -> Location:
    """pydantic names the kind of a function after its index; the document does not."""
    return location[:2] + location[3:] if location[:1] == ("functions",) else location


def _within(location: Location, message: str) -> str:
    path = "".join(f"[{part}]" if isinstance(part, int) else f".{part}" for part in location)
    return f"{path[1:]}: {message}" if path else message
