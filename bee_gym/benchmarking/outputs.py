"""`Benchmark`, the result that users get, and the files that it writes."""

from collections.abc import Callable
from functools import partial

lazy import matplotlib.pyplot as plt
lazy from matplotlib.figure import Figure

from bee_gym.options import make_choice_validator
from bee_gym.output.spreadsheets import to_csv_bytes
lazy from bee_gym.comparison.figures import NotebookFigure

from .standings import format_headline
from .tables import BenchmarkTables
lazy from . import figures, report

FIGURE_NAMES = "profile", "ladders", "transfer", "curves", "performance"


class Benchmark(BenchmarkTables):
    """The scores of several agents on the ladders. Printing it shows a table.

    Attributes:
        protocol: The training budget and the evaluation episodes.
        ladders: The ladders that were run.
        results: The result of each agent, measured or stored, on each rung that has a score.
        stored_agents: The labels of the agents whose results are published with the package.
        missing: The reason for each rung without a score, by agent label and environment id.
        scale: The chance level and the ceilings of each rung, by environment id.
        comparison: The returns, paired differences, times and record of the measured agents.
    """

    @property
    def headline(self) -> str:
        """One sentence on how the best measured agent compares with the baselines."""
        return format_headline(self)

    def plot(self, which: str = "profile") -> Figure:
        """Plot the figure `which`: "profile", "ladders", "transfer", "curves" or "performance"."""
        name = make_choice_validator(*FIGURE_NAMES)("which", which)
        return figures.plot_figure(self, name, partial(plt.figure, FigureClass=NotebookFigure))

    def to_html(self) -> str:
        """Return the report as a self-contained HTML page."""
        return report.render_benchmark_page(self)

    def to_latex(self) -> str:
        """Return the profile as a LaTeX table."""
        return report.format_latex_profile(self)

    def __repr__(self) -> str:
        return report.format_benchmark(self)


def _encode_figure(name: str, result: Benchmark) -> bytes:
    return figures.encode_pdf(result, name)


OUTPUTS: dict[str, Callable[[Benchmark], bytes]] = {
    "benchmark.csv": lambda result: to_csv_bytes(result.table),
    "scores.csv": lambda result: to_csv_bytes(result.scores),
    "improvement.csv": lambda result: to_csv_bytes(result.improvement),
    "transfer.csv": lambda result: to_csv_bytes(result.transfer),
    "benchmark.tex": lambda result: result.to_latex().encode(errors="replace"),
    "report.html": lambda result: result.to_html().encode(errors="backslashreplace"),
    **{f"{name}.pdf": partial(_encode_figure, name) for name in FIGURE_NAMES},
}
"""The encoder of each file that only benchmarks write, by file name."""
