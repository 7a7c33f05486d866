import pytest

pytest.importorskip("optax")

import gpu_speed


def test_env_table_compares_each_id_with_its_gymnax_peer(monkeypatch):
    rates = {
        "BernoulliBandit-misc": [10, 100],
        "PointRobot-misc": [4, 2000],
        "bee_gym:Garden-v0": [30, 50],
        "bee_gym:Homing-v0": [8, 3000],
    }
    monkeypatch.setattr(gpu_speed, "measure_env_rates", lambda env_id, sizes: rates[env_id])
    assert list(gpu_speed.generate_env_table(["Homing-v0", "Garden-v0"], [16, 1024])) == [
        "| environment | batch of 16 | batch of 1,024 |",
        "|---|--:|--:|",
        "| **gymnax bandit** | 10 | 100 |",
        "| Garden-v0 | 30 (3.00×) | 50 (0.50×) |",
        "| **gymnax PointRobot** | 4 | 2,000 |",
        "| Homing-v0 | 8 (2.00×) | 3,000 (1.50×) |",
    ]


def test_steady_rate_excludes_compilation():
    reports = [(0.0, 100), (30.0, 100), (30.5, 100), (31.0, 100)]
    assert gpu_speed.compute_steady_rate(reports) == 200


def test_steady_rate_raises_for_single_update():
    with pytest.raises(ValueError, match="at least 2 updates, got 1; increase --steps"):
        gpu_speed.compute_steady_rate([(0.0, 100)])
