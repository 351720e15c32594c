"""`graphwright.rules`: what the optimizer's rules are and why each is right."""

from collections.abc import Iterable

from graphwright.passes.rewrite.rule import RuleInfo
from graphwright.passes.rewrite.selection import RuleSource, find_rules, gather_rules
from graphwright.passes.rules.catalogue import BUILT_IN


def rules(name: str | None = None, *, rules: Iterable[RuleSource] = ()) -> list[RuleInfo]:
    """All the rules in the order in which they are tried, or the rule or set of that name.

    `rules` are your own, or Python files that define them.
    """
    every = sorted(gather_rules(BUILT_IN, rules), key=lambda rule: rule.priority)
    return [rule.info for rule in (every if name is None else find_rules(every, name))]
