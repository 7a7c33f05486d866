"""The figures of a benchmark: single panels for the HTML report, and grids for a paper."""

import io
import math
import textwrap
from collections.abc import Callable, Iterable, Sequence
from itertools import cycle
from typing import NamedTuple

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.patches import Rectangle
from matplotlib.ticker import EngFormatter

from bee_gym.comparison.figures import compute_row_centres, use_report_style, wrap_label
from bee_gym.maths import Array
from bee_gym.palette import BLUE, FAINT, FOREST, GREY, INK, PAPER, PURPLE, RED, YELLOW, tint
from bee_gym.registry import Ladder

from .marks import (
    format_agent_label,
    format_ladder_label,
    format_protocol,
    list_used_marks,
    parse_memory_name,
)
from .standings import make_summary_grid, rank_memories
from .statistics import compute_performance_profile
from .tables import BenchmarkTables, ScoreCell, ScoreGrid, make_ladder_grid, make_transfer_grid

_MEASURED_COLOURS = RED, PURPLE, FOREST, YELLOW
_LINE_STYLES = "-", "--", ":", "-."
_ROW_LABEL_WIDTH, _LEGEND_LABEL_WIDTH = 21, 30
_LINE_HEIGHT = 0.15
_ROW_PADDING = 0.8  # In lines of text.
# Scores beyond this range are drawn at its ends, so that an outlier does not flatten a panel.
_DRAWN_RANGE = -0.25, 1.25
_COLUMN_PITCH = 1.6
_SEED_CAPTION = (
    "Each grey band runs from chance (0) to the ceiling (1). A point is a seed, a tick is the mean "
    "and a line is its 95% interval; k/n means that k of n all-or-nothing seeds solved the rung. "
    f"Scores below {_DRAWN_RANGE[0]} or above {_DRAWN_RANGE[1]} are drawn at those limits."
)
_CAPTIONS = {
    "profile": "Mean score: 0 is chance and 1 is the ceiling. IQM is the interquartile mean. A "
    "frame marks the best memory of memory-ppo on a ladder, and is dashed if another is tied.",
    "ladders": f"{_SEED_CAPTION} A yellow row is the best memory of memory-ppo.",
    "transfer": "Each policy is evaluated on the next rung, without further training; a dash means "
    f"that it was not. {_SEED_CAPTION}",
    "curves": "Scores on held-out episodes during training, averaged over rungs and seeds. The "
    "trained baseline with the best final score is blue, and the others are grey.",
    "performance": "The fraction of runs above each score, where a run is a seed on a rung. Each "
    "panel compares the first agent with one other, on the rungs where both have a score.",
}
_COLUMN_COUNTS = {"profile": 1, "ladders": 2, "transfer": 2, "curves": 4, "performance": 4}


class Panel(NamedTuple):
    """One chart of a figure.

    Attributes:
        title: A description, which is also its alternative text in HTML.
        size: Its width and height, in inches.
        draw: Draws it into empty axes.
    """

    title: str
    size: tuple[float, float]
    draw: Callable[[Axes], None]


def get_caption(name: str) -> str:
    """Return the explanation of the figure `name`."""
    return _CAPTIONS[name]


def make_panels(result: BenchmarkTables, name: str) -> list[Panel]:
    """Return the panels of the figure `name` of `result`."""
    match name:
        case "profile":
            return [_make_heat_map_panel(result)]
        case "ladders":
            return [_make_ladder_panel(result, ladder) for ladder in result.ladders]
        case "transfer":
            ladders = [ladder for ladder in result.ladders if ladder.transfer and ladder.ids[1:]]
            return [_make_transfer_panel(result, ladder) for ladder in ladders]
        case "curves":
            panels = (_make_curve_panel(result, ladder) for ladder in result.ladders)
            return [panel for panel in panels if panel]
    return _make_performance_panels(result)


def plot_panel(panel: Panel) -> Figure:
    """Plot `panel` as a figure of its own."""
    with use_report_style():
        figure = Figure(figsize=panel.size, layout="constrained")
        panel.draw(figure.add_subplot())
    return figure


def plot_figure(
    result: BenchmarkTables, name: str, create_figure: Callable[..., Figure] = Figure
) -> Figure:
    """Plot the panels of a figure in a grid, above a caption that explains its marks.

    Args:
        result: The results.
        name: The name of the figure.
        create_figure: Takes the keyword arguments of `Figure`, and returns an empty figure.
    """
    panels = make_panels(result, name)
    column_count = min(max(len(panels), 1), _COLUMN_COUNTS[name])
    row_count = math.ceil(len(panels) / column_count)
    panel_width, panel_height = np.max([panel.size for panel in panels] or [(4, 0)], axis=0)
    width = max(panel_width * column_count, 4)
    paragraphs = [
        _CAPTIONS[name] if panels else "These results have no data for this figure.",
        f"bee-gym benchmark, {format_protocol(result)}.",
        *(f"{symbol} {explanation}." for symbol, explanation in list_used_marks(result)),
    ]
    lines = [line for text in paragraphs for line in textwrap.wrap(text, int(16 * width))]
    height = panel_height * row_count + 0.125 * len(lines) + 0.3
    figure = create_figure(figsize=(width, height), layout="constrained")
    with use_report_style():
        for index, panel in enumerate(panels, start=1):
            panel.draw(figure.add_subplot(row_count, column_count, index))
        figure.supxlabel("\n".join(lines), x=0.01, ha="left", fontsize=7.5, color=GREY)
    return figure


