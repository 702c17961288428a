"""/api/v1. docs/api.md lists the routes."""

import asyncio
import re
from base64 import b64encode
from collections.abc import Callable

from flask import Flask, Response, g, request
from pydantic import BaseModel, ValidationError

from flowkeel import errors, flow_schema, schema
from flowkeel.chain import difference
from flowkeel.chain.bundle import MAX_BUNDLE_BYTES, MAX_LIBRARIES, Bundle
from flowkeel.chain.explain import explain
from flowkeel.chain.imports import import_rules
from flowkeel.chain.model import Chain
from flowkeel.control.background import Background
from flowkeel.control.fleet import Fleet
from flowkeel.control.flows import Flows
from flowkeel.control.handlers import Handlers
from flowkeel.control.identity import Identity
from flowkeel.control.operations import Operations
from flowkeel.control.planning.routes import add_planning
from flowkeel.control.provider.deployer import Deployer
from flowkeel.control.provider.reporting import Reporting
from flowkeel.control.provider.routes import add_provider, add_registry
from flowkeel.control.readings import Readings
from flowkeel.control.revisions import Condition, Revisions
from flowkeel.control.service import Service
from flowkeel.control.store import Store
from flowkeel.control.web.access import Tokens
from flowkeel.control.web.bridge import Bridge, prefers_async
from flowkeel.control.web.dashboard import add_dashboard
from flowkeel.control.web.events import Events
from flowkeel.control.web.monitoring import add_monitoring
from flowkeel.control.web.routing import Routes

_V1 = "/api/v1"
_CHAIN = f"{_V1}/chains/<name>"
_NODE = f"{_V1}/nodes/<node>"
_HANDLER = f"{_CHAIN}/functions/<function>/handlers/<path:handler>"
_REVISION = f"{_CHAIN}/revisions/<int:number>"

Reply = BaseModel | Response


def create_app(store: Store, fleet: Fleet, tokens: Tokens, identity: Identity) -> Flask:
    """Call it on the event loop that the store and the fleet belong to."""

    def owner_of(chain: str) -> str | None:
        return runner.revision.chain.tenant if (runner := fleet.runners.get(chain)) else None

    routes, background = Routes(tokens, lambda: store.role.leading, owner_of), Background(store)
    bridge = Bridge(asyncio.get_running_loop(), store, background)
    service, readings = Service(store, fleet), Readings(store, fleet)
    _add_reports(routes, bridge, service, Events(store, bridge), readings)
    _add_changes(routes, bridge, service, Revisions(store, fleet), owner_of)
    _add_operations(routes, bridge, service, Operations(store, fleet), background)
    _add_handlers(routes, bridge, Handlers(store, fleet))
    _add_flows(routes, bridge, Flows(store, fleet))
    add_monitoring(routes, bridge, store, service, readings, identity)
    add_dashboard(routes)
    add_planning(routes, bridge, fleet.planner)
    deployer = Deployer(fleet, service)
    fleet.chores.append(deployer.reconcile)
    add_provider(routes, bridge, deployer, Reporting(fleet, deployer))
    add_registry(routes, bridge, fleet.registry)
    return routes.app


