import json
import pickle
import random
from contextlib import suppress

import networkx as nx
import pytest

from graphwright import InputError, load
from graphwright.core.dag import Dag
from graphwright.core.io.plain import parse_plain

DIAMOND = {("a", "b"), ("a", "c"), ("b", "d"), ("c", "d")}


def edges(model):
    return {(model.address(a), model.address(b)) for a, b in Dag.of(model).edges()}


def properties(model):
    return {n.name: (n.op, n.attributes["cost"], n.attributes["bytes"]) for n in model.graph.nodes}


@pytest.mark.parametrize(
    "text",
    [
        "digraph { a -> b -> d; a -> c -> d }",
        'strict DiGraph "my graph" { rankdir=LR; a -> {b c} -> d [color=red, weight=2]; };',
        '# 1 "x"\n// hello\ndigraph G { /* a -> z */ "a":p:s -> b, c \n "b" -> d \n c -> "d" }',
        "digraph { subgraph cluster_0 { label=<<b>x</b>>; b; c } a -> subgraph cluster_0 {} -> d }",
        "digraph{graph[size=3];edge[style=bold];{rank=same;b;c};b->d;c->d;a->b;a->c;a->b}",
    ],
)
def test_dot_as_lecture_notes_write_it(text):
    assert edges(parse_plain(text, ".dot")) == DIAMOND


def test_dot_defaults_last_to_the_end_of_their_block_and_edges_lend_nothing():
    model = parse_plain(
        r"""digraph {
            a [op=Load, cost=2.5]; node [label="\N", bytes=8]
            { node [cost=7]; b [label="x\ly"] }
            a -> b -> c [cost=99]; c [Cost="3"]; "say \"" + "hi\"" [label=<<i>中</i>>]
        }""",
        ".dot",
    )
    assert properties(model) == {
        "a": ("Load", 2.5, 1),
        "b": ("x y", 7, 8),
        "c": ("Node", 3, 8),
        'say "hi"': ("中", 1, 8),
    }


@pytest.mark.parametrize("key", ["edges", "links"])
def test_node_link_json_from_networkx(key):
    graph = nx.DiGraph(DIAMOND)
    graph.add_node("a", op="Load", cost=3, bytes=16)
    model = parse_plain(json.dumps(nx.node_link_data(graph, edges=key)), ".json")
    assert edges(model) == DIAMOND
    assert properties(model)["a"] == ("Load", 3, 16)


@pytest.mark.parametrize("delimiter", [",", " ", "\t"])
@pytest.mark.parametrize("data", [True, False, ["weight"]])
def test_edge_lists_from_networkx(tmp_path, delimiter, data):
    graph = nx.DiGraph()
    graph.add_edges_from(sorted(DIAMOND), weight=1.5, colour="red")
    nx.write_edgelist(graph, tmp_path / "g.csv", delimiter=delimiter, data=data)
    assert edges(load(tmp_path / "g.csv")) == DIAMOND


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize("separator", [",", ";", "\t"])
def test_a_spreadsheet_reads_like_a_clean_file(tmp_path, encoding, separator):
    rows = ["My graph|||", "|||", " TO |From|Note|COST", 'b|é|x|"2,5"', "|||", "c|b||", "|c||4", ""]
    text = "\r\n".join(rows).replace("|", separator)
    (tmp_path / "G.CSV").write_bytes(text.encode(encoding))
    model = load(tmp_path / "G.CSV")
    assert edges(model) == {("é", "b"), ("b", "c")}
    assert [cost for _, cost, _ in properties(model).values()] == [2.5, 1, 4]


