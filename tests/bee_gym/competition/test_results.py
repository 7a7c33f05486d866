import pandas as pd
import pytest

from bee_gym.competition.results import Competition


@pytest.mark.parametrize(
    ("means", "ranks", "expected"),
    [
        pytest.param([180.14, 180.06], [1, 1], ["180.14", "180.06"], id="close top two"),
        pytest.param([190, 180.14, 180.06], [1, 2, 3], ["190.00", "180.14", "180.06"], id="ranks"),
        pytest.param([190, 180.14, 180.06], [1, 2, 2], ["190.0", "180.1", "180.1"], id="tie"),
        pytest.param([180 + 1e-12, 180], [1, 1], ["180.0", "180.0"], id="rounding error"),
    ],
)
def test_ranking_has_enough_digits_for_its_gaps(means, ranks, expected):
    columns = dict.fromkeys(["mean_return", "ci_low", "ci_high"], means)
    table = pd.DataFrame(columns | {"rank": ranks, "entry": "name", "status": "ranked"})
    lines = str(Competition(table, "env", 10, 0, {}, None, [])).splitlines()[2:]
    assert [line.split()[2] for line in lines] == expected
