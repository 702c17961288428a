"""The routes for providers, tenants, gateways and points of presence. docs/provider.md lists them."""

from typing import Any, TypeVar

from flask import g
from pydantic import BaseModel, ValidationError

from flowkeel import errors
from flowkeel.chain.explain import explain
from flowkeel.chain.fields import Model
from flowkeel.control.provider.deployer import Deployer
from flowkeel.control.provider.registry import Registry
from flowkeel.control.provider.reporting import Reporting
from flowkeel.control.web.bridge import Bridge
from flowkeel.control.web.routing import Routes
from flowkeel.provider import messages, schema
from flowkeel.provider.estate import Holding
from flowkeel.provider.model import Provider, Tenant

_V1 = "/api/v1"
_TENANT = f"{_V1}/tenants/<tenant>"

M = TypeVar("M", bound=Model)


def add_provider(routes: Routes, bridge: Bridge, deployer: Deployer, reporting: Reporting) -> None:
    @routes.add("GET", f"{_V1}/provider", "read", returns=schema.ProviderStatus)
    def get_provider() -> BaseModel:
        """The points of presence"""
        return bridge.call(reporting.provider())

    @routes.add("PUT", f"{_V1}/provider", body=schema.ProviderRequest, returns=schema.Outcome)
    def put_provider(body: schema.ProviderRequest) -> BaseModel:
        """Set the points of presence, and what tenants may have"""
        return bridge.wait(deployer.put_provider(_valid(Provider, body.spec), body))

    @routes.add("GET", f"{_V1}/tenants", "read", returns=schema.Tenants, for_tenants=True)
    def list_tenants() -> BaseModel:
        """Every tenant"""
        return schema.Tenants(tenants=bridge.call(reporting.tenants(g.tenant)))

    @routes.add("GET", _TENANT, "read", returns=schema.TenantStatus, for_tenants=True)
    def get_tenant(tenant: str) -> BaseModel:
        """A tenant's addresses, gateways and chains"""
        return bridge.call(reporting.tenant(tenant))

    @routes.add("PUT", _TENANT, body=schema.TenantRequest, returns=schema.Outcome, for_tenants=True)
    def put_tenant(tenant: str, body: schema.TenantRequest) -> BaseModel:
        """Add a tenant, or change its manifest and functions"""
        spec = _valid(Tenant, body.spec)
        if spec.name != tenant:
            raise errors.InputError(f"the URL names {tenant!r}, but the tenant is called {spec.name!r}")
        return bridge.wait(
            deployer.put_tenant(Holding.of(spec, body.files), body, by_itself=g.tenant is not None)
        )

    @routes.add("DELETE", _TENANT)
    def delete_tenant(tenant: str) -> None:
        """Remove a tenant, with its chains, addresses and tokens"""
        bridge.wait(deployer.delete_tenant(tenant))


def add_registry(routes: Routes, bridge: Bridge, registry: Registry) -> None:
    @routes.add("GET", f"{_TENANT}/tokens", returns=schema.TokenList, for_tenants=True)
    def list_tokens(tenant: str) -> BaseModel:
        """A tenant's tokens, without their secrets"""
        return schema.TokenList(tokens=bridge.call(registry.tokens(tenant)))

    @routes.add(
        "POST", f"{_TENANT}/tokens", body=schema.TokenRequest, returns=schema.NewToken, for_tenants=True
    )
    def new_token(tenant: str, body: schema.TokenRequest) -> BaseModel:
        """Make a token for a tenant, or for one of its gateways"""
        return bridge.call(registry.issue(tenant, body))

    @routes.add("DELETE", f"{_TENANT}/tokens/<key>", for_tenants=True)
    def revoke_token(tenant: str, key: str) -> None:
        """Revoke a token"""
        bridge.call(registry.revoke(tenant, key))

    @routes.add("POST", f"{_V1}/pops/<pop>/token", returns=schema.NewToken)
    def new_pop_token(pop: str) -> BaseModel:
        """Make a PoP's token, in place of its last"""
        return bridge.call(registry.issue_to_pop(pop))

    # Orders are worded on the request's own thread, so that no failover waits for that.
    @routes.add(
        "POST",
        f"{_V1}/reports/gateway",
        "gateway",
        body=messages.GatewayReport,
        returns=messages.GatewayReply,
    )
    def report_gateway(body: messages.GatewayReport) -> BaseModel:
        """A gateway registers, reports its round trips, and gets its redirection map"""
        picture = bridge.call(registry.hear_gateway(g.grant, body))
        return messages.GatewayReply(
            orders=picture.gateway_orders((g.tenant, g.grant.name)) if picture else None
        )

    @routes.add("POST", f"{_V1}/reports/pop", "pop", body=messages.PopReport, returns=messages.PopReply)
    def report_pop(body: messages.PopReport) -> BaseModel:
        """A PoP registers, reports its round trips, and gets its tenants and DNS records"""
        picture = bridge.call(registry.hear_pop(g.grant, body))
        return messages.PopReply(orders=picture.pop_orders(g.grant.name) if picture else None)


def _valid(model: type[M], spec: dict[str, Any]) -> M:
    try:
        return model.model_validate(spec)
    except ValidationError as error:
        problems = [errors.Problem(message) for _, message in explain(error, model)]
        raise errors.InputError(f"the {model.__name__.lower()} is not valid", problems) from None
