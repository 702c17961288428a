"""Takes a running chain to its plan, one planned move at a time. It does no I/O, and reads no clock.

Instances are added and removed by their Scaler.
"""

from flowkeel.chain.instances import function_of
from flowkeel.control import moves
from flowkeel.control.effects import Propose
from flowkeel.control.instances.tiers import Aim, Aims
from flowkeel.control.layout import Group, Move, Reason
from flowkeel.errors import ConflictError


def next_step(view: moves.View, aims: Aims) -> Propose | None:
    """None once the layout is as the plan has it. Raises ConflictError while something must be waited for."""
    layout = view.layout
    groups = {function: [g for g in layout.functions if function_of(g.name) == function] for function in aims}
    if layout.move or any(
        len(own) != len(aims[f]) or any(g.weight == 0 for g in own) for f, own in groups.items()
    ):
        raise ConflictError("instances are joining, leaving or moving")
    for function, own in groups.items():
        heads = [group.head for group in own]
        for index, group in enumerate(own):
            if group.head not in aims[function] or group.head in heads[:index]:
                target = min(
                    (node for node in aims[function] if node not in heads), key=lambda n: n not in group.nodes
                )
                # A replica that shares the target's domain makes way.
                for blocker in (
                    n for n in group.nodes[1:] if n != target and not view.policy.apart(target, [n])
                ):
                    return Propose(
                        *moves.replace(view, Move(function=group.name, source=blocker, target=target))
                    )
                return Propose(*moves.switchover(view, group.name, target))
    weighted = tuple(
        group.model_copy(update={"weight": aims[group.instance_of][group.head].weight})
        if group.instance_of
        else group
        for group in layout.functions
    )
    if weighted != layout.functions:
        why = Reason(kind="reweighted", message="flows are divided as the plan has it")
        return Propose(layout.model_copy(update={"epoch": layout.epoch + 1, "functions": weighted}), (why,))
    for function, own in groups.items():
        for group in own:
            if move := _replica_move(view, group, aims[function][group.head]):
                return Propose(*moves.replace(view, move))
    return None


def _replica_move(view: moves.View, group: Group, aim: Aim) -> Move | None:
    for target in (node for node in aim.replicas if node not in group.nodes):
        for source in (node for node in group.nodes[1:] if node not in aim.replicas):
            if view.fits(target, group, source):
                return Move(function=group.name, source=source, target=target)
    return None
