"""The chain model as a JSON Schema, with which an editor can complete and check a chain file.

It takes every file that `validate` takes, unless a number is in quotes. It has no rule that spans keys.
"""

from typing import Any

from pydantic.json_schema import GenerateJsonSchema, JsonSchemaValue
from pydantic_core import core_schema

from flowkeel.chain.fields import Matching, Model, none_is_empty, one_or_many
from flowkeel.chain.private import PrivateChain


class _AsWritten(GenerateJsonSchema):
    """Pydantic describes a value after the model's validators have had it; this describes it before."""

    def field_title_should_be_set(self, schema: Any) -> bool:
        return False

    def default_schema(self, schema: core_schema.WithDefaultSchema) -> JsonSchemaValue:
        described = super().default_schema(schema)
        if not isinstance(described.get("default"), bool | int | str):
            described.pop("default", None)
        return described

    def str_schema(self, schema: core_schema.StringSchema) -> JsonSchemaValue:
        return super().str_schema(schema) | {"type": ["string", "number"]}  # `port: 80` is text to the model.

    def function_after_schema(self, schema: core_schema.AfterValidatorFunctionSchema) -> JsonSchemaValue:
        described = super().function_after_schema(schema)
        if isinstance(check := schema["function"]["function"], Matching):
            described = described | {"pattern": f"^(?:{check.pattern})$"}
        return described

    def function_before_schema(self, schema: core_schema.BeforeValidatorFunctionSchema) -> JsonSchemaValue:
        described = super().function_before_schema(schema)
        function = schema["function"]["function"]
        if function is one_or_many.func:
            return {"anyOf": [described["items"], described]}
        if function is none_is_empty.func:
            return {"anyOf": [described, {"type": "null"}]}
        return described

    def model_schema(self, schema: core_schema.ModelSchema) -> JsonSchemaValue:
        described = super().model_schema(schema)
        if hasattr(schema["cls"], "_shorthand"):
            described |= {"type": ["object", "string", "array"], "items": {"type": "string"}}
        if hasattr(schema["cls"], "_bare"):
            described |= {"type": ["object", "null"]}
        if hasattr(schema["cls"], "_count"):
            described |= {"type": ["object", "integer"], "minimum": 1, "maximum": 16}
        return described


def _tidy(schema: Any) -> Any:
    """Pydantic leaves formats that JSON Schema lacks, and a list's bounds under the names of a string's."""
    if isinstance(schema, list):
        return [_tidy(each) for each in schema]
    if not isinstance(schema, dict):
        return schema
    schema = {key: _tidy(value) for key, value in schema.items()}
    if isinstance(schema.get("format"), str) and schema["format"] not in ("ipv4", "ipv6"):
        del schema["format"]
    lists = [each for each in schema.get("anyOf", [schema]) if each.get("type") == "array"]
    for wrong, right in (("minLength", "minItems"), ("maxLength", "maxItems")):
        if lists and wrong in schema:
            lists[0][right] = schema.pop(wrong)
    return schema


def schema_of(model: type[Model], title: str) -> dict[str, Any]:
    schema: dict[str, Any] = _tidy(model.model_json_schema(schema_generator=_AsWritten))
    schema.pop("description", None)
    return {"$schema": _AsWritten.schema_dialect, **schema, "title": title}


def chain_schema() -> dict[str, Any]:
    schema = schema_of(PrivateChain, "Flowkeel chain file")
    schema["required"].remove("private")
    private = schema["$defs"]["Private"]
    private |= {"type": ["object", "boolean", "null"], "not": {"const": False}}
    del private["items"]
    return schema
