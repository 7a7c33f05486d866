import io
import os
import runpy
from pathlib import Path

import pytest
lazy import gymnasium
lazy import matplotlib.pyplot as plt

from bee_gym.registry import CUSTOM_LADDERS
lazy import bee_gym
lazy from bee_gym.errors import MissingExtraError

# Tests run in parallel processes, without a display or an audio device.
os.environ.setdefault("OMP_NUM_THREADS", "1")
os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
os.environ["MPLBACKEND"] = "Agg"
os.environ["SDL_VIDEODRIVER"] = "dummy"
os.environ["SDL_AUDIODRIVER"] = "dummy"
# The baselines' compiled code goes to the checkout, not to the user's cache directory.
os.environ["XDG_CACHE_HOME"] = str(Path(__file__).parents[1] / "build" / "cache")


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """Mark the tests in expensive.txt, before `-m` selects by marker."""
    lines = Path(__file__).with_name("expensive.txt").read_text(encoding="utf-8").splitlines()
    prefixes = tuple(line for line in lines if line.startswith("tests/"))
    for item in items:
        if item.nodeid.startswith(prefixes):
            item.add_marker("expensive")


def pytest_generate_tests(metafunc):
    """Parametrize `env_id` with every registered id, unless the test parametrizes it itself."""
    marks = metafunc.definition.iter_markers("parametrize")
    is_parametrized = any("env_id" in str(mark.args[0]) for mark in marks)
    if "env_id" in metafunc.fixturenames and not is_parametrized:
        metafunc.parametrize("env_id", bee_gym.env_ids())


@pytest.fixture
def run_page(tmp_path, monkeypatch):
    """Return a function that runs a page's code as a script, then removes its figures and ids."""

    def run_script(code):
        if "stable_baselines3" in code:
            pytest.importorskip("stable_baselines3")
        monkeypatch.chdir(tmp_path)
        monkeypatch.setattr("sys.stdin", io.StringIO("1\n" * 1000))  # answers for `play`
        script, initial_ids = tmp_path / "page.py", set(gymnasium.registry)
        script.write_text(code, encoding="utf-8")
        try:
            runpy.run_path(str(script), run_name="__main__")
        except MissingExtraError as error:
            pytest.skip(str(error))
        finally:
            plt.close("all")
            for env_id in set(gymnasium.registry) - initial_ids:
                del gymnasium.registry[env_id]
            CUSTOM_LADDERS.clear()

    return run_script
