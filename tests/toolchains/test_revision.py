"""The column `commit` of npubench's own compiler."""

import json
import re
import subprocess

import pytest

from npubench.toolchains.fingerprints import revision_of


@pytest.fixture
def git(tmp_path):
    def run(*arguments):
        identity = ["-c", "user.name=test", "-c", "user.email=test@example.invalid"]
        return subprocess.check_output(["git", *identity, *arguments], cwd=tmp_path, text=True)

    (tmp_path / "harness").mkdir()
    (tmp_path / "kernels").mkdir()
    (tmp_path / "harness/a pass.py").write_text("committed")
    (tmp_path / ".gitignore").write_text("*.pyc")
    run("init", "-q")
    run("add", ".")
    run("commit", "-qm", "Start")
    return run


def test_each_uncommitted_state_of_the_source_has_a_revision_of_its_own(tmp_path, git):
    commit, source = git("rev-parse", "HEAD")[:12], tmp_path / "harness/a pass.py"
    seen = []
    for edit in (
        lambda: source.write_text("edited"),
        lambda: source.write_text("edited again"),
        lambda: (tmp_path / "kernels/new.h").write_text("untracked"),
        source.unlink,
    ):
        edit()
        seen.append(revision_of(tmp_path))
    assert len(set(seen)) == 4
    assert all(re.fullmatch(rf"{commit}\+[0-9a-f]{{8}}", revision) for revision in seen)
    git("add", "--all")
    assert revision_of(tmp_path) == seen[-1]


def test_files_that_are_no_source_leave_the_commit_clean(tmp_path, git):
    (tmp_path / "mine.toml").write_text("")
    (tmp_path / "harness/cached.pyc").write_text("")
    assert revision_of(tmp_path) == git("rev-parse", "HEAD")[:12]


def test_an_installation_inside_another_repository_is_known_by_its_release(tmp_path, git):
    assert revision_of(tmp_path / "harness").startswith("v")


def test_an_installation_from_a_git_url_is_known_by_its_commit(tmp_path, monkeypatch):
    (record := tmp_path / "npubench-0.1.0.dist-info").mkdir()
    origin = {"url": "file:///npubench", "vcs_info": {"vcs": "git", "commit_id": "ab" * 20}}
    (record / "direct_url.json").write_text(json.dumps(origin))
    monkeypatch.syspath_prepend(tmp_path)
    assert revision_of(tmp_path) == "ab" * 6
