"""The routes outside /api/v1: health checks and metrics."""

import asyncio
import time
from collections import Counter

from flask import Response, g, request

from flowkeel import schema
from flowkeel.control.identity import Identity
from flowkeel.control.readings import Readings
from flowkeel.control.service import Service
from flowkeel.control.store import Store
from flowkeel.control.web.bridge import Bridge
from flowkeel.control.web.metrics import CONTENT_TYPE, Metrics, Scrape
from flowkeel.control.web.routing import Routes, reply
from flowkeel.errors import UnavailableError

_LOOP_TIMEOUT = 5.0


def add_monitoring(
    routes: Routes, bridge: Bridge, store: Store, service: Service, readings: Readings, identity: Identity
) -> None:
    registry = Metrics()

    @routes.app.after_request
    def count(response: Response) -> Response:
        registry.count_request(request.endpoint, response.status_code, time.monotonic() - g.began)
        return response

    def health(*, must_lead: bool) -> Response:
        """Anybody may ask, so it names nothing."""
        try:
            bridge.unguarded(asyncio.sleep(0), _LOOP_TIMEOUT)
            state = schema.Health(role="leader" if store.role.leading else "standby", alive=True)
        except TimeoutError:
            state = schema.Health(role="leader" if store.role.leading else "standby", alive=False)
        return reply(state, 200 if state.alive and (state.role == "leader" or not must_lead) else 503)

    @routes.add("GET", "/liveness", "nothing", returns=schema.Health, otherwise=503)
    def liveness() -> Response:
        """Whether the loop that decides failovers runs"""
        return health(must_lead=False)

    @routes.add("GET", "/readiness", "nothing", returns=schema.Health, otherwise=503)
    def readiness() -> Response:
        """Whether this controller also leads, and so takes requests"""
        return health(must_lead=True)

    async def scrape(tenant: str | None) -> Scrape:
        counters = await readings.everything(tenant)
        return Scrape(
            await service.status(tenant), counters, Counter() if tenant else await readings.events()
        )

    @routes.add("GET", "/metrics", "read", returns="text/plain", for_tenants=True)
    def metrics() -> Response:
        """Metrics for Prometheus"""
        try:
            found = bridge.wait(scrape(g.tenant))
        except UnavailableError:
            found = Scrape(schema.Status(chains=[], nodes=[]), {}, Counter())
        if g.tenant:
            return Response(found.render(), content_type=CONTENT_TYPE)
        return Response(
            registry.render(found, identity.expires, leading=store.role.leading), content_type=CONTENT_TYPE
        )
