import subprocess
import sys
import tomllib
from importlib.resources import files

import gymnasium
import pytest

import bee_gym
from bee_agents import TabularQ
from bee_agents.baselines import A2C, DQN, PPO, GruPPO, MemoryPPO, RecurrentPPO, StackedPPO, load
from bee_agents.baselines.memories import BUILTIN_MEMORIES
from bee_agents.baselines.settings import PresetTrainer
from bee_gym.errors import MissingExtraError
from bee_gym.registry import LADDERS

TRAINER_CLASSES = PPO, A2C, DQN, StackedPPO, RecurrentPPO, GruPPO, MemoryPPO, TabularQ
ENV_IDS = [*bee_gym.env_ids(), "CartPole-v1", "BeeMemory1-v0"]


@pytest.mark.parametrize("env_id", ENV_IDS)
def test_settings_give_valid_value_for_every_option(env_id):
    for cls in TRAINER_CLASSES:
        settings = cls().settings(env_id)
        del settings["steps"]
        unset_names = {name for name, value in cls(**settings).options.items() if value is None}
        assert unset_names <= {"greedy"}


@pytest.mark.parametrize("env_id", ENV_IDS)
def test_settings_give_all_trainers_same_budget(env_id):
    assert len({cls().settings(env_id)["steps"] for cls in TRAINER_CLASSES}) == 1


@pytest.mark.parametrize("ladder", LADDERS)
def test_settings_are_constant_within_ladder(ladder):
    for cls in TRAINER_CLASSES:
        # MemoryPPO then derives its rollout's shape from each rung's episode length, by one rule.
        expected, *remaining = (
            PresetTrainer.settings(cls(), env_id) for env_id in LADDERS[ladder].ids
        )
        assert remaining == [expected] * 3


def test_settings_file_has_only_valid_keys():
    text = files("bee_agents.baselines").joinpath("settings.toml").read_text(encoding="utf-8")
    option_names = {cls.table: set(cls.get_declared_options()) for cls in TRAINER_CLASSES}
    option_names |= {f"memory-ppo-{name}": {"learning_rate"} for name in BUILTIN_MEMORIES}
    option_names["shared"] = {"steps"}.union(*option_names.values())
    env_ids = bee_gym.env_ids()
    task_names = [type(gymnasium.make(env_id).unwrapped.task).__name__ for env_id in env_ids]
    env_names = {*env_ids, *LADDERS, *task_names}
    for name, table in tomllib.loads(text).items():
        assert set(table) <= option_names[name] | env_names
        assert all(set(table[key]) <= option_names[name] for key in env_names & set(table))


def test_settings_of_id_override_task_and_default():
    env_ids = "CartPole-v1", "TwoFlowerBandit-v0", "RandomFlowers-v0"
    assert len({StackedPPO().settings(env_id)["frames"] for env_id in env_ids}) == 3


def test_option_overrides_settings_file():
    assert StackedPPO(frames=5).settings("RandomFlowers-v0")["frames"] == 5


def test_settings_of_wrapped_env_are_those_of_its_id():
    def make_wrapped_env():
        return gymnasium.wrappers.ClipReward(gymnasium.make("RandomFlowers-v0"), 0, 1)

    assert StackedPPO().settings(make_wrapped_env) == StackedPPO().settings("RandomFlowers-v0")


@pytest.mark.parametrize(
    ("options", "message"),
    [({"gamma": 1.2}, "gamma must be"), ({"frames": 4}, "PPO has no option 'frames'")],
)
def test_constructor_rejects_invalid_options(options, message):
    with pytest.raises(ValueError, match=message):
        PPO(**options)


def test_default_steps_imports_neither_torch_nor_jax():
    code = (
        "import sys; from bee_agents.baselines import PPO, GruPPO;"
        "[cls().default_steps('ContextSwitch-v0') for cls in (PPO, GruPPO)];"
        "sys.exit('torch' in sys.modules or 'jax' in sys.modules)"
    )
    assert subprocess.run([sys.executable, "-c", code], check=False).returncode == 0


@pytest.mark.parametrize("module_name", ["stable_baselines3", "sb3_contrib"])
@pytest.mark.parametrize(
    "call_api",
    [
        lambda: PPO().for_env("ContextSwitch-v0"),
        lambda: PPO().train("ContextSwitch-v0", 100, 0),
        lambda: load("model.zip"),
    ],
    ids=["for_env", "train", "load"],
)
def test_sb3_baselines_name_missing_extra(monkeypatch, module_name, call_api):
    monkeypatch.setitem(sys.modules, module_name, None)
    with pytest.raises(MissingExtraError, match=r"\[sb3\]"):
        call_api()
