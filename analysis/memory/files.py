"""A memory plan as CSV and as a C header. Whatever a tensor is called, its name stays text."""

import csv
import io
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

from graphwright.analysis.memory.plan import MemoryPlan
from graphwright.analysis.memory.storage import Alias
from graphwright.core.model import Address, NodeId
from graphwright.core.names import Namer

FORMAT = 1
_FORMULA_STARTS = tuple("=+-@\t\r")
_LONGEST_IDENTIFIER = 60


@dataclass(frozen=True, slots=True)
class PlanEntry:
    offset: int
    size: int
    """`bytes`, rounded up to the alignment."""
    bytes: int
    origin: str
    """Its size is "inferred"; "measured" in a run, where no data can change it; or "bounded"."""
    lifelong: bool
    alias: Alias | None

    @property
    def measured(self) -> bool:
        return self.origin == "measured"

    def to_json(self) -> dict[str, object]:
        alias = self.alias and {"kind": self.alias.kind, "of": list(self.alias.of)}
        return {
            "offset": self.offset,
            "size": self.size,
            "bytes": self.bytes,
            "measured": self.measured,
            "origin": self.origin,
            "lifelong": self.lifelong,
            "alias": alias,
        }


def plan_csv(entries: Mapping[str, PlanEntry], unplanned: Mapping[str, str]) -> str:
    text = io.StringIO()
    writer = csv.writer(text)
    writer.writerow(["tensor", "offset", "size", "bytes", "origin", "alias", "alias_of", "format"])
    for name, entry in entries.items():
        alias = [entry.alias.kind, _cell(entry.alias.of[0])] if entry.alias else ["", ""]
        writer.writerow(
            [_cell(name), entry.offset, entry.size, entry.bytes, entry.origin, *alias, FORMAT]
        )
    writer.writerows([_cell(name), "", "", "", "unplanned", "", "", FORMAT] for name in unplanned)
    return text.getvalue()


def _cell(name: str) -> str:
    """A spreadsheet runs what begins like a formula, unless an apostrophe comes first."""
    return f"'{name}" if name.lstrip(" ").startswith(_FORMULA_STARTS) else name


def plan_header(
    name: str,
    plan: MemoryPlan,
    entries: Mapping[str, PlanEntry],
    addresses: Mapping[NodeId, Address],
    remarks: Sequence[str],
) -> str:
    """Valid C99 and C++. All its identifiers begin with the model's name."""
    prefix = re.sub(r"^(?=\d)", "MODEL_", _identifier(name))
    schedule = plan.schedule
    # A plain graph's nodes have names, and are numbered here in running order.
    number = {n: a if isinstance(a, int) else plan.dag.position[n] for n, a in addresses.items()}
    lines = [
        f"/* A static memory plan for {_comment(name)}, made by Graphwright.",
        " * It is safe if each stream runs its nodes in the order below, and keeps every wait.",
        " * Inputs, weights and the kernels' own scratch memory lie outside the arena.",
        *(f" * {_comment(remark)}" for remark in remarks),
        " */",
        f"#ifndef {prefix}_PLAN_H",
        f"#define {prefix}_PLAN_H",
        "",
        f"#define {prefix}_PLAN_FORMAT {FORMAT}",
        f"#define {prefix}_ARENA_BYTES {plan.arena}ULL",
        f"#define {prefix}_ARENA_ALIGNMENT {plan.alignment}",
        f"#define {prefix}_STREAM_COUNT {len(schedule.streams)}",
        "",
        *_offsets(prefix, entries),
        "",
        "/* An alias lies on the bytes of an input of its node. */",
        *_table(
            f"{prefix}_TENSOR",
            "const char *name; unsigned long long offset, size; int is_alias, is_measured;",
            [_tensor_row(tensor, entry) for tensor, entry in entries.items()],
        ),
        "/* A node is its index in the model. Running them in this order keeps every wait. */",
        *_table(
            f"{prefix}_NODE",
            "int node, stream;",
            [f"{number[node]}, {schedule.stream_of[node]}" for node in schedule.order],
        ),
        *_table(
            f"{prefix}_SYNC",
            "int node, waits_for;",
            [f"{number[later]}, {number[earlier]}" for earlier, later in schedule.syncs],
        ),
        "#endif",
    ]
    return "\n".join(lines) + "\n"


def _offsets(prefix: str, entries: Mapping[str, PlanEntry]) -> Iterator[str]:
    namer = Namer()
    for name, entry in entries.items():
        yield f"#define {prefix}_OFFSET_{namer.fresh(_identifier(name))} {entry.offset}ULL"


def _tensor_row(name: str, entry: PlanEntry) -> str:
    flags = f"{entry.alias is not None:d}, {entry.measured:d}"
    return f"{_string(name)}, {entry.offset}ULL, {entry.size}ULL, {flags}"


def _table(name: str, fields: str, rows: Sequence[str]) -> Iterator[str]:
    """C has no empty arrays, so a table without rows has only its count."""
    yield f"#define {name}_COUNT {len(rows)}"
    if rows:
        yield f"static const struct {name.lower()} {{ {fields} }} {name.lower()}s[] = {{"
        yield from (f"    {{{row}}}," for row in rows)
        yield "};"
    yield ""


def _identifier(name: str) -> str:
    words = re.sub(r"[^A-Za-z0-9]+", "_", name)
    return words[-_LONGEST_IDENTIFIER:].strip("_").upper() or "UNNAMED"


def _string(text: str) -> str:
    """Octal escapes end after three digits, and a question mark could start a trigraph."""
    plain = re.compile(rb"[\w ./:#,()\[\]+=<>@-]")
    each = (bytes([byte]) for byte in text.encode(errors="replace"))
    return '"' + "".join(b.decode() if plain.match(b) else f"\\{b[0]:03o}" for b in each) + '"'


def _comment(text: str) -> str:
    return re.sub(r"[^\w .,:;=()'\[\]/-]", "_", text, flags=re.ASCII)