@pytest.mark.parametrize(
    ("suffix", "text", "cause"),
    [
        (".dot", "graph { a -- b }", "undirected"),
        (".dot", "digraph {\n a -- b }", "line 2: an edge of a digraph"),
        (".dot", "digraph {\n a ->\n}", "line 3: expected a name"),
        (".dot", "digraph { a -> b\n", "line 1: expected '}'"),
        (".dot", 'digraph { a [label="x] }', "never closed"),
        (".dot", "digraph { a [label=“x”] }", "straight quotation marks"),
        (".dot", "digraph { conv-1 -> b }", "double quotes"),
        (".dot", "digraph { a } digraph { b }", "expected the end"),
        (".dot", "digraph" + "{" * 5000, "nested"),
        (".dot", "digraph { a -> b -> a }", "cycle"),
        (".dot", "digraph { a [cost=nan] }", "the cost of 'a'"),
        (".dot", "digraph { }", "no nodes"),
        (".json", "[1, 2]", "not a node-link graph"),
        (".json", "{", "not valid JSON"),
        (".json", '{"nodes": [{"id": 1}], "edges": [{"source": 1, "target": 2}]}', "names '2'"),
        (".csv", "1 2 3\n2 4\n3 4", "line 1: .* second target"),
        (".csv", "1,2,3\n2,4,5", "line 1: .* second target"),
        (".csv", "a b e\nb e", "header row"),
        (".csv", "1 -> 2\n2 -> 3", "not one name"),
        (".csv", "source,target\n1,2\n2.0,3", "line 3: '2.0' and '2'"),
        (".csv", "source,target\na,load\nLoad,b", "line 3: 'Load' and 'load'"),
        (".csv", "source,target\nNULL,a\na,b", "line 2: .* may mean none"),
        (".csv", "source,target\na,b\nTotal,1", "line 3: .* totals"),
        (".csv", "source,target\na,b\nMade on Monday,", "line 3: .* remark"),
        (".csv", "source,target\na,b\nb,NaN", "line 3: .* may mean none"),
        (".csv", 'source,target\na,"b, c"\nb,d', "line 2: .* not one name"),
        (".csv", "u,v\na,b\nb,c", "header row"),
        (".csv", "id,lower,upper\n1,2,3", "header row"),
        (".csv", "source,target,cost\na,b,1\na,c,2", "line 3: .* both cost 1 and 2"),
    ],
)
def test_refusals_name_the_cause(suffix, text, cause):
    with pytest.raises(InputError, match=cause):
        parse_plain(text, suffix)


@pytest.mark.parametrize(
    "text",
    [
        ",source,target\n0,1,2.0\n1,2,3.0\n2,3,",
        "source,target\n1E+00,2\n2E+00,3",
        "```csv\nsource,target\n1,2\n2,3\n```",
        "```\n1 2\n2 3\n```",
        "source,target,cost\n1,2,1\n2,3,1\nTotal,,2",
        "source,target\n1,2\n# 1,3\n2,3",
    ],
)
def test_only_edges_become_edges(text):
    model = parse_plain(text, ".csv")
    assert (model.node_count, edges(model)) == (3, {("1", "2"), ("2", "3")})


def test_a_node_may_be_called_total():
    model = parse_plain("source,target,cost (ms)\nsum,total,2\na,total,3\ntotal,,5", ".csv")
    assert [cost for _, cost, _ in properties(model).values()] == [2, 3, 5]


def test_labels_are_never_taken_for_operators():
    model = parse_plain("digraph { start [op=Constant]; b [op=If]; start -> b }", ".dot")
    assert pickle.loads(pickle.dumps(model)).node_count == 2
    with pytest.raises(InputError, match="plain graph"):
        model.require_onnx("run")


@pytest.mark.parametrize(
    ("suffix", "text"),
    [
        (".dot", 'digraph g { node [cost=2]; a:p -> {b "c" + "d"} [x=<<b>y</b>>]; b [bytes=1e3] }'),
        (".json", '{"nodes": [{"id":1,"cost":2},{"id":"b"}],"links":[{"source":1,"target":"b"}]}'),
        (".csv", 'source;target;cost\r\na;"b";2,5\r\nb;;1e3\r\n'),
    ],
)
def test_a_damaged_file_is_read_or_refused(suffix, text):
    rng = random.Random(0)
    for _ in range(500):
        letters = list(text)
        for _ in range(rng.randint(1, 3)):
            letters[rng.randrange(len(letters))] = rng.choice(["", "9" * 400, "\0", *text])
        with suppress(InputError):
            assert parse_plain("".join(letters), suffix).node_count
