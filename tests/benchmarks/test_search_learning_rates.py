import tomllib

import pytest
import search_learning_rates


def test_main_prints_the_best_of_three_rates_as_toml(tmp_path, capsys):
    pytest.importorskip("jax")
    options = ["--memories", "none", "--steps", "20000", "--out", str(tmp_path)]
    search_learning_rates.main(["adaptation", *options])
    output = capsys.readouterr().out
    comment = output.splitlines()[0].partition("# ")[2]
    returns = dict(map(float, item.split(": ")) for item in comment.split(", "))
    assert sorted(returns) == [0.01, 0.02, 0.04]
    rate = tomllib.loads(output)["memory-ppo-none"]["adaptation"]["learning_rate"]
    assert returns[rate] == max(returns.values())
