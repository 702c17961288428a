"""A function of the user's own, from a .click file."""

from typing import Annotated, ClassVar

from pydantic import Field

from flowkeel.chain.fields import ElementName, FilePath, FunctionName, Model, Packages, one_or_many
from flowkeel.chain.instances import Instances
from flowkeel.chain.planning import Offerings
from flowkeel.hosts import HostKind


class ClickFunction(Model):
    SCALES: ClassVar[str] = "shared"

    name: FunctionName
    instances: Instances | None = None
    offerings: Offerings = ()
    click: FilePath
    packages: Packages = ()
    packages_for: dict[HostKind, Packages] = Field(default_factory=dict)
    waive: Annotated[tuple[ElementName, ...], one_or_many, Field(max_length=256)] = ()
