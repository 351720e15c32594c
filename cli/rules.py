"""`graphwright rules`."""

import click

from graphwright.api.rules import rules as list_rules
from graphwright.cli.options import flags_of, json_option
from graphwright.cli.output import print_json, print_table, say
from graphwright.passes.rewrite.optimize import Optimize
from graphwright.passes.rewrite.rule import RuleInfo


@click.command("rules")
@click.argument("name", required=False)
@flags_of(Optimize, "rules")
@json_option
def command(name: str | None, rules: tuple[str, ...], as_json: bool) -> None:
    """List the optimizer's rules, or explain the rule or set NAME."""
    found = list_rules(name, rules=rules)
    if as_json:
        print_json({"rules": [rule.to_json() for rule in found]})
    elif len(found) == 1:
        _explain(found[0])
    else:
        print_table(
            ["Rule", "Set", "Priority", "Class", "What it does"],
            ([r.name, r.set, r.priority.name.lower(), _kind(r), r.summary] for r in found),
        )


def _kind(rule: RuleInfo) -> str:
    return rule.accuracy if rule.is_default else f"{rule.accuracy}, off"


def _explain(rule: RuleInfo) -> None:
    say(f"{rule.name} ({rule.set}, priority {rule.priority.name.lower()}, {_kind(rule)})")
    say(f"\n{rule.explanation}")
    if rule.off_because:
        say(f"\nIt is off by default because {rule.off_because}. Add it with --enable {rule.name}.")
    example = rule.example
    say(f"\nWith {', '.join(filter(None, [example.inputs, example.constants]))}")
    for side in ("before", "after"):
        say(f"\n{side.capitalize()}:")
        say("\n".join(f"  {line}" for line in example.lines(side)))
