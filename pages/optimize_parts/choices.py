"""What the visitor has asked of the optimizer."""

from dataclasses import replace
from pathlib import Path
from typing import Any

from graphwright.passes.rewrite.optimize import Optimize
from graphwright.passes.rewrite.proposal import Unlock
from graphwright.passes.rewrite.rule import RuleInfo
from graphwright.passes.rules.catalogue import PREPARING
from graphwright.workspace.version import Version
from graphwright.workspace.workspace import Workspace

UNLIMITED = "unlimited"
_FOLLOWED = "optimize.followed-version"


def starting_point(space: Workspace) -> Version:
    """The version to optimize. For one that this page made, it is the one that it was made from."""
    version = space.version
    return version.parent if version.parent and isinstance(version.step, Optimize) else version


def choices_of(space: Workspace) -> Optimize:
    """Each starting point has its own, since another version has other tensors and opsets."""
    start = starting_point(space)
    own: Optimize = space.settings.get(_key(space), Optimize())
    dims = space.sizes_for(start.model)["dims"] if space.settings.get(fixing_key(space)) else None
    return replace(own, target=space.target_source, dims=dims, inputs=space.inputs)


def choose(space: Workspace, **changes: Any) -> None:
    space.settings[_key(space)] = replace(choices_of(space), **changes)


def _key(space: Workspace) -> str:
    return f"optimize.choices.{starting_point(space).id}"


def fixing_key(space: Workspace) -> str:
    """Of the setting that says whether the axes that have a size are to be fixed."""
    return f"optimize.fixes-axes.{starting_point(space).id}"


def follow_version(space: Workspace) -> bool:
    """On choosing a version that the optimizer made, its options come back. Whether they did."""
    step = space.version.step
    if space.settings.get(_FOLLOWED) == space.version.id:
        return False
    space.settings[_FOLLOWED] = space.version.id
    if not isinstance(step, Optimize):
        return False
    space.settings[_key(space)] = replace(step, stop_after=None, grouped=False, verify=True)
    space.settings[fixing_key(space)] = bool(step.dims)
    space.target_source = step.target if isinstance(step.target, str | Path) else None
    space.dims.update(step.dims or {})
    return True


def is_shown(space: Workspace) -> bool:
    """Whether the options as they stand make the chosen version."""
    return space.version.step == choices_of(space)


def set_member(space: Workspace, field: str, member: object, is_member: bool) -> None:
    """Put something into one of the lists, or take it out."""
    others = [other for other in getattr(choices_of(space), field) if other != member]
    choose(space, **{field: (*others, member) if is_member else tuple(others)})


def is_optional(rule: RuleInfo) -> bool:
    """Raising the opset and the like are steps too, but options cause them."""
    return all(rule.name != step.name for step in PREPARING)


def switch_off(space: Workspace, rule: str) -> None:
    set_member(space, "enable", rule, False)
    set_member(space, "skip", rule, True)


def apply_unlock(space: Workspace, rule: str, unlock: Unlock) -> None:
    match unlock.option:
        case "opset":
            choose(space, opset=unlock.value)
        case "keep" | "boundary":
            set_member(space, unlock.option, unlock.value, False)
        case "enable":
            set_member(space, "skip", rule, False)
            set_member(space, "enable", unlock.value, True)
        case "target":
            space.target_source = None
        case "growth":
            choose(space, max_growth=UNLIMITED)