def _add_reports(
    routes: Routes, bridge: Bridge, service: Service, events: Events, readings: Readings
) -> None:
    @routes.add(
        "GET", f"{_V1}/access", "read", returns=(schema.Caller, schema.TenantCaller), for_tenants=True
    )
    def access() -> Reply:
        """What this token may do"""
        return (
            schema.TenantCaller(access=g.access, tenant=g.tenant)
            if g.tenant
            else schema.Caller(access=g.access)
        )

    @routes.add("GET", f"{_V1}/status", "read", returns=schema.Status, for_tenants=True)
    def status() -> Reply:
        """Every chain and every node"""
        return bridge.call(service.status(g.tenant))

    @routes.add("GET", f"{_V1}/nodes", "read", returns=schema.Nodes)
    def list_nodes() -> Reply:
        """Every node"""
        return schema.Nodes(nodes=bridge.call(service.nodes()))

    @routes.add("GET", _NODE, "read", returns=schema.NodeStatus)
    def get_node(node: str) -> Reply:
        """One node"""
        return bridge.call(service.node(node))

    @routes.add("GET", f"{_V1}/chains", "read", returns=schema.Chains, for_tenants=True)
    def list_chains() -> Reply:
        """Every chain"""
        return schema.Chains(chains=bridge.call(service.chains(g.tenant)))

    @routes.add("GET", _CHAIN, "read", returns=schema.ChainStatus, for_tenants=True)
    def get_chain(name: str) -> Reply:
        """One chain"""
        return bridge.call(service.chain(name))

    @routes.add("GET", f"{_CHAIN}/traffic", "read", returns=schema.ChainTraffic, for_tenants=True)
    def traffic(name: str) -> Reply:
        """Packets and bytes at a chain's sides, and the entries in its functions' tables"""
        return bridge.wait(readings.traffic(name))

    @routes.add("GET", f"{_V1}/history", "read", query=schema.HistoryQuery, returns=schema.History)
    def history(query: schema.HistoryQuery) -> Reply:
        """What changed, and why"""
        return bridge.call(service.history(query.chain, query.limit))

    @routes.add("GET", f"{_V1}/events", "read", query=schema.EventQuery, returns="text/event-stream")
    def stream_events(query: schema.EventQuery) -> Reply:
        """The history as it happens: server-sent events, each with a HistoryEntry as its data"""
        return events.stream(query)


def _add_changes(
    routes: Routes,
    bridge: Bridge,
    service: Service,
    revisions: Revisions,
    owner_of: Callable[[str], str | None],
) -> None:
    outcomes = (schema.ApplyResult, schema.Plan)

    def require_no_tenant(name: str, claimed: str | None = None) -> None:
        if tenant := claimed or owner_of(name):
            raise errors.ConflictError(f"{name} is the chain of a tenant: change the tenant {tenant} instead")

    def change(bundle: Bundle, options: schema.ChangeOptions, condition: Condition) -> Reply:
        require_no_tenant(bundle.chain.name, bundle.chain.tenant)
        if not options.dry_run:
            work = service.apply(bundle, discard_state=options.discard_state, condition=condition)
            return bridge.long(work, chain=bundle.chain.name)
        action = bridge.wait(
            service.rehearse(bundle, discard_state=options.discard_state, condition=condition)
        )
        return plan(bundle).model_copy(update={"action": action})

    def plan(bundle: Bundle) -> schema.Plan:
        current = bridge.call(revisions.current(bundle.chain.name))
        return difference.plan(
            current.bundle if current else None, current.number if current else None, bundle
        )

    @routes.add(
        "PUT", _CHAIN, body=schema.ApplyRequest, returns=outcomes, long=True, conditional=True, large=True
    )
    def apply(name: str, body: schema.ApplyRequest) -> Reply:
        """Deploy or change a chain. With dry_run, the reply is a Plan"""
        return change(_bundle(name, body), body, _condition())

    @routes.add("DELETE", _CHAIN, conditional=True)
    def delete(name: str) -> None:
        """Stop a chain and discard its state"""
        require_no_tenant(name)
        bridge.wait(service.delete(name, _condition()))

    @routes.add("POST", f"{_CHAIN}/diff", body=schema.ChainBundle, returns=schema.Plan, large=True)
    def diff(name: str, body: schema.ChainBundle) -> Reply:
        """How a chain differs from the one that runs"""
        return plan(_bundle(name, body))

    @routes.add("GET", f"{_CHAIN}/revisions", "read", returns=schema.Revisions)
    def list_revisions(name: str) -> Reply:
        """The revisions that are kept"""
        return bridge.call(revisions.all(name))

    @routes.add("GET", _REVISION, "read", returns=schema.Revision)
    def get_revision(name: str, number: int) -> Reply:
        """A revision's chain, and the hashes of its files"""
        _, bundle = bridge.call(revisions.find(name, number))
        return schema.Revision(number=number, spec=bundle.chain.document(), files=bundle.hashes)

    @routes.add("GET", f"{_REVISION}/bundle", returns=schema.ChainBundle)
    def get_bundle(name: str, number: int) -> Reply:
        """A revision with its files, as PUT takes it"""
        _, bundle = bridge.call(revisions.find(name, number))
        files = {path: b64encode(content) for path, content in bundle.files.items()}
        return schema.ChainBundle(spec=bundle.chain.document(), files=files)

    @routes.add("GET", f"{_REVISION}/diff", query=schema.DiffQuery, returns=schema.Plan)
    def diff_revision(name: str, number: int, query: schema.DiffQuery) -> Reply:
        """How a revision differs from the one that runs, or from another"""
        base, old = bridge.call(revisions.find(name, query.base))
        _, new = bridge.call(revisions.find(name, number))
        return difference.plan(old, base, new, f"revision {number}")

    @routes.add(
        "POST",
        f"{_CHAIN}/rollback",
        body=schema.RollbackRequest,
        returns=outcomes,
        long=True,
        conditional=True,
    )
    def rollback(name: str, body: schema.RollbackRequest) -> Reply:
        """Apply an earlier revision, as a new one"""
        _, bundle = bridge.call(revisions.find(name, body.revision or bridge.call(revisions.previous(name))))
        return change(bundle, body, _condition())


