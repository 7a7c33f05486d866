"""The disk cache of compiled code."""

import os
import subprocess
import sys

import pytest

from bee_agents.baselines.compilation import use_disk_cache

jax = pytest.importorskip("jax")

PROGRAM = """
import jax, numpy as np
from bee_agents.baselines.compilation import compile_function, use_disk_cache

events = []
jax.monitoring.register_event_listener(lambda event, **_: events.append(event))
with use_disk_cache():
    print(compile_function(lambda scale, x: scale * x)(2, np.float32(3)))
print(events.count("/jax/compilation_cache/cache_hits"))
"""


def run_program(cache_home):
    environment = os.environ | {"XDG_CACHE_HOME": str(cache_home)}
    command = [sys.executable, "-c", PROGRAM]
    return subprocess.check_output(command, env=environment, text=True).split()


@pytest.mark.skipif(sys.platform != "linux", reason="XDG_CACHE_HOME is a convention of Linux")
def test_second_process_loads_compiled_code(tmp_path):
    assert [run_program(tmp_path), run_program(tmp_path)] == [["6.0", "0"], ["6.0", "1"]]


def test_cache_directory_that_cannot_be_created_is_not_used(tmp_path):
    (tmp_path / "file").touch()
    assert run_program(tmp_path / "file") == ["6.0", "0"]


def test_use_disk_cache_restores_jax_configuration():
    expected = dict(jax.config.values)
    with use_disk_cache():
        assert jax.config.jax_compilation_cache_dir
    assert jax.config.values == expected
