import json
import shutil
import subprocess

import publish_benchmark
import pytest
from publish_benchmark import DATA_PATH, PAGE_PATH, PROVENANCE_PATH

import bee_gym
from bee_gym.benchmarking import publication

pytestmark = pytest.mark.skipif(not shutil.which("git"), reason="git is not installed")

TASK_PATH = "bee_gym/tasks/dynamics.py"


def commit_file(repository, name, text):
    (repository / name).parent.mkdir(parents=True, exist_ok=True)
    (repository / name).write_text(text, encoding="utf-8")
    git = ["git", "-c", "user.name=test", "-c", "user.email=test@example.org"]
    for arguments in (["init"], ["add", name], ["commit", "--no-gpg-sign", "-m", name]):
        subprocess.run([*git, *arguments], cwd=repository, check=True, capture_output=True)


def publish_rows(root, ladder):
    """Run the script with `root / "source"` as its repository, in place of the real one."""
    arguments = ["--agents", "random", "--protocols", "full", "--ladders", ladder]
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(publish_benchmark, "REPOSITORY", root / "source")
        patch.setattr(publish_benchmark, "_check_imported_packages", lambda: None)
        publish_benchmark.main([*arguments, "--destination", str(root / "destination")])


@pytest.fixture(scope="module")
def published_root(tmp_path_factory):
    root = tmp_path_factory.mktemp("published")
    commit_file(root / "source", TASK_PATH, "")
    (root / "destination" / PAGE_PATH).parent.mkdir(parents=True)
    page = f"before\n{publish_benchmark.START_MARKER}{publish_benchmark.END_MARKER}\nafter"
    (root / "destination" / PAGE_PATH).write_text(page, encoding="utf-8")
    publish_rows(root, "memory")
    return root


@pytest.fixture
def root(published_root, tmp_path):
    """A copy of the repository and the destination, which a test may modify."""
    return shutil.copytree(published_root, tmp_path / "root")


@pytest.fixture(scope="module")
def partial_result(published_root):
    with pytest.MonkeyPatch.context() as patch:
        directory = published_root / "destination" / DATA_PATH
        patch.setattr(publication, "PUBLISHED_DIRECTORY", directory)
        return bee_gym.benchmark("random", ["memory", "credit"])


def test_published_rows_equal_benchmark(partial_result):
    stored_rungs = partial_result.results["random (stored)"]
    assert len(stored_rungs) == 4
    for env_id, stored in stored_rungs.items():
        measured = partial_result.results["random"][env_id]
        for name in ("score", "by_seed", "mean_returns", "steps", "transfer", "transfer_by_seed"):
            assert getattr(stored, name) == pytest.approx(getattr(measured, name), abs=1e-6)


def test_benchmark_lists_unpublished_rows(partial_result):
    assert partial_result.missing["random (stored)"]["BeeCredit1-v0"] == "not published yet"
    prefix = "These baselines are not published yet: random on credit; best bee;"
    assert partial_result.notes[-1].startswith(prefix)


def test_page_lists_unpublished_rows(published_root):
    page = (published_root / "destination" / PAGE_PATH).read_text(encoding="utf-8")
    assert page.startswith("before")
    assert page.endswith("after")
    assert "| random | 0.01" in page
    assert "not published yet: random on integration, adaptation," in page


def test_script_skips_published_rows_after_unrelated_commit(root, capsys):
    commit_file(root / "source", "bee_gym/benchmarking/report.py", "")
    publish_rows(root, "memory")
    assert capsys.readouterr().out == ""


def test_script_rejects_changed_training_code(root):
    commit_file(root / "source", TASK_PATH, "changed")
    with pytest.raises(SystemExit, match=f"differs from commit .* in {TASK_PATH}"):
        publish_rows(root, "credit")


def test_script_rejects_untracked_training_code(root):
    (root / "source" / "bee_gym" / "new.py").touch()
    with pytest.raises(SystemExit, match=r"differs from commit .* in bee_gym/new\.py"):
        publish_rows(root, "credit")


def test_script_rejects_other_library_versions(root):
    path = root / "destination" / PROVENANCE_PATH
    provenance = json.loads(path.read_bytes())
    provenance["versions"]["numpy"] = "1.0"
    path.write_text(json.dumps(provenance), encoding="utf-8")
    with pytest.raises(SystemExit, match="the published rows have the versions"):
        publish_rows(root, "credit")
