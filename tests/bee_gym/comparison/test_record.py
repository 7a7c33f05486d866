import json
import shutil
import threading
from pathlib import Path

import numpy as np
import pytest
from worker_trainers import ConstantTrainer

from bee_agents import SoftmaxBee
from bee_gym.comparison import repeat

FIXED_BANDIT = "TwoFlowerBandit-v0(rewards=((8,2),),trials_per_day=10)"
FIRST_RELEASE_ARCHIVE = Path(__file__).with_name("results-0.1.0.zip")


def test_record_holds_versions_and_registered_name(compare_agents):
    compare_agents(SoftmaxBee(beta=0.4), out="out")
    record = json.loads(Path("out/record.json").read_bytes())
    assert record["versions"]["numpy"] == np.__version__
    assert record["agents"]["SoftmaxBee(beta=0.4)"]["name"].startswith("softmax(beta=0.4,")


def test_repeat_reproduces_archived_record(compare_agents, write_file, monkeypatch):
    write_file("bee.py", "def bee(o): return 0")
    probability = 0.3
    agents = ["bee.py:bee", SoftmaxBee(beta=0.4), ConstantTrainer()]
    agents.append(lambda observation, rng: rng.random() < probability)
    options = {"seed": 5, "training_seeds": 2, "steps": 7, "env_kwargs": {"reward_std": 1}}
    original = compare_agents(agents, envs=FIXED_BANDIT, out="out", **options)
    compare_agents("random", out="out")
    monkeypatch.chdir("out")
    repeated = repeat("earlier/1/record.json", out="repeated")
    assert repeated.reused_job_count == 0
    np.testing.assert_equal(repeated.returns, original.returns)
    assert repeated.notes[-1] == "Every mean return equals the record's."


def test_repeat_ignores_cache_and_reports_changed_agent(compare_agents, write_file):
    write_file("bee.py", "def bee(o): return 0")
    compare_agents(["bee.py:bee", "random"], envs=FIXED_BANDIT, out="out")
    write_file("bee.py", "def bee(o): return 1")
    repeated = repeat("out", out="out")
    assert repeated.reused_job_count == 0
    assert "changed: bee.py:bee on" in repeated.notes[-1]


def test_repeat_rejects_unpicklable_agent(compare_agents):
    lock = threading.Lock()
    compare_agents(lambda _: int(lock.locked()), out="out")
    with pytest.raises(ValueError, match="<lambda> could not be pickled"):
        repeat("out")


def test_repeat_rejects_bytecode_of_other_python_version():
    shutil.unpack_archive(FIRST_RELEASE_ARCHIVE, "out")
    with pytest.raises(ValueError, match=r"loyal .* needs Python 3\.11"):
        repeat("out")


def test_repeat_reproduces_record_of_first_release():
    shutil.unpack_archive(FIRST_RELEASE_ARCHIVE, "out")
    record = json.loads(Path("out/record.json").read_bytes())
    del record["agents"]["loyal"]  # It is stored as the bytecode of Python 3.11.
    record["rows"] = [row for row in record["rows"] if row["agent"] != "loyal"]
    Path("out/copy.json").write_text(json.dumps(record), encoding="utf-8")
    expected = [row["mean_return"] for row in record["rows"]]
    assert repeat("out/copy.json").table.mean_return.tolist() == pytest.approx(expected)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("a,b", "not the record"),
        ('{"format": 9}', "has format 9, .* upgrade bee-gym"),
        ('{"format": 1}', "lacks the required keys"),
    ],
)
def test_repeat_rejects_invalid_record(write_file, text, message):
    with pytest.raises(ValueError, match=message):
        repeat(write_file("record.json", text))
