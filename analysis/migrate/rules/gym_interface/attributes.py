"""Wrappers no longer hand on every attribute, and `render` takes no arguments."""

from __future__ import annotations

import ast

from ....findings import Place
from ... import gym_names, syntax
from ...survey.contacts import Contact
from .plan import Plan
from .receivers import Receivers

TOPIC = "attributes behind wrappers"
RENDERING = "rendering"
# Gone altogether; `gym-removed` reports them.
REMOVED = ("reward_range", "monitor")


def convert_attribute(plan: Plan, receivers: Receivers, node: ast.Attribute) -> None:
    seen = receivers.seen(plan.source, node)
    wrapped = [contact for contact in seen if len(contact.layers) > 1]
    name = node.attr
    if not wrapped or name.startswith("__") or name in REMOVED:
        return
    if name == "env":
        # `make` put at most one wrapper around an environment, and now puts three.
        are_made = [contact.layers[0].kind == "made" and len(contact.layers) == 2 for contact in seen]
        if all(are_made) and isinstance(node.ctx, ast.Load):
            plan.respell(TOPIC, node, "env$", "unwrapped")
        elif any(are_made):
            plan.object("doubt", node, "takes `.env` of what `make` gave, which is now another wrapper")
        return
    if isinstance(node.ctx, ast.Load) or isinstance(plan.source.parent(node), ast.AugAssign):
        hidden = [contact for contact in wrapped if contact.holder and name not in gym_names.WRAPPER_API]
    else:
        hidden = [one for one in wrapped if one.layers[0].was_bare and name not in gym_names.WRAPPER_API]
    if not hidden:
        return
    if others := [contact.layers[0] for contact in seen if contact.layers[0].kind == "plain"]:
        plan.object(
            "harm", node, f"takes `{name}` of a wrapped environment and of a `{others[0].name}` alike"
        )
    elif all(_is_innermost(receivers, contact) for contact in seen):
        plan.respell(TOPIC, node, rf"{name}$", f"unwrapped.{name}")
    elif isinstance(node.ctx, ast.Load):
        _ask_the_wrappers(plan, node)
    else:
        plan.object("doubt", node, f"changes `{name}` through a wrapper")


def convert_unseen(plan: Plan, node: ast.Attribute) -> None:
    """For an environment whose wrappers are not known."""
    is_kept = (
        node.attr in (*gym_names.WRAPPER_API, *REMOVED, "seed", "get_wrapper_attr") or node.attr[0] == "_"
    )
    if isinstance(node.ctx, ast.Load) and not is_kept:
        _ask_the_wrappers(plan, node)


def _ask_the_wrappers(plan: Plan, node: ast.Attribute) -> None:
    plan.respell(
        TOPIC, node, rf"{node.attr}$", f"get_wrapper_attr({syntax.quoted(plan.source, node, node.attr)})"
    )


def _is_innermost(receivers: Receivers, contact: Contact) -> bool:
    """Whether no wrapper can be the one that has the attribute, not even one that is out of sight."""
    *wrappers, _ = contact.layers
    for layer in wrappers:
        own = receivers.classes.of_layer(layer)
        is_concrete = own and any(base.startswith("gym.wrappers.") for base in own.gym_bases)
        if is_concrete or (layer.kind != "class" and not layer.place and layer.name != "TimeLimit"):
            return False
    return contact.holder == len(wrappers) or contact.layers[0].was_bare


def convert_render(plan: Plan, receivers: Receivers, call: ast.Call, contacts: list[Contact]) -> list[Place]:
    """Gives the calls of `make` whose environments must now be told to draw into arrays."""
    assert isinstance(call.func, ast.Attribute)
    owners = [
        next((at for at, layer in enumerate(contact.layers) if _draws_itself(receivers, layer.place)), None)
        for contact in contacts
    ]
    if all(owner == 0 for owner in owners) or not (call.args or call.keywords):
        return []
    if all(owner == len(contact.layers) - 1 for owner, contact in zip(owners, contacts, strict=True)):
        plan.respell(RENDERING, call.func, "render$", "unwrapped.render")
        return []
    given = {keyword.arg: keyword.value for keyword in call.keywords}
    mode, statement = next(iter(call.args), given.get("mode")), plan.source.parent(call)
    if getattr(given.get("close"), "value", None) is True and isinstance(statement, ast.Expr):
        plan.remove(RENDERING, statement)
        return []
    plan.reword(RENDERING, call, call.func, "()")
    wanted = getattr(mode, "value", None) if mode else "human"
    makes = [layer.place for contact in contacts for layer in contact.layers if layer.kind == "made"]
    if wanted == "rgb_array" and makes and all(makes) and all(owner is None for owner in owners):
        return list(filter(None, makes))
    if wanted != "human" and not isinstance(statement, ast.Expr | ast.Return):
        plan.object("doubt", call, "needs a picture, whose `render_mode` must now be given to `make`")
    return []


def _draws_itself(receivers: Receivers, place: Place | None) -> bool:
    own = receivers.classes.at(place)
    return bool(own and own.method("render"))
