"""The typed client, with the routes for providers and tenants."""

from base64 import b64encode
from collections.abc import Mapping
from urllib.parse import quote

from flowkeel.client import Client
from flowkeel.provider import messages, schema
from flowkeel.provider.model import Provider, Tenant


class ProviderClient(Client):
    def provider(self) -> schema.ProviderStatus:
        return self._get(schema.ProviderStatus, "/provider")

    def apply_provider(
        self, provider: Provider, *, discard_state: bool = False, dry_run: bool = False
    ) -> schema.Outcome:
        body = {"spec": provider.document(), "discard_state": discard_state, "dry_run": dry_run}
        return self._operate(schema.Outcome, "PUT", "/provider", body)

    def pop_token(self, pop: str) -> schema.NewToken:
        """The PoP's earlier one stops working."""
        return self._operate(schema.NewToken, "POST", f"/pops/{quote(pop, safe='')}/token", None)

    def tenants(self) -> list[schema.TenantStatus]:
        return self._get(schema.Tenants, "/tenants").tenants

    def tenant(self, name: str) -> schema.TenantStatus:
        return self._get(schema.TenantStatus, _path(name))

    def apply_tenant(
        self,
        tenant: Tenant,
        files: Mapping[str, bytes],
        *,
        discard_state: bool = False,
        dry_run: bool = False,
    ) -> schema.Outcome:
        body = {
            "spec": tenant.document(),
            "files": {path: b64encode(each).decode() for path, each in files.items()},
        }
        options = {"discard_state": discard_state, "dry_run": dry_run}
        return self._operate(schema.Outcome, "PUT", _path(tenant.name), {**body, **options})

    def delete_tenant(self, name: str) -> None:
        self._request("DELETE", _path(name))

    def new_token(self, tenant: str, access: str, gateway: str | None = None) -> schema.NewToken:
        return self._operate(
            schema.NewToken, "POST", _path(tenant, "tokens"), {"access": access, "gateway": gateway}
        )

    def tokens(self, tenant: str) -> list[schema.TokenInfo]:
        return self._get(schema.TokenList, _path(tenant, "tokens")).tokens

    def revoke(self, tenant: str, key: str) -> None:
        self._request("DELETE", _path(tenant, "tokens", key))

    def report_gateway(self, report: messages.GatewayReport) -> messages.GatewayOrders | None:
        return self._operate(
            messages.GatewayReply, "POST", "/reports/gateway", report.model_dump(mode="json")
        ).orders

    def report_pop(self, report: messages.PopReport) -> messages.PopOrders | None:
        return self._operate(messages.PopReply, "POST", "/reports/pop", report.model_dump(mode="json")).orders


def _path(*parts: str) -> str:
    return "/tenants/" + "/".join(quote(part, safe="") for part in parts)
