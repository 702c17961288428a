"""`type: dpi`, and the `type: detector` that its provider runs. docs/dpi.md is the reference."""

from ipaddress import IPv6Address
from typing import TYPE_CHECKING, Annotated, Literal, Self

from pydantic import Field
from pydantic import model_validator as validator

from flowkeel.chain.fields import AnyAddress, FilePath, Location, NestedError, one_or_many
from flowkeel.chain.functions.base import Builtin, Rows, keywords

if TYPE_CHECKING:
    from flowkeel.chain.bundle import Bundle
    from flowkeel.chain.model import Chain

_Files = Annotated[tuple[FilePath, ...], one_or_many, Field(max_length=256)]
_Mebibytes = Annotated[int, Field(ge=0, le=1 << 20)]
_NO_REPLAY = "no replay could repeat a detector's answers; say 'mode: chain'"

SOURCE_KEYS = ("rules", "block", "watermarks")


class Dpi(Builtin):
    # It is never deployed as it stands, and a private chain is checked in the clear.
    ELEMENT = "{ input -> Null -> output; input[1] -> [1]output }"
    RAW_FILES = True

    type: Literal["dpi"]
    rules: _Files = ()
    block: _Files = ()
    watermarks: _Files = ()
    profile: FilePath | None = None
    variables: Annotated[dict[str, str | int], Field(max_length=1024)] = Field(default_factory=dict)
    probable_cause: bool = False
    reveal: bool = False
    lengths: Annotated[
        tuple[Annotated[int, Field(ge=1, le=16)], ...], one_or_many, Field(min_length=1, max_length=16)
    ] = (4, 8, 16)
    tokens: Literal["window", "delimiter"] = "window"
    window: Annotated[int, Field(ge=1 << 10, le=1 << 20)] = 32 << 10
    cache_mib: _Mebibytes = 0

    @validator(mode="after")
    def _consistent(self) -> Self:
        given = self.model_dump(exclude_defaults=True, exclude={"name", "type"})
        if not given.keys() & {*SOURCE_KEYS, "profile", "cache_mib"}:
            raise NestedError("it needs 'rules', 'block', 'watermarks', 'profile' or 'cache_mib'", "type")
        for key in sorted(given.keys() - {"profile", "cache_mib"}) if self.profile else ():
            raise NestedError("a 'profile' has already settled this", key)
        return self

    def files(self) -> dict[Location, str]:
        found: dict[Location, str] = {("profile",): self.profile} if self.profile else {}
        return found | {(key, n): path for key in SOURCE_KEYS for n, path in enumerate(getattr(self, key))}

    def check(self, chain: "Chain") -> None:
        if "private" not in type(chain).model_fields:
            raise NestedError("only a private chain can have this; add the key 'private'", "type")
        if chain.functions[0] is not self:
            raise NestedError("there can be one, and it must be the first function", "type")
        if chain.protection.mode == "rollback":
            raise NestedError(_NO_REPLAY, "type")

    def arguments(self, bundle: "Bundle") -> Rows:
        return []


class Detector(Builtin):
    ELEMENT = "KeywordDetect"
    LIVE = frozenset({"rules", "signer", "cache_mib", "memory_mib"})
    RAW_FILES = True

    type: Literal["detector"]
    rules: FilePath
    signer: FilePath | None = None
    address: AnyAddress = IPv6Address("fc00::2")
    cache_mib: _Mebibytes = 0
    memory_mib: Annotated[_Mebibytes, Field(ge=16)] = 256

    def files(self) -> dict[Location, str]:
        return {(key,): path for key, path in (("rules", self.rules), ("signer", self.signer)) if path}

    def check(self, chain: "Chain") -> None:
        if self.address.version != 6 or 6 not in chain.inside.versions:
            raise NestedError("gateways reach a detector over IPv6, from the inside", "address")
        if chain.protection.mode == "rollback":
            raise NestedError(_NO_REPLAY, "type")

    def arguments(self, bundle: "Bundle") -> Rows:
        return [
            *([f'{str(key).upper()} "{bundle.shipped_path(path)}"'] for (key,), path in self.files().items()),
            keywords(ADDRESS=self.address, MTU=bundle.chain.inside.mtu, EVE=f"{self.name}.eve.json"),
            keywords(CACHE=f"{self.cache_mib}MiB", MEMORY=f"{self.memory_mib}MiB"),
        ]
