"""The two popovers that choose the rules, and what they may do."""

from functools import partial
from pathlib import Path

import streamlit as st
from streamlit.delta_generator import DeltaGenerator
from streamlit.runtime.uploaded_file_manager import UploadedFile

from graphwright.api.rules import rules
from graphwright.pages.optimize_parts.choices import (
    UNLIMITED,
    choices_of,
    choose,
    fixing_key,
    is_optional,
    set_member,
    starting_point,
)
from graphwright.pages.shared import safety
from graphwright.pages.shared.settings import linked, setting
from graphwright.pages.shared.uploads import removable, save_uploads, uploader
from graphwright.passes.rewrite.optimize import Optimized
from graphwright.passes.rewrite.raising import highest_opset
from graphwright.passes.rewrite.validity import LOWEST_OPSET
from graphwright.passes.rules.catalogue import FOR_A_DEVICE
from graphwright.workspace.workspace import Workspace

_WIDTH = 400
_RULE_LISTS = ("skip", "enable", "only")


def rules_popover(space: Workspace, result: Optimized | None) -> None:
    choices = choices_of(space)
    known = list(filter(is_optional, result.rules.values())) if result else rules()
    sets = [rule.set for rule in known if rule.is_default]
    on = [*sets, *(rule.name for rule in known if rule.is_default)]
    off = [rule.name for rule in known if not rule.is_default]
    changes = len([*choices.skip, *choices.enable, *choices.only, *choices.rules])
    with _popover("Rules", changes, ":material/rule:"):
        _pick(space, "skip", "Switch off", [*on, *FOR_A_DEVICE], "Rules, or sets of rules")
        _pick(space, "enable", "Switch on", off, "Rules that are off by default")
        _pick(space, "only", "Run only", on + off, "Every rule")
        if safety.is_owner():
            uploader(
                "Your own rules, as Python files. They run on this machine.",
                key="rules-file",
                on_upload=partial(add_rule_files, space),
                type="py",
                accept_multiple_files=True,
            )
            removable(_rule_files(space), key="rules", on_remove=partial(_drop_rule_file, space))
        else:
            safety.explain_key("load Python rules")


def _rule_files(space: Workspace) -> list[Path]:
    return [path for path in choices_of(space).rules if isinstance(path, Path)]


def add_rule_files(space: Workspace, files: list[UploadedFile]) -> None:
    """A file takes the place of an earlier one of its name, which is how a rule is edited."""
    safety.require_owner("load Python rules")
    paths = [*_rule_files(space), *save_uploads(files, space.new_subfolder())]
    choose(space, rules=tuple({path.name: path for path in paths}.values()))


def _drop_rule_file(space: Workspace, path: Path) -> None:
    set_member(space, "rules", path, False)
    built_in = {name for rule in rules() for name in (rule.name, rule.set)}
    for field in _RULE_LISTS:
        for name in set(getattr(choices_of(space), field)) - built_in:
            set_member(space, field, name, False)


def options_popover(space: Workspace) -> None:
    choices, model = choices_of(space), starting_point(space).model
    highest, _ = space.cached(highest_opset, model)
    opsets = range(min(model.opset + 1, LOWEST_OPSET), max(highest, choices.opset or 0) + 1)
    switches = (choices.opset, space.settings.get(fixing_key(space)), choices.max_growth)
    changes = sum(map(bool, switches)) + len(choices.keep) + len(choices.boundary)
    with _popover("Options", changes, ":material/tune:"):
        st.selectbox(
            "Opset",
            [opset for opset in opsets if opset != model.opset],
            index=None,
            placeholder=f"{model.opset}, as it is",
            help="A newer one has operators to fuse into, such as LayerNormalization from 17. "
            "An older one suits an older runtime; operators that it lacks are spelt out.",
            **linked("optimize-opset", choices.opset, lambda new: choose(space, opset=new)),
        )
        st.toggle(
            "Fix the dynamic axes that have a size",
            help="Give them one under Sizes, above. The result then accepts no other.",
            disabled=not space.symbols(model),
            **setting(space, fixing_key(space), False),
        )
        st.toggle(
            "Let the file grow",
            **linked(
                "optimize-grows",
                choices.max_growth == UNLIMITED,
                lambda grows: choose(space, max_growth=UNLIMITED if grows else None),
            ),
        )
        hint = "Click a node or an edge, or type a name"
        _pick(space, "keep", "Tensors to keep under their names", [], hint)
        _pick(space, "boundary", "Boundaries: nothing above them changes", [], hint)


def _popover(title: str, changes: int, icon: str) -> DeltaGenerator:
    label = f"{title} ({changes})" if changes else title
    return st.popover(label, icon=icon, key=f"optimize-{title.lower()}").container(width=_WIDTH)


def _pick(space: Workspace, field: str, label: str, options: list[str], hint: str) -> None:
    """With no options, any name may be typed."""
    chosen = list(getattr(choices_of(space), field))
    st.multiselect(
        label,
        list(dict.fromkeys([*options, *chosen])),
        placeholder=hint,
        accept_new_options=not options,
        select_all=False,
        **linked(f"optimize-{field}", chosen, lambda new: choose(space, **{field: tuple(new)})),
    )