def encode_pdf(result: BenchmarkTables, name: str) -> bytes:
    """Return the figure `name` of `result` as a PDF with TrueType fonts, as publishers require."""
    buffer = io.BytesIO()
    with use_report_style():
        plot_figure(result, name).savefig(buffer, format="pdf", metadata={"CreationDate": None})
    return buffer.getvalue()


def map_score_to_colour(score: float) -> str:
    """Return the heat map's colour for `score`, which is light enough for dark text."""
    return tint(BLUE if score > 0 else RED, 0.62 * min(abs(score), 1))


def _get_agent_style(result: BenchmarkTables, agent: str) -> tuple[str, str]:
    """Return the colour and the line style of `agent`. All stored agents are blue."""
    if agent in result.stored_agents:
        return BLUE, "-"
    cycle_index, index = divmod(result.sorted_agents.index(agent), len(_MEASURED_COLOURS))
    return _MEASURED_COLOURS[index], _LINE_STYLES[cycle_index % len(_LINE_STYLES)]


def _make_row_labels(result: BenchmarkTables, agents: Iterable[str]) -> list[str]:
    return [
        wrap_label(format_agent_label(result, agent, with_suffix=False), _ROW_LABEL_WIDTH)
        for agent in agents
    ]


def _compute_rows_height(result: BenchmarkTables, grid: ScoreGrid) -> float:
    return _LINE_HEIGHT * compute_row_centres(_make_row_labels(result, grid.rows), _ROW_PADDING)[1]


def _draw_agent_rows(result: BenchmarkTables, grid: ScoreGrid, axes: Axes) -> Array:
    """Label a row for each agent, bracket the stored agents, and return the rows' edges."""
    labels, measured_count = _make_row_labels(result, grid.rows), len(result.measured_agents)
    centres, height = compute_row_centres(labels, _ROW_PADDING)
    axes.set_yticks(centres, labels, fontsize=8)
    for label in axes.get_yticklabels()[:measured_count]:
        label.set_fontweight("bold")
    axes.set_ylim(height, 0)
    axes.tick_params(length=0, top=False, labeltop=True, labelbottom=False)
    axes.spines[:].set_visible(False)
    edges = np.cumsum([0, *(label.count("\n") + 1 + _ROW_PADDING for label in labels)])
    if len(labels) > measured_count:
        top, transform = edges[measured_count], axes.get_yaxis_transform()
        axes.axhline(top, color=GREY, linewidth=0.8)
        axes.plot([1.01] * 2, [top, height], GREY, lw=0.8, transform=transform, clip_on=False)
        style = {"rotation": 270, "va": "center", "color": GREY, "fontsize": 8}
        axes.text(1.02, (top + height) / 2, "(stored)", style, transform=transform)
    return edges


def _make_heat_map_panel(result: BenchmarkTables) -> Panel:
    grid, best_cells = make_summary_grid(result)

    def draw_heat_map(axes: Axes) -> None:
        edges = _draw_agent_rows(result, grid, axes)
        for index, (agent, cells) in enumerate(grid.rows.items()):
            top, height = edges[index], edges[index + 1] - edges[index]
            for column, cell in enumerate(cells):
                is_best = (agent, column) in best_cells
                colour = map_score_to_colour(cell.score) if cell.has_score else "white"
                patch = Rectangle((column + 0.03, top + 0.07), 0.94, height - 0.14, fc=colour)
                patch.set(edgecolor=INK if is_best else "none", linewidth=1.3)
                patch.set_linestyle("--" if best_cells.get((agent, column)) else "-")
                axes.add_artist(patch)
                style = {"ha": "center", "va": "center", "color": INK if cell.has_score else GREY}
                axes.text(column + 0.5, top + height / 2, cell.score_text, style, in_layout=False)
        ticks = np.arange(len(grid.headings)) + 0.5
        axes.set_xticks(ticks, grid.headings, rotation=40, ha="left", rotation_mode="anchor")
        axes.set_xlim(0, len(grid.headings))

    size = 2.3 + 0.52 * len(grid.headings), _compute_rows_height(result, grid) + 0.9
    return Panel("The mean score of each agent on each ladder", size, draw_heat_map)


