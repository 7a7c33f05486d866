import re
from pathlib import Path

import capacity_policies
import numpy as np
import pytest

PAGE_PATH = Path(__file__).parents[2] / "docs" / "ladders.md"


def test_main_reproduces_documented_scores(read_table_rows):
    capacity_policies.main(["--episodes", "4000"])
    rows, page = read_table_rows(), PAGE_PATH.read_text(encoding="utf-8")
    assert [name for name, *_ in rows] == list(capacity_policies.POLICIES)
    for name, *scores in rows:
        (cells,) = re.findall(rf"^\| {name} \| (.+) \|$", page, re.MULTILINE)
        expected = np.array(cells.split(" | "), float)
        assert np.array(scores, float) == pytest.approx(expected, abs=0.008), name


def test_indices_of_full_flowers_match_closed_form():
    nectar = capacity_policies.sample_nectar(10, seed=0)
    evidence = capacity_policies.POLICIES["the indices of full flowers"](nectar, 5)
    assert capacity_policies.compute_score(nectar, evidence) == 2 * 5 / 64
