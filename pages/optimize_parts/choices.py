"""What the visitor has asked of the optimizer, as keywords for the library and as flags."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from graphwright.pages.shared.commands import input_flags, repeated, target_flags
from graphwright.passes.rewrite.proposal import Unlock
from graphwright.passes.rewrite.rule import RuleInfo
from graphwright.passes.rules.catalogue import PREPARING
from graphwright.workspace.workspace import Version, Workspace

_FOLLOWED = "optimize.followed-version"


@dataclass(frozen=True)
class Choices:
    skip: tuple[str, ...] = ()
    enable: tuple[str, ...] = ()
    only: tuple[str, ...] = ()
    rule_files: tuple[Path, ...] = ()
    opset: int | None = None
    keep: tuple[str, ...] = ()
    boundary: tuple[str, ...] = ()
    fixes_axes: bool = False
    allows_growth: bool = False

    def keywords(self, space: Workspace) -> dict[str, Any]:
        return {
            "skip": self.skip,
            "enable": self.enable,
            "only": self.only,
            "rules": self.rule_files,
            "opset": self.opset,
            "keep": self.keep,
            "boundary": self.boundary,
            "dims": self.fixed_dims(space),
            "max_growth": "unlimited" if self.allows_growth else None,
            "target": space.target_source,
        }

    def flags(self, space: Workspace) -> list[str]:
        dims = (f"{name}={size}" for name, size in self.fixed_dims(space).items())
        return [
            *repeated("--rules", (path.name for path in self.rule_files)),
            *repeated("--only", self.only),
            *repeated("--skip", self.skip),
            *repeated("--enable", self.enable),
            *repeated("--opset", [self.opset] if self.opset else []),
            *repeated("--keep", self.keep),
            *repeated("--boundary", self.boundary),
            *repeated("--dim", dims),
            *(["--max-growth", "unlimited"] if self.allows_growth else []),
            *target_flags(space),
        ]

    def fixed_dims(self, space: Workspace) -> dict[str, int]:
        return space.sizes_for(starting_point(space).model)["dims"] if self.fixes_axes else {}


def starting_point(space: Workspace) -> Version:
    """The version to optimize. For one that this page made, it is the one that it was made from."""
    version = space.version
    return version.parent if version.parent and version.command[0] == "optimize" else version


def choices_of(space: Workspace) -> Choices:
    """Each starting point has its own, since another version has other tensors and opsets."""
    choices: Choices = space.settings.get(_key(space), Choices())
    return choices


def choose(space: Workspace, **changes: Any) -> None:
    space.settings[_key(space)] = replace(choices_of(space), **changes)


def _key(space: Workspace) -> str:
    return f"optimize.choices.{starting_point(space).name}"


def remember_making(space: Workspace) -> None:
    """The chosen version has just been made with the options as they stand."""
    made_with = choices_of(space), space.target_source, choices_of(space).fixed_dims(space)
    space.settings[_making_key(space)] = made_with
    space.settings[_FOLLOWED] = space.version


def follow_version(space: Workspace) -> bool:
    """On choosing a version that this page made, its options come back. Whether they did."""
    if space.settings.get(_FOLLOWED) is space.version:
        return False
    space.settings[_FOLLOWED] = space.version
    if starting_point(space) is space.version or _making_key(space) not in space.settings:
        return False
    space.settings[_key(space)], space.target_source, dims = space.settings[_making_key(space)]
    space.dims.update(dims)
    return True


def is_shown(space: Workspace) -> bool:
    """Whether the options as they stand make the chosen version."""
    if starting_point(space) is space.version:
        return False
    flags = space.version.command[4:]  # After `optimize MODEL -o OUT`.
    return list(flags) == [*choices_of(space).flags(space), *input_flags(space)]


def _making_key(space: Workspace) -> str:
    return f"optimize.made-with.{space.version.name}"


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
            choose(space, allows_growth=True)
