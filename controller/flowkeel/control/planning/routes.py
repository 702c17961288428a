"""The routes for placement."""

from flask import Response
from pydantic import BaseModel

from flowkeel.control.planning.planner import Planner
from flowkeel.control.planning.solver import Solvers
from flowkeel.control.web.bridge import Bridge
from flowkeel.control.web.routing import Routes
from flowkeel.planning.plan import ChainPlan, Placement, PlanRequest


def add_planning(routes: Routes, bridge: Bridge, planner: Planner) -> None:
    solvers = Solvers()

    @routes.add("POST", "/api/v1/plans", body=PlanRequest, returns=Placement, long=True)
    def place(body: PlanRequest) -> BaseModel | Response:
        """Solve a placement problem. Nothing is deployed"""
        return bridge.long(solvers.answer(body))

    @routes.add("GET", "/api/v1/chains/<name>/plan", "read", returns=ChainPlan)
    def get_plan(name: str) -> BaseModel:
        """The plan of a chain that states a throughput, with its problem"""
        return bridge.call(planner.plan_of(name))
