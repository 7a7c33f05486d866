"""The report of a benchmark as text, HTML and LaTeX."""

import re
import textwrap
from collections.abc import Iterator
from functools import partial
from importlib.resources import files

from bee_gym.comparison.report import format_text_tables, make_appendix_context, render_template

from .marks import (
    STORED,
    format_agent_label,
    format_ladder_label,
    format_protocol,
    list_used_marks,
    parse_memory_name,
)
from .standings import BestCells, format_headline, make_summary_grid, rank_memories
from .statistics import SOLVED_THRESHOLD
from .tables import BenchmarkTables, ScoreCell, ScoreGrid, make_ladder_grid, make_transfer_grid
lazy from . import figures

_SCORE_LEGEND = (
    "A score is 0 at chance and 1 at the ceiling, the return of the best policy that is known. "
    "A mean is given only if each of its rungs has a score."
)
_IQM_LEGEND = "IQM is the interquartile mean: the mean of the middle half of all runs."
_SOLVED_LEGEND = (
    f"Where seeds are all-or-nothing, a seed solves a rung if it scores {SOLVED_THRESHOLD} or more."
)
_IMPROVEMENT_LEGEND = (
    "Two agents are compared on the rungs where both have a score, and are tied if the 95% "
    "interval of their difference includes 0. P(better) is the probability of improvement: that "
    "one run beats one run of the other agent, on a random rung."
)
_MAX_HEADING_WIDTH = 5
_MAX_FULL_HEADING_COUNT = 4
_MAX_LATEX_NOTE_WIDTH = 200
_LATEX_ESCAPES = str.maketrans(
    {character: f"\\{character}" for character in "#$%&_{}"}
    | {"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}"}
    | {"<": r"\textless{}", ">": r"\textgreater{}", "|": r"\textbar{}"}
)


def format_benchmark(result: BenchmarkTables, encoding: str | None = "utf-8") -> str:
    """Format the headline, the profile, the measured agents' details and the notes in 80 columns.

    Args:
        result: The results.
        encoding: The terminal's encoding. Characters that it lacks are escaped.
    """
    format_paragraphs = partial(format_text_tables, (), {}, encoding=encoding)
    notes = [f"{_SCORE_LEGEND} {_IQM_LEGEND}"]
    notes += [_SOLVED_LEGEND] * bool(result.table.solved.notna().any())
    notes += [_IMPROVEMENT_LEGEND] * (not result.improvement.empty)
    notes += [f"{symbol} {explanation}." for symbol, explanation in list_used_marks(result)]
    blocks = [
        format_paragraphs([format_headline(result)]),
        format_paragraphs([f"bee-gym benchmark, {format_protocol(result)}"]),
        _format_text_profile(result, encoding),
        _format_text_rungs(result, encoding),
        _format_text_improvement(result, encoding),
        format_paragraphs([*notes, *result.notes]),
    ]
    return "\n\n".join(block.rstrip() for block in blocks if block)


def _format_text_profile(result: BenchmarkTables, encoding: str | None) -> str:
    grid, _ = make_summary_grid(result)
    ladder_count = len(result.ladders)

    def format_rows(headings: list[str], rows: dict[str, list[str]], subject: str) -> str:
        tables: dict[str, list[tuple[str, ...]]] = {}
        for agent, cells in rows.items():
            title = "Stored results" if agent in result.stored_agents else "Your agents"
            label = format_agent_label(result, agent, with_suffix=False)
            tables.setdefault(f"{title}, {subject}", []).append((label, *cells))
        return format_text_tables(["agent", *headings], tables, [], encoding)

    headings = grid.headings[:ladder_count]
    if ladder_count > _MAX_FULL_HEADING_COUNT:
        headings = [
            heading if ladder.name in result.custom_ladders else heading[:_MAX_HEADING_WIDTH]
            for heading, ladder in zip(headings, result.ladders, strict=True)
        ]
    rows = {
        agent: [cell.score_text for cell in cells[:ladder_count]]
        for agent, cells in grid.rows.items()
    }
    blocks = [format_rows(headings, rows, "by ladder")]
    overall_cells = {
        agent: cell
        for agent in grid.rows
        if (cell := result.summarize_rungs(agent, result.protocol.rung_ids)).has_score
    }
    rows = {
        agent: [cell.score_text, cell.interval_text, cell.iqm_text]
        for agent, cell in overall_cells.items()
    }
    blocks.append(format_rows(["mean", "95% interval", "IQM"], rows, "overall"))
    return "\n".join(blocks)


def _format_text_rungs(result: BenchmarkTables, encoding: str | None) -> str:
    rung_count = max(len(ladder.rungs) for ladder in result.ladders)
    headings = ["ladder", *(f"rung {index + 1}" for index in range(rung_count))]
    grids = [(ladder, make_ladder_grid(result, ladder)) for ladder in result.ladders]
    blocks = []
    for agent in result.measured_agents:
        rows, notes = [], []
        for ladder, grid in grids:
            *cells, mean = grid.rows[agent]
            label, padding = format_ladder_label(result, ladder), [""] * (rung_count - len(cells))
            scores = [cell.score_text for cell in cells] + padding
            rows.append((label, *scores, mean.score_text, mean.interval_text, mean.iqm_text))
            notes += [
                f"{label}, rung {number}: {cell.solved_text} seeds."
                for number, cell in enumerate(cells, start=1)
                if cell.solved_text
            ]
        tables = {f"{format_agent_label(result, agent)}, by rung": rows}
        text = format_text_tables(
            [*headings, "mean", "95% interval", "IQM"], tables, notes, encoding
        )
        blocks.append(text.rstrip())
    return "\n\n".join(blocks)


