"""The keys of a chain that is deployed by a plan. docs/placement.md is the reference."""

import re
from typing import Annotated

from pydantic import BeforeValidator, Field, WithJsonSchema

from flowkeel.chain.fields import Model, one_or_many
from flowkeel.planning.plan import Solver
from flowkeel.planning.problem import Amount, Offering, Rate, Weights, WithResources


def _megabits(value: object) -> object:
    match = re.fullmatch(r"([0-9]{1,12}(?:\.[0-9]{1,9})?) ?([kMG])bit ?/ ?s", str(value))
    return float(match[1]) * {"k": 1e-3, "M": 1, "G": 1e3}[match[2]] if match else value


Throughput = Annotated[Rate, BeforeValidator(_megabits), WithJsonSchema({"type": ["number", "string"]})]
"""In Mbit/s, or with a unit."""


class FunctionOffering(Offering):
    throughput: Throughput


Offerings = Annotated[tuple[FunctionOffering, ...], one_or_many, Field(max_length=16)]


class Planning(Model):
    solver: Solver = "mip"
    time_limit: Annotated[float, Field(gt=0, le=60)] = 5
    replica: WithResources = WithResources.model_validate({"cpu": 0.1})
    replication: Annotated[Amount, Field(le=100)] = 0.05
    spare: bool = False
    weights: Weights = Weights()
