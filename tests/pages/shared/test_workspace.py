import secrets
from functools import partial

import pytest

from graphwright.core.errors import CheckError, InputError
from graphwright.core.io.load import load
from graphwright.pages.shared import visitors
from graphwright.pages.shared.commands import commands_of
from graphwright.passes.rewrite.optimize import Optimize
from graphwright.runtime.compare.models import Verification
from graphwright.runtime.process.child import CancelledError
from graphwright.tests.pages.shared.work import wait_for
from graphwright.tests.pages.versions import keep_model
from graphwright.workspace.folder import Opened
from graphwright.workspace.memo import Memo, call_key
from graphwright.workspace.pool import Job, pool
from graphwright.workspace.store import Store
from graphwright.workspace.workspace import MAX_VERSIONS, Workspace


@pytest.fixture
def space():
    store = Store.of("token", is_classroom=False)
    space = Workspace(store, store.folder())
    space.open(load("sample:redundant"), Opened("my model.onnx", ()))
    yield space
    space.close()


def derive(space, name="optimized", **options):
    return keep_model(space, name, space.model.changed(), Optimize(**options))


def test_a_version_knows_the_commands_that_make_it(space):
    derive(space, "optimized", keep="a'; rm -rf $HOME")
    assert commands_of(space, derive(space)) == [
        "graphwright optimize 'my model.onnx' -o redundant.optimized.onnx "
        """--keep 'a'"'"'; rm -rf $HOME'""",
        "graphwright optimize redundant.optimized.onnx -o redundant.optimized-2.onnx",
    ]


def test_removing_a_version_removes_what_was_made_from_it(space):
    first = derive(space)
    derive(space, "quantized")
    space.remove_version(first)
    assert [version.name for version in space.versions] == [space.version.name] == ["original"]


def test_a_result_that_differs_cannot_be_kept(space):
    different = Verification("different", "y is off by 3")
    with pytest.raises(CheckError, match="y is off by 3"):
        keep_model(space, "optimized", space.model.changed(), verification=different)
    assert len(space.versions) == 1


def test_versions_are_limited(space):
    for _ in range(MAX_VERSIONS - 1):
        derive(space)
    with pytest.raises(InputError, match="remove one first"):
        derive(space)


def test_only_the_axes_that_a_version_has_are_passed_on(space):
    space.dims.update(batch=4, gone=7)
    assert space.sizes["dims"] == {"batch": 4}


def test_an_abandoned_workspace_loses_its_scratch_files_and_its_jobs(tmp_path):
    token = secrets.token_hex(visitors.TOKEN_BYTES)
    space = visitors.workspace_of(token)
    endless = Job(partial(wait_for, tmp_path / "never"), space.scratch)
    space.jobs.get("endless", lambda: pool.submit(endless))

    visitors.sweep()
    assert visitors.workspace_of(token) is space
    visitors.sweep(idle_seconds=0)
    assert not space.scratch.exists()
    assert endless.finished.wait(60)
    assert isinstance(endless.error, CancelledError)
    assert visitors.workspace_of(token) is not space
    visitors.close_all()


def test_calls_are_the_same_if_their_options_are_equal_and_their_model_is_the_same(space):
    def key(model, **options):
        return call_key(print, (model,), options)

    model = space.model
    assert key(model, skip=["a"], dims={"n": 1}) == key(model, dims={"n": 1}, skip=("a",))
    assert key(model, dims={"n": 1}) != key(model, dims={"n": 2})
    assert key(model) != key(model.changed())


def test_a_memo_drops_what_was_used_longest_ago():
    dropped = []
    memo = Memo(2, on_drop=dropped.append)
    for key in "abac":
        memo.get(key, key.upper)
    assert dropped == ["B"]