def _format_text_improvement(result: BenchmarkTables, encoding: str | None) -> str:
    tables = {
        f"{format_agent_label(result, agent)}, against each other agent": rows
        for agent in result.sorted_agents[:1]
        if (rows := list(_format_improvement_rows(result, agent)))
    }
    headings = "agent", "rungs", "lead", "95% interval", "P(better)"
    return format_text_tables(headings, tables, [], encoding)


def _format_improvement_rows(result: BenchmarkTables, agent: str) -> Iterator[tuple[str, ...]]:
    for row in result.improvement[result.improvement.agent == agent].itertuples():
        yield (
            format_agent_label(result, row.baseline),
            str(row.rungs),
            f"{row.difference:+z.2f}",
            f"{row.difference_low:z.2f} to {row.difference_high:z.2f}",
            f"{row.probability:.2f}",
        )


def render_benchmark_page(result: BenchmarkTables) -> str:
    """Render `result` as HTML with inline styles and images, and no scripts."""
    summary, best_cells = make_summary_grid(result)
    return render_template(
        files(__package__) / "report.html",
        result=result,
        headline=format_headline(result),
        protocol=format_protocol(result),
        legends={
            "score": _SCORE_LEGEND,
            "iqm": _IQM_LEGEND,
            "solved": _SOLVED_LEGEND,
            "improvement": _IMPROVEMENT_LEGEND,
        },
        marks=list_used_marks(result),
        summary=summary,
        best_cells=best_cells,
        memory_rankings={
            ladder.name: ranking
            for ladder in result.ladders
            if (ranking := rank_memories(result, ladder))
        },
        improvement_rows={
            agent: rows
            for agent in result.sorted_agents
            if (rows := list(_format_improvement_rows(result, agent)))
        },
        transfer_ladders=[
            ladder for ladder in result.ladders if ladder.transfer and ladder.ids[1:]
        ],
        parse_memory_name=parse_memory_name,
        format_agent_label=partial(format_agent_label, result),
        format_ladder_label=partial(format_ladder_label, result),
        make_ladder_grid=partial(make_ladder_grid, result),
        make_transfer_grid=partial(make_transfer_grid, result),
        make_panels=partial(figures.make_panels, result),
        plot_panel=figures.plot_panel,
        get_caption=figures.get_caption,
        map_score_to_colour=figures.map_score_to_colour,
        latex=format_latex_profile(result),
        **make_appendix_context(result.comparison),
    )


def format_latex_profile(result: BenchmarkTables) -> str:
    """Format the profile of `result` as a LaTeX table with its key, for the package booktabs."""
    grid, best_cells = make_summary_grid(result)
    notes = [
        f"bee-gym benchmark, {format_protocol(result)}.",
        f"{_SCORE_LEGEND} Below each score is its 95% interval.",
        *[_IQM_LEGEND] * ("IQM" in grid.headings),
        *["Bold marks the memory of memory-ppo with the highest mean on a ladder."]
        * bool(best_cells),
        *(
            textwrap.shorten(f"{symbol} {explanation}.", _MAX_LATEX_NOTE_WIDTH, placeholder="...")
            for symbol, explanation in list_used_marks(result)
        ),
    ]
    lines = [
        r"% It needs \usepackage{booktabs} and \usepackage{graphicx}.",
        r"\begin{minipage}{\linewidth}",
        r"\setlength{\tabcolsep}{2pt}",
        r"\resizebox{\ifdim\width>\linewidth\linewidth\else\width\fi}{!}{%",
        rf"\begin{{tabular}}{{p{{10.5em}}{'c' * len(grid.headings)}}}",
        r"\toprule",
        " & ".join(map(_escape_latex, ["agent", *grid.headings])) + r" \\",
        r"\midrule",
        *_format_latex_rows(result, grid, best_cells),
        r"\bottomrule",
        r"\end{tabular}}",
        r"\par\smallskip\footnotesize",
        *(rf"{_escape_latex(note)}\par" for note in notes),
        r"\end{minipage}",
    ]
    return "\n".join(lines) + "\n"


def _format_latex_rows(
    result: BenchmarkTables, grid: ScoreGrid, best_cells: BestCells
) -> Iterator[str]:
    def format_score(cell: ScoreCell, is_best: bool) -> str:
        if not cell.has_score:
            return cell.missing_symbol
        return rf"$\mathbf{{{cell.score_text}}}$" if is_best else f"${cell.score_text}$"

    def format_interval(cell: ScoreCell) -> str:
        bounds = cell.interval_text.replace(" to ", ", ")
        return rf"{{\scriptsize $[{bounds}]$}}" if bounds else ""

    for row_index, (agent, cells) in enumerate(grid.rows.items()):
        if row_index == len(result.measured_agents):
            yield rf"\midrule \emph{{{STORED.symbol}}} \\"
        label = _escape_latex(format_agent_label(result, agent, with_suffix=False))
        label = r"\raggedright " + re.sub(r"[/:](?! )", r"\g<0>\\allowbreak{}", label)
        scores = [
            format_score(cell, (agent, index) in best_cells) for index, cell in enumerate(cells)
        ]
        yield " & ".join([label, *scores]) + r" \\[-2pt]"
        yield " & ".join(["", *map(format_interval, cells)]) + r" \\[2pt]"


def _escape_latex(text: str) -> str:
    """Return `text` as a LaTeX group on one line. Braces keep "[" and "*" from being arguments."""
    return f"{{{' '.join(text.split()).translate(_LATEX_ESCAPES)}}}"