def _add_operations(
    routes: Routes, bridge: Bridge, service: Service, operations: Operations, background: Background
) -> None:
    @routes.add("POST", f"{_CHAIN}/pause", returns=schema.ChainStatus)
    def pause(name: str) -> Reply:
        """Suspend automatic failover"""
        return bridge.call(service.set_paused(name, True))

    @routes.add("POST", f"{_CHAIN}/resume", returns=schema.ChainStatus)
    def resume(name: str) -> Reply:
        """Resume automatic failover"""
        return bridge.call(service.set_paused(name, False))

    @routes.add("POST", f"{_CHAIN}/verify", returns=schema.Verdict, long=True)
    def verify(name: str) -> Reply:
        """Compare the copies of every function's state"""
        return bridge.long(operations.verify(name), chain=name)

    @routes.add(
        "POST",
        f"{_CHAIN}/switchover",
        body=schema.SwitchoverRequest,
        returns=schema.SwitchoverResult,
        long=True,
    )
    def switchover(name: str, body: schema.SwitchoverRequest) -> Reply:
        """Move a function to another node"""
        return bridge.long(operations.switchover(name, body.function, body.to), chain=name)

    @routes.add(
        "POST", f"{_CHAIN}/failover", body=schema.FailoverRequest, returns=schema.ChainStatus, long=True
    )
    def failover(name: str, body: schema.FailoverRequest) -> Reply:
        """Evict a node as if it had died"""
        return bridge.long(operations.failover(name, body.node), chain=name)

    @routes.add("POST", f"{_NODE}/drain", returns=schema.NodeStatus, long=True)
    def drain(node: str) -> Reply:
        """Begin to move every role off a node. As an operation, it ends when the node is empty"""
        return bridge.long(operations.empty(node) if prefers_async() else operations.drain(node), node=node)

    @routes.add("POST", f"{_NODE}/undrain", returns=schema.NodeStatus)
    def undrain(node: str) -> Reply:
        """Let a drained node take roles again"""
        return bridge.call(operations.undrain(node))

    @routes.add("GET", f"{_V1}/operations", "read", returns=schema.Operations)
    def list_operations() -> Reply:
        """The latest operations that were answered with 202"""
        return bridge.call(background.all())

    @routes.add(
        "GET", f"{_V1}/operations/<key>", "read", query=schema.OperationQuery, returns=schema.Operation
    )
    def get_operation(key: str, query: schema.OperationQuery) -> Reply:
        """An operation's progress, and then its result"""
        return (bridge.wait if query.wait else bridge.call)(background.find(key, query.wait))


