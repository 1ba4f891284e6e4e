"""Figures, exports and escaping."""

import io
import json
import sys

import numpy as np
import pytest
from markdown_it import MarkdownIt
from matplotlib.figure import Figure
from matplotlib.text import Text
from PIL import Image

from graphmarl.cli.main import main
from tests.reports.helpers import OUTPUT, create_battle, extract_text, read_csv, read_text, report_cells, run_report

SHORT = {"t_max": 2000, "test_interval": 200}
NAMES = ["<b>a_b&50%</b>", "=1+1", r"_x$\bad{$|*[1]*", "1. caf\N{LATIN SMALL LETTER E WITH ACUTE}, {{ 7 }}"]


@pytest.fixture
def figures(monkeypatch):
    """The figures that a report would save, in order."""
    saved = {}
    monkeypatch.setattr(Figure, "savefig", lambda figure, *_, **__: saved.setdefault(figure))
    return saved


def get_figure_text(figure):
    return " ".join(" ".join(text.get_text() for text in figure.findobj(Text)).split())


def get_lines(axes):
    """The methods' lines, without the edges of bands."""
    return [line for line in axes.lines if line.get_marker() != "None"][::-1]


def test_user_text_stays_text_in_every_format_and_locale(results, monkeypatch):
    for seed, name in enumerate(NAMES):
        create_battle(results, seed, 0.5, label=name, stored={"env_args": {"map_name": name}})
    monkeypatch.setattr(sys, "stdout", console := io.TextIOWrapper(io.BytesIO(), "ascii", write_through=True))
    run_report()
    assert NAMES[3].encode() in console.buffer.getvalue()
    for page in (read_text("report.html"), MarkdownIt().enable("table").render(read_text("report.md"))):
        assert {*NAMES, *(f"{name}: QMIX" for name in NAMES)} <= set(extract_text(page))
    assert r"\textless{}b\textgreater{}a\_b\&50\%\textless{}/b\textgreater{}" in read_text("tables.tex")
    assert r"\_x\$\textbackslash{}bad\{\$\textbar{}{*}{[}1{]}{*}" in read_text("tables.tex")
    for name in ("tables.csv", "curves.csv", "runs.csv", "per_seed.csv", "thresholds.csv"):
        assert {row["method"] for row in read_csv(name)} >= {"'=1+1", NAMES[0]}
    assert Image.open(OUTPUT / "sc2sim_curves.png").width == 1400
    assert (OUTPUT / "sc2sim_curves.pdf").read_bytes().startswith(b"%PDF")


def test_figures_label_the_back_end_and_departures_and_replace_stale_ones(results, figures):
    for seed in range(3):
        for map_name in ("MMM2", "3s5z"):
            create_battle(results, seed, seed / 4, "graphcomm", map_name, recipes=["tuned"])
            create_battle(results, seed, seed / 2, "qmix", map_name)
    OUTPUT.mkdir()
    for name in ("sc2sim_curves_2.png", "notes.png"):
        (OUTPUT / name).touch()
    run_report()
    names = ["figure3", "curves", "aggregates", "profiles", "improvement"]
    assert {path.stem for path in OUTPUT.glob("*.png")} == {"notes", *(f"sc2sim_{name}" for name in names)}
    for text in map(get_figure_text, figures):
        assert all(phrase in text for phrase in ("simulator", "GraphComm (tuned)", "optimizer=soap", "3 seeds"))
    curves = list(figures)[1]
    assert "moving average of up to 11 points. Bands: range of the seeds" in get_figure_text(curves)
    assert get_lines(curves.axes[0])[1].get_ydata()[-1] == pytest.approx((0.5 + 0.25) / 6)


def test_eighteen_methods_have_distinct_lines_and_fit_the_figure_and_the_console(results, figures, capsys):
    for index in range(18):
        create_battle(results, 1, 0.5, lr=(index + 1) / 1000, epsilon_anneal_time=1000 * index + 1, **SHORT)
    run_report()
    (figure,) = figures
    lines = get_lines(figure.axes[0])
    assert len({(line.get_marker(), line.get_linestyle()) for line in lines}) == 18  # so also in grayscale
    artists = [*figure.texts, *figure.legends, *figure.axes]
    boxes = [artist.get_tightbbox() for artist in artists]
    assert all(figure.bbox.padded(1).contains(*corner) for box in boxes for corner in box.get_points())
    assert all(box.count_overlaps(boxes) == 1 for box in boxes)
    assert max(map(len, capsys.readouterr().out.splitlines())) <= 120


