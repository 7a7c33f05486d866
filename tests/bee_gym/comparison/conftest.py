import functools
import sys
import textwrap

import pytest
from worker_trainers import ThreeEpisodeTrainer

import bee_gym
from bee_gym.comparison import figures

SHORT_BANDIT = "TwoFlowerBandit-v0(trials_per_day=5)"


def raise_key_error(observation):
    raise KeyError("<b>")


@pytest.fixture(autouse=True)
def empty_working_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", list(sys.path))


@pytest.fixture
def write_file(tmp_path):
    """A function that writes a file in the working directory, and returns its name."""

    def write_dedented_text(name, text):
        path = tmp_path / name
        path.parent.mkdir(exist_ok=True)
        path.write_text(textwrap.dedent(text), encoding="utf-8")
        return name

    return write_dedented_text


@pytest.fixture
def compare_agents(monkeypatch):
    """`compare` with a ten-step bandit as the default, and without figures, which are slow."""
    monkeypatch.setattr(figures, "encode_png", lambda figure: b"")
    monkeypatch.setattr(figures, "plot_overview", lambda comparison: None)
    monkeypatch.setattr(figures, "plot_panels", lambda comparison, env: {})
    return functools.partial(bee_gym.compare, envs=SHORT_BANDIT, episodes=10, training_seeds=1)


@pytest.fixture(scope="session")
def special_labels():
    """Labels that spreadsheets, HTML, mathtext, Rich or terminals could misinterpret."""
    markup = ["=1+1", "@bee", "<script>x</script>", r"$\nope$", "[/bold]"]
    return [*markup, "蜂 β", "a\x1b[2J", "long " * 30]


@pytest.fixture(scope="session")
def special_label_comparison(special_labels, tmp_path_factory):
    agents = dict.fromkeys(special_labels, "softmax")
    agents |= {"trained": ThreeEpisodeTrainer, "-broken": raise_key_error}
    directory = tmp_path_factory.mktemp("out")
    envs = {"+<i>$x": SHORT_BANDIT}
    return bee_gym.compare(agents, envs, episodes=10, training_seeds=2, out=directory)