def _add_handlers(routes: Routes, bridge: Bridge, handlers: Handlers) -> None:
    # Even reading is the admin's: a large table holds up a router, and a user's element may show a secret.
    @routes.add("GET", _HANDLER, query=schema.HandlerQuery, returns=schema.HandlerValue)
    def read_handler(name: str, function: str, handler: str, query: schema.HandlerQuery) -> Reply:
        """Read a function's handler on its active node"""
        return bridge.wait(handlers.read(name, function, handler, query.parameter))

    @routes.add("POST", _HANDLER, body=schema.HandlerWrite, returns=schema.HandlerWritten)
    def write_handler(name: str, function: str, handler: str, body: schema.HandlerWrite) -> Reply:
        """Write a function's handler"""
        return bridge.wait(handlers.write(name, function, handler, body))


def _add_flows(routes: Routes, bridge: Bridge, flows: Flows) -> None:
    @routes.add(
        "GET",
        f"{_CHAIN}/flows",
        "read",
        query=flow_schema.FlowQuery,
        returns=flow_schema.FlowPage,
        for_tenants=True,
    )
    def list_flows(name: str, query: flow_schema.FlowQuery) -> Reply:
        """A page of the functions' flows"""
        return bridge.wait(flows.page(name, query))

    @routes.add(
        "POST", f"{_CHAIN}/flows/delete", body=flow_schema.FlowDeletion, returns=flow_schema.FlowsDeleted
    )
    def delete_flows(name: str, body: flow_schema.FlowDeletion) -> Reply:
        """Delete a page of the flows that match"""
        return bridge.wait(flows.delete(name, body))

    @routes.add(
        "GET", f"{_CHAIN}/flows/events", "read", query=flow_schema.FlowFilter, returns=flow_schema.FlowEvents
    )
    def flow_events(name: str, query: flow_schema.FlowFilter) -> Reply:
        """The flows that began or ended since the cursor"""
        return bridge.wait(flows.events(name, query))

    @routes.add("GET", f"{_CHAIN}/drops", "read", returns=flow_schema.Drops, for_tenants=True)
    def drops(name: str) -> Reply:
        """Dropped packets, by node, element and reason"""
        return bridge.wait(flows.drops(name))


def _condition() -> Condition:
    def tags(header: str) -> list[str]:
        """Werkzeug would read a faulty header as no condition."""
        items = [item.strip() for item in request.headers[header].split(",")]
        if not all(re.fullmatch(r'\*|[\w-]+|(W/)?"[^"]*"', item) for item in items):
            raise errors.InputError(f'{header} must be *, or ETags or revisions in quotes, such as "3"')
        return [item.removeprefix("W/").strip('"') for item in items]

    given = request.headers
    return Condition(
        tags("If-Match") if "If-Match" in given else None,
        tags("If-None-Match") if "If-None-Match" in given else (),
    )


def _bundle(name: str, body: schema.ChainBundle) -> Bundle:
    try:
        chain = Chain.model_validate(body.spec)
    except ValidationError as error:
        problems = [errors.Problem(message) for _, message in explain(error)]
        raise errors.InputError("the chain is not valid", problems) from None
    if chain.name != name:
        raise errors.InputError(f"the URL names {name!r}, but the chain is called {chain.name!r}")
    if chain.sites:
        raise errors.InputError("each site is a chain of its own: send one with the key 'site' for each")
    bundle = Bundle(chain, body.files)
    if differing := {*chain.files().values(), *bundle.libraries} ^ set(body.files):
        raise errors.InputError(
            f"'files' must hold exactly the files that the chain names: {min(differing)!r}"
        )
    if sum(map(len, body.files.values())) > MAX_BUNDLE_BYTES:
        raise errors.InputError(f"the chain's files are larger than {MAX_BUNDLE_BYTES >> 20} MiB together")
    if len(bundle.libraries) > MAX_LIBRARIES:
        raise errors.InputError(f"the functions require more than {MAX_LIBRARIES} libraries")
    files = dict(body.files)
    import_rules(chain, files, None, lambda _, message: errors.Problem(message))
    return Bundle(chain, files)