def _make_ladder_panel(result: BenchmarkTables, ladder: Ladder) -> Panel:
    title = format_ladder_label(result, ladder)
    if ranking := rank_memories(result, ladder):
        title += f": {parse_memory_name(ranking.agent)} is best of {ranking.agent_count}"
        title += f", tied with {len(ranking.tied_agents)}" if ranking.tied_agents else ""
    best_agent = ranking.agent if ranking else None
    return _make_seed_panel(
        result, make_ladder_grid(result, ladder), title, ladder.axis, best_agent
    )


def _make_transfer_panel(result: BenchmarkTables, ladder: Ladder) -> Panel:
    title = f"{format_ladder_label(result, ladder)}, one rung up"
    return _make_seed_panel(result, make_transfer_grid(result, ladder), title, ladder.axis, None)


def _make_seed_panel(
    result: BenchmarkTables, grid: ScoreGrid, title: str, axis_label: str, best_agent: str | None
) -> Panel:
    """Return a panel with a score axis for each column of `grid`. Empty stored rows are omitted."""
    rows = {
        agent: cells
        for agent, cells in grid.rows.items()
        if agent not in result.stored_agents or any(cell.has_score for cell in cells)
    }
    grid = ScoreGrid(grid.headings, rows or grid.rows)

    def draw_seed_grid(axes: Axes) -> None:
        edges = _draw_agent_rows(result, grid, axes)
        offsets = _COLUMN_PITCH * np.arange(len(grid.headings))
        bands = [(offset, 1) for offset in offsets]
        axes.broken_barh(bands, (0, edges[-1]), color=tint(FAINT, 0.55), zorder=0)
        for index, (agent, cells) in enumerate(grid.rows.items()):
            top, bottom = edges[index : index + 2]
            if agent == best_agent:
                axes.axhspan(top, bottom, color=YELLOW, alpha=0.25, linewidth=0, zorder=0.5)
            colour = _get_agent_style(result, agent)[0]
            _draw_seed_row(axes, cells, offsets, (top + bottom) / 2, colour)
        headings = [wrap_label(heading, 8) for heading in grid.headings]
        axes.set_xticks(offsets + 0.5, headings, fontsize=8)
        axes.set_xlim(_DRAWN_RANGE[0] - 0.05, offsets[-1] + _DRAWN_RANGE[1] + 0.05)
        for x, text in ((offset + score, str(score)) for offset in offsets for score in (0, 1)):
            axes.text(x, edges[-1] + 0.2, text, ha="center", va="top", fontsize=7, color=GREY)
        axes.set_xlabel(wrap_label(f"columns: {axis_label}", 44), labelpad=12, fontsize=8)
        axes.set_title(wrap_label(title, 54), fontweight="bold", fontsize=9, loc="right")

    size = max(4.8, 1.8 + 0.6 * len(grid.headings)), _compute_rows_height(result, grid) + 1.0
    return Panel(title, size, draw_seed_grid)


def _draw_seed_row(
    axes: Axes, cells: Sequence[ScoreCell], offsets: Array, y: float, colour: str
) -> None:
    points: list[tuple[float, float]] = []
    estimates = []
    for cell, offset in zip(cells, offsets, strict=True):
        style = {"ha": "center", "va": "center", "fontsize": 7, "in_layout": False}
        if not cell.has_score:
            axes.text(offset + 0.5, y, cell.missing_symbol, style, color=GREY)
            continue
        estimates.append(offset + np.clip(cell.estimate, *_DRAWN_RANGE))
        # Seeds are spread vertically, so that equal scores remain distinguishable.
        heights = y + np.linspace(-0.65, 0.65, len(cell.seed_scores) + 2)[1:-1]
        points += zip(offset + np.clip(cell.seed_scores, *_DRAWN_RANGE), heights, strict=True)
        if cell.solved_count:
            text = f"{cell.solved_count}/{len(cell.seed_scores)}"
            axes.text(offset + 0.5, y - 0.58, text, style, fontsize=6, color=INK)
    means, lows, highs = np.reshape(estimates, (-1, 3)).T
    axes.hlines([y] * len(means), lows, highs, INK, linewidth=0.9, zorder=3)
    axes.vlines(means, y - 0.28, y + 0.28, INK, linewidth=1.3, zorder=3)
    x_values, y_values = np.reshape(points, (-1, 2)).T
    axes.plot(x_values, y_values, "o", color=colour, markersize=3.2, alpha=0.65, markeredgewidth=0)


