import html
import shutil
import subprocess

import pytest
from synthetic_results import (
    LADDERS,
    make_benchmark,
    make_ladder_rungs,
    make_rung,
    sample_full_results,
)

from bee_gym.benchmarking import figures
from bee_gym.benchmarking.outputs import FIGURE_NAMES, OUTPUTS
from bee_gym.comparison import figures as comparison_figures
from bee_gym.registry import Ladder

MARKUP_LABEL = r"=<b>$\x_1$ & 5%"
CUSTOM_LADDER = Ladder("my_maze", "Can it leave?", "size", LADDERS["memory"].rungs[:2])
# The symbol of each mark, the start of its explanation, and the agent that has it.
MARKS = [
    ("(stored)", "baseline: stored with bee-gym", "ppo (stored)"),
    ("*", "reads rewards: scored against", "reader"),
    ("[s]", "self-reported steps: stated by the user", "external"),
    ("[u]", "uncounted steps: no training steps were counted", "saved"),
    ("[1]", "one training seed: the interval omits", "single"),
    ("(custom)", "custom ladder: defined by the user", MARKUP_LABEL),
]
REASON = "cannot act in its spaces"


@pytest.fixture(scope="module")
def marked_result():
    custom_rungs = {env_id: make_rung([0.3, 0.4]) for env_id in CUSTOM_LADDER.ids}
    results = {
        MARKUP_LABEL: make_ladder_rungs("memory", [1, 1, 0, 1, 1]) | custom_rungs,
        "reader": make_ladder_rungs("memory", [0.5], is_trained=False, reads_rewards=True),
        "external": make_ladder_rungs("memory", [0.4, 0.5], step_source="self-reported"),
        "saved": make_ladder_rungs("memory", [0.3], is_trained=False, step_source="uncounted"),
        "single": make_ladder_rungs("memory", [0.2]),
        "ppo (stored)": make_ladder_rungs("memory", [0.1, 0.2]),
    }
    reasons = dict.fromkeys(results, REASON)
    return make_benchmark(results, ["memory", CUSTOM_LADDER], reasons)


@pytest.fixture(scope="module")
def marked_outputs(marked_result):
    """Each report as text. The page has no images, which are slow."""
    with pytest.MonkeyPatch.context() as monkeypatch:
        monkeypatch.setattr(figures, "plot_panel", lambda panel: None)
        monkeypatch.setattr(comparison_figures, "encode_png", lambda figure: b"")
        page = marked_result.to_html().partition("<h2>For a paper")[0]
    caption = figures.plot_figure(marked_result, "profile").get_supxlabel()
    return {
        "html": page,
        "latex": marked_result.to_latex(),
        "text": str(marked_result),
        "figure": caption,
    }


@pytest.mark.parametrize("output", ["html", "latex", "text", "figure"])
@pytest.mark.parametrize(
    ("symbol", "explanation"), [*(mark[:2] for mark in MARKS), ("(a)", f"no score: {REASON}")]
)
def test_report_explains_mark(marked_outputs, output, symbol, explanation):
    text = " ".join(marked_outputs[output].replace("</dt><dd>", " ").split())
    assert f"{symbol} {explanation}" in text


@pytest.mark.parametrize("output", ["html", "latex", "text"])
def test_report_puts_marks_beside_labels(marked_outputs, output):
    for label in ("reader *", "external [s]", "saved [u]", "single [1]", "maze (custom)"):
        assert label in marked_outputs[output]


@pytest.mark.parametrize("table", ["table", "scores"])
@pytest.mark.parametrize(("explanation", "agent"), [mark[1:] for mark in MARKS])
def test_csv_explains_mark_only_on_its_rows(marked_result, table, explanation, agent):
    rows = getattr(marked_result, table).dropna(subset="score")
    assert set(rows.agent[rows.note.str.contains(explanation)]) == {agent}


def test_csv_gives_reason_for_every_missing_score(marked_result):
    table = marked_result.table
    assert table.note.str.contains("no score: ").tolist() == table.score.isna().tolist()


@pytest.mark.parametrize("output", ["html", "latex", "text", "figure"])
def test_report_qualifies_step_budget(marked_outputs, output):
    text = " ".join(marked_outputs[output].split())
    assert "(the step budget is unverified for external, saved)" in text


@pytest.mark.parametrize("output", ["html", "text"])
def test_report_counts_solved_seeds(marked_outputs, output):
    assert "solved 4 of 5" in marked_outputs[output]


def test_reports_open_with_headline(marked_result, marked_outputs):
    first_paragraph = marked_outputs["html"].partition("<p")[2].partition("</p>")[0]
    assert html.unescape(first_paragraph).endswith(marked_result.headline)
    assert " ".join(marked_outputs["text"].split()).startswith(marked_result.headline)


def test_html_report_escapes_labels(marked_outputs):
    assert "<b>" not in marked_outputs["html"]
    assert "=&lt;b&gt;" in marked_outputs["html"]


def test_latex_table_escapes_labels(marked_outputs):
    row = r"{=\textless{}b\textgreater{}\$\textbackslash{}x\_1\$ \& 5\%} & $0.80$ & $0.35$"
    assert row in marked_outputs["latex"]
    assert r"{my\_maze (custom)}" in marked_outputs["latex"]


@pytest.mark.skipif(not shutil.which("pdflatex"), reason="needs pdflatex")
def test_latex_table_compiles(marked_outputs, tmp_path):
    preamble = r"\documentclass{article}\usepackage{booktabs,graphicx}\begin{document}\noindent"
    source = f"{preamble}\n{marked_outputs['latex']}\\end{{document}}\n"
    (tmp_path / "paper.tex").write_text(source, encoding="utf-8")
    command = ["pdflatex", "-halt-on-error", "-interaction=nonstopmode", "paper.tex"]
    process = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, check=False)
    assert process.returncode == 0, process.stdout
    assert "Overfull" not in process.stdout


def test_text_report_shows_all_ladders_on_one_line_in_80_columns():
    lines = str(make_benchmark(sample_full_results())).splitlines()
    assert max(map(len, lines)) <= 80
    first_row = next(line for line in lines if line.startswith("memory-ppo: attention"))
    assert len(first_row.split()) == 2 + len(LADDERS)


@pytest.mark.parametrize("name", ["scores.csv", "report.html", *(f"{n}.pdf" for n in FIGURE_NAMES)])
def test_output_is_written_for_agent_without_scores(name):
    assert OUTPUTS[name](make_benchmark({"mine": {}}, ["credit"]))