def test_style_sets_labels_order_colors_and_size(results, figures, tmp_path):
    create_battle(results, 1, 0.5, "graphcomm", gamma=0.5)
    create_battle(results, 1, 0.5, "qmix")
    style = 'labels: {graphcomm: Ours, MMM2: Hard}\r\norder: [QMIX]\r\ncolours: {Ours: "#123456"}\r\nsize: [3.3, 3]\r\n'
    (tmp_path / "style.yaml").write_text(style)
    assert list(report_cells("--style=style.yaml")) == [("Hard", "QMIX"), ("Hard", "Ours")]
    (figure,) = figures
    assert (figure.get_size_inches().tolist(), get_lines(figure.axes[0])[1].get_color()) == ([3.3, 3], "#123456")
    assert "Ours: GraphComm (gamma=0.5)" in get_figure_text(figure)


@pytest.mark.parametrize(
    ("style", "message"),
    [
        ("order: [qmixx]", "QMIX"),
        ("colors: {qmix: blurple}", "no valid color"),
        ("lables: {}", "labels"),
        ("size: [1000, 3]", "size"),
        ("labels: {qmix: VDN}", "Two methods"),
    ],
)
def test_invalid_style_is_rejected(results, tmp_path, capsys, style, message):
    for algorithm in ("qmix", "vdn"):
        create_battle(results, 1, 0.5, algorithm, **SHORT)
    (tmp_path / "style.yaml").write_text(style)
    assert main(["report", "--style=style.yaml"]) == 2
    assert message in capsys.readouterr().err


def test_evaluations_are_plotted_against_a_setting_and_each_policy_counts_once(results, figures):
    create_battle(results, 1, 1, "graphcomm", **SHORT)
    for seed, (policy, drop) in enumerate([(1, 0), (2, 0), (1, 1), (2, 1), (1, 0.25), (1, 0.25)]):
        origin = {"uid": str(policy), "experiment": "aaaa", "stage": 0, "code_versions": []}
        stored = {"evaluate": True, "checkpoint_path": f"sacred/{policy}"}
        rate = (1 - drop) * policy / 2
        create_battle(
            results, seed, rate, "graphcomm", message_drop=drop, stored=stored, metadata={"origin": origin}, **SHORT
        )
    cells = report_cells("--x=message_drop", measure="Win rate, final test")
    assert [(task.rpartition(" ")[2], row["seeds"]) for (task, _), row in cells.items()] == [
        ("message_drop=0.0", "2"),
        ("message_drop=0.25", "1"),
        ("message_drop=1.0", "2"),
    ]
    (line,) = get_lines(next(iter(figures)).axes[0])
    assert line.get_xydata().tolist() == [[0, 0.375], [0.25, 0.1875], [1, 0]]


@pytest.mark.usefixtures("without_figures")
def test_marl_eval_export_is_a_full_grid_with_distinct_names(results, capsys):
    for seed in range(3):
        for map_name, t_max in (("MMM2", 2000), ("3s5z", 4000)):
            for label in ("a, b", "A, B"):
                create_battle(results, seed, seed / 2, map_name=map_name, label=label, t_max=t_max, test_interval=200)
    create_battle(results, 9, 1, label="a, b", **SHORT)
    run_report()
    assert "has 12 of the 13 runs" in capsys.readouterr().err
    (tasks,) = json.loads(read_text("marl_eval.json")).values()
    assert [list(algorithms) for algorithms in tasks.values()] == [["A; B", "a; b #2"]] * 2
    runs = [run for algorithms in tasks.values() for by_name in algorithms.values() for run in by_name.values()]
    assert [list(run) for run in runs] == [[*(f"step_{index}" for index in range(1, 12)), "absolute_metrics"]] * 12
    assert runs[-1]["step_11"] == {"step_count": 4000, "win_rate": [0.5], "return": [1]}
    assert np.ravel([run["absolute_metrics"]["win_rate"] for run in runs]).tolist() == [0, 0.25, 0.5] * 4