def _compute_mean_curve(result: BenchmarkTables, agent: str, ladder: Ladder) -> Array | None:
    """Return [steps, scores] averaged over rungs and seeds, from the first step with all scores."""
    rungs = [result.results[agent].get(env_id) for env_id in ladder.ids]
    curves = [[np.array(curve) for curve in rung.curves] if rung else [] for rung in rungs]
    if not all(curves):
        return None
    endpoints = [curve[[0, -1], 0] for rung_curves in curves for curve in rung_curves]
    first_step, last_step = np.max(endpoints, axis=0)
    steps = np.unique(np.linspace(first_step, last_step, 11))
    rung_means = [
        np.mean([np.interp(steps, *curve.T) for curve in rung_curves], axis=0)
        for rung_curves in curves
    ]
    return np.array([steps, np.mean(rung_means, axis=0)])


def _make_curve_panel(result: BenchmarkTables, ladder: Ladder) -> Panel | None:
    curves = {
        agent: curve
        for agent in result.sorted_agents
        if (curve := _compute_mean_curve(result, agent, ladder)) is not None
    }
    if not curves:
        return None
    baselines = [agent for agent in curves if agent in result.stored_agents]
    best_baseline = max(baselines, key=lambda agent: curves[agent][1, -1], default=None)
    named_agents = [agent for agent in curves if agent not in baselines or agent == best_baseline]
    title = format_ladder_label(result, ladder)

    def draw_curves(axes: Axes) -> None:
        for agent in (agent for agent in baselines if agent != best_baseline):
            axes.plot(*curves[agent], color=tint(GREY, 0.4), linewidth=0.8)
        _draw_named_lines(result, axes, {agent: curves[agent] for agent in named_agents}, ".")
        for score in (0, 1):
            axes.axhline(score, color=GREY, linewidth=0.6, linestyle=":")
        axes.set(xlabel="training steps", ylabel="score", xlim=(0, None))
        axes.locator_params(nbins=4)
        axes.xaxis.set_major_formatter(EngFormatter(sep=""))
        axes.set_title(wrap_label(title, 28), fontweight="bold")

    return Panel(f"Learning curves on {title}", _compute_size(result, named_agents), draw_curves)


def _make_performance_panels(result: BenchmarkTables) -> list[Panel]:
    first_agent, *other_agents = result.sorted_agents
    baselines = [agent for agent in other_agents if result.find_shared_rungs(first_agent, agent)]
    if not baselines and result.find_shared_rungs(first_agent):
        baselines = [first_agent]
    return [_make_performance_panel(result, first_agent, baseline) for baseline in baselines]


def _make_performance_panel(result: BenchmarkTables, agent: str, baseline: str) -> Panel:
    env_ids, agents = result.find_shared_rungs(agent, baseline), [*dict.fromkeys([agent, baseline])]
    thresholds = np.linspace(*_DRAWN_RANGE, 301)
    profiles = {}
    for label in agents:
        fractions = compute_performance_profile(result.get_seed_scores(label, env_ids), thresholds)
        profiles[label] = np.array([thresholds, fractions])

    def draw_profiles(axes: Axes) -> None:
        _draw_named_lines(result, axes, profiles, "", cycle([RED, BLUE]))
        axes.set(xlim=_DRAWN_RANGE, ylim=(-0.03, 1.03), xticks=[0, 0.5, 1], yticks=[0, 0.5, 1])
        axes.set(xlabel="score", ylabel="fraction of runs above", facecolor=PAPER)
        axes.set_title(f"{len(env_ids)} rung" + "s" * (len(env_ids) > 1), fontsize=9)

    title = f"Performance profiles of {' and '.join(agents)}"
    return Panel(title, _compute_size(result, agents), draw_profiles)


def _format_legend_label(result: BenchmarkTables, agent: str) -> str:
    return wrap_label(format_agent_label(result, agent), _LEGEND_LABEL_WIDTH)


def _compute_size(result: BenchmarkTables, agents: Sequence[str]) -> tuple[float, float]:
    """Return the size of a line chart with a legend of `agents`."""
    labels = [_format_legend_label(result, agent) for agent in agents]
    return 2.8, 2.1 + 0.135 * max(compute_row_centres(labels, 0.3)[1], 3.6)


def _draw_named_lines(
    result: BenchmarkTables,
    axes: Axes,
    lines: dict[str, Array],
    marker: str,
    colours: cycle[str] | None = None,
) -> None:
    """Draw each agent's [x, y] in `lines`, with a legend below the axes."""
    handles = []
    for agent, line in lines.items():
        colour, line_style = (next(colours), "-") if colours else _get_agent_style(result, agent)
        handles += axes.plot(*line, color=colour, linestyle=line_style, marker=marker, gid=agent)
    labels = [_format_legend_label(result, agent) for agent in lines]
    axes.legend(
        handles,
        labels,
        loc="upper left",
        bbox_to_anchor=(-0.2, -0.3),
        borderaxespad=0,
        frameon=False,
        fontsize=8,
        labelspacing=0.3,
    )
