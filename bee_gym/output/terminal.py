"""Escaping of user-supplied text, and formatting of numbers, for terminal output."""

import math
from collections.abc import Iterable, Sequence

_MAX_EXTRA_DIGITS = 3


def decode_surrogates(text: str) -> str:
    """Decode as UTF-8 the surrogate escapes in `text`, as an ASCII locale produces in paths."""
    return text.encode(errors="surrogateescape").decode(errors="replace")


def escape_unprintable(text: str, encoding: str | None) -> str:
    """Escape the control characters in `text`, and the characters that `encoding` lacks."""
    text = "".join(
        char if char.isprintable() or char == "\n" else ascii(char)[1:-1]
        for char in decode_surrogates(text)
    )
    return text.encode(encoding or "ascii", "backslashreplace").decode(encoding or "ascii")


def choose_number_format(values: Iterable[float], gaps: Iterable[float] = ()) -> str:
    """Return a format spec with four significant digits for the largest of `values`.

    It has at least one decimal, and uses scientific notation for very large or small magnitudes.
    It has up to three more digits, so that each of `gaps` is five units of the last digit or more.
    """
    max_magnitude = max((abs(value) for value in values if math.isfinite(value)), default=0) or 1
    exponent = math.floor(math.log10(max_magnitude))
    is_fixed = 1e-3 < max_magnitude < 1e7
    decimals = max(1, 3 - exponent) if is_fixed else 3
    unit = 10.0 ** (-decimals if is_fixed else exponent - decimals)
    # Gaps that the extra digits could not show, such as rounding errors, are ignored.
    min_gap = min((gap for gap in gaps if gap >= unit / 10**_MAX_EXTRA_DIGITS), default=5 * unit)
    extra_digits = min(max(math.ceil(math.log10(5 * unit / min_gap)), 0), _MAX_EXTRA_DIGITS)
    return f"z.{decimals + extra_digits}{'f' if is_fixed else 'e'}"


def list_ranking_gaps(means: Sequence[float], ranks: Sequence[int]) -> list[float]:
    """Return the gaps that a ranking must show: the top two's, and those between two ranks.

    Args:
        means: The mean returns, in descending order.
        ranks: The rank of each.
    """
    return [
        means[index - 1] - means[index]
        for index in range(1, len(means))
        if index == 1 or ranks[index - 1] != ranks[index]
    ]
