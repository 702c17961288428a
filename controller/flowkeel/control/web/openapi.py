"""Completes the OpenAPI document. APIFlask describes what routes take, and this what they answer."""

from collections.abc import Mapping
from typing import Any, TypedDict

from pydantic import BaseModel
from pydantic.json_schema import models_json_schema

from flowkeel import schema


class Traits(TypedDict, total=False):
    returns: type[BaseModel] | tuple[type[BaseModel], ...] | str
    """A model, one of several, or the media type of some text. Without it, the reply is 204."""
    otherwise: int
    """Another status that has the same body."""
    long: bool
    """It honours `Prefer: respond-async`."""
    conditional: bool
    """It honours If-Match and If-None-Match."""
    large: bool
    """It carries a chain's files."""
    for_tenants: bool
    """A tenant's token may use it, and sees only what is that tenant's."""


_ERRORS = {
    400: "The request is not HTTP, or its body not JSON.",
    401: "The token is missing or wrong.",
    403: "The token may not do this.",
    404: "A name refers to nothing.",
    409: "The present state forbids it, or it failed.",
    412: "The chain is not at the revision that the request expects.",
    413: "The body is too large.",
    422: "The request is not valid.",
    429: "Too many requests wait already.",
    431: "The headers are too large.",
    503: "A node or the store does not answer, or this controller does not lead.",
}
_CONDITIONS = {
    "If-Match": "Only if the chain has this ETag or revision, in quotes.",
    "If-None-Match": "With *, only if there is no such chain.",
}
_PREFER = {"Prefer": "With respond-async, the reply is 202 and an operation to follow."}


def complete(spec: Any, routes: Mapping[str, Traits], needs: Mapping[str, str]) -> Any:
    models: list[type[BaseModel]] = [schema.ErrorReply, schema.Operation, schema.HistoryEntry]
    models += [model for traits in routes.values() for model in _models(traits)]
    _, parts = models_json_schema(
        [(model, "serialization") for model in models], ref_template="#/components/schemas/{model}"
    )
    components = spec["components"]
    components["schemas"].pop("ValidationError", None)
    components["schemas"].pop("HTTPError", None)
    components["schemas"].update(parts["$defs"])
    components["securitySchemes"] = {"token": {"type": "http", "scheme": "bearer"}}
    components["responses"] = {str(code): _json(why, schema.ErrorReply) for code, why in _ERRORS.items()}
    for methods in spec["paths"].values():
        for operation in methods.values():
            _describe(operation, routes[operation["operationId"]], needs[operation["operationId"]])
    return spec


def _describe(operation: dict[str, Any], traits: Traits, needs: str) -> None:
    returns = traits.get("returns")
    if returns is None:
        responses = {"204": {"description": "Done."}}
    elif returns == "text/event-stream":
        fields = {name: {"type": "string"} for name in ("id", "data")}
        responses = {"200": _content("Events like this.", returns, {"type": "object", "properties": fields})}
    elif isinstance(returns, str):
        responses = {"200": _content("Text.", returns, {"type": "string"})}
    else:
        responses = {"200": _json("Done.", *_models(traits))}
    if "otherwise" in traits:
        responses[str(traits["otherwise"])] = _json("It is not so.", *_models(traits))
    codes, headers = {400, 431}, dict[str, str]()
    if needs != "nothing":
        operation["security"] = [{"token": []}]
        whose = {"read": "either", "admin": "the admin"}.get(needs, f"a {needs}'s")
        operation["description"] = (
            f"Needs {whose} token{', or the like of a tenant' * traits.get('for_tenants', False)}."
        )
        codes |= {401, 403, 404, 409, 422, 429, 503}
    if "requestBody" in operation:
        operation["requestBody"]["required"] = True
        codes.add(413)
    if traits.get("conditional"):
        headers |= _CONDITIONS
        codes.add(412)
    if traits.get("long"):
        headers |= _PREFER
        responses["202"] = _json("Begun. Location names the operation.", schema.Operation)
    operation["parameters"] = operation.get("parameters", []) + [
        {"in": "header", "name": name, "description": meaning, "schema": {"type": "string"}}
        for name, meaning in headers.items()
    ]
    refusals = {str(code): {"$ref": f"#/components/responses/{code}"} for code in sorted(codes)}
    operation["responses"] = responses | refusals


def _models(traits: Traits) -> tuple[type[BaseModel], ...]:
    returns = traits.get("returns", ())
    return () if isinstance(returns, str) else returns if isinstance(returns, tuple) else (returns,)


def _json(description: str, *models: type[BaseModel]) -> dict[str, Any]:
    choices = [{"$ref": f"#/components/schemas/{model.__name__}"} for model in models]
    return _content(description, "application/json", {"anyOf": choices} if choices[1:] else choices[0])


def _content(description: str, media_type: str, shape: object) -> dict[str, Any]:
    return {"description": description, "content": {media_type: {"schema": shape}}}
