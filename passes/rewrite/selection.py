"""Which rules run: the built-in ones, the user's own, and what the user switched on or off."""

import os
from collections.abc import Container, Iterable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from graphwright.core.errors import InputError, unknown_name
from graphwright.core.io.load import TEXT_SUFFIXES, read_text
from graphwright.core.user_code import definitions_in
from graphwright.passes.rewrite.rule import Rule
from graphwright.passes.rewrite.text_rules import parse_rules

RuleSource = Rule | str | os.PathLike[str]
"""A rule, or a file that defines some: in Python, or in ONNX text."""


def gather_rules(built_in: Sequence[Rule], sources: Iterable[RuleSource]) -> list[Rule]:
    """The user's rules come first, so that they see their pattern before ours change it."""
    own = [r for s in sources for r in ([s] if isinstance(s, Rule) else _rules_in(Path(s)))]
    taken = {name for rule in built_in for name in (rule.name, rule.set)}
    for rule in own:
        if rule.name in taken:
            raise InputError(f"there are two rules named {rule.name!r}")
        taken.add(rule.name)
    return [*own, *built_in]


def _rules_in(path: Path) -> list[Rule]:
    path = path.expanduser()
    if not path.is_file():
        raise InputError(f"cannot open the rules in {path}: there is no such file")
    if path.suffix.lower() in TEXT_SUFFIXES:
        return _text_rules_in(path)
    defined = definitions_in(path)
    rules = list(dict.fromkeys(value for value in defined.values() if isinstance(value, Rule)))
    if not rules:
        raise InputError(f"{path.name} defines no rule; put @graphwright.rule above a function")
    return rules


def _text_rules_in(path: Path) -> list[Rule]:
    try:
        rules = parse_rules(read_text(path, "replace"))
    except InputError as error:
        raise InputError(f"cannot read the rules in {path.name}: {error}") from error
    if not rules:
        raise InputError(f"{path.name} defines no rule")
    return rules


def find_rules(rules: Sequence[Rule], name: str) -> list[Rule]:
    """By the name of a rule, a set or a class, in any letter case, with hyphens or underscores."""
    wanted = name.strip().lower().replace("_", "-")
    found = [rule for rule in rules if wanted in (rule.name.lower(), rule.set, rule.accuracy)]
    if not found:
        raise unknown_name("rule", name, (n for rule in rules for n in (rule.name, rule.set)))
    return found


def select_rules(
    rules: Sequence[Rule],
    only: Iterable[str],
    skip: Iterable[str],
    enable: Iterable[str],
    also_default: Container[str] = (),
) -> list[Rule]:
    """Naming a set in `only` picks its default rules; naming a rule picks it in any case."""
    chosen = {rule for rule in rules if rule.is_default or rule.name in also_default}
    if names := _listed(only):
        groups = [find_rules(rules, name) for name in names]
        chosen = {rule for group in groups for rule in group if rule in chosen or len(group) == 1}
    chosen.update(rule for name in _listed(enable) for rule in find_rules(rules, name))
    chosen.difference_update(rule for name in _listed(skip) for rule in find_rules(rules, name))
    return [rule for rule in rules if rule in chosen]


def with_dormant(
    rules: Sequence[Rule], chosen: Sequence[Rule], skip: Iterable[str], hints: Mapping[str, str]
) -> list[Rule]:
    """Adds the hinted rules that are merely off, to say where they would have fired."""
    decided = {*chosen, *(rule for name in _listed(skip) for rule in find_rules(rules, name))}
    dormant = (rule for rule in rules if rule.name in hints and rule not in decided)
    return [*chosen, *(replace(rule, woken_by=hints[rule.name]) for rule in dormant)]


def _listed(names: Iterable[str]) -> list[str]:
    """Each entry may itself be a list with commas."""
    return [name for entry in names for name in entry.split(",") if name.strip()]
