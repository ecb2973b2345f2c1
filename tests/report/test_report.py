"""The page, its figures and tables, and the file that configures them."""

import json
import re
import shutil
import subprocess

import numpy as np
import pytest
from helpers import planned
from invented import conclude, effects_of, invent, standing_of, study_of, table_of, text_of

from rl_sweeps.cli import main
from rl_sweeps.errors import UserError
from rl_sweeps.report.config import ReportConfig
from rl_sweeps.report.curves import band
from rl_sweeps.report.frames import frame
from rl_sweeps.report.load import load_runs
from rl_sweeps.report.scores import score
from rl_sweeps.report.statistics import Estimate
from rl_sweeps.report.tables import Best, Table
from rl_sweeps.report.write import write_report
from rl_sweeps.yaml_files import read_yaml

ODD_NAME = '=a_<i>&%"$\\x{|'
# Final returns and mean training returns of `env=cartpole,acrobot steps=40000`, by seed.
MEASURED = {
    ("acrobot", "dqn"): ([-500, -92, -500, -396, -488], [-430, -210, -391, -263, -281]),
    ("acrobot", "double"): ([-500, -116, -345, -89, -500], [-500, -307, -398, -268, -451]),
    ("acrobot", "n_step"): ([-113, -116, -104, -111, -111], [-202, -185, -161, -238, -170]),
    ("acrobot", "per"): ([-101, -107, -107, -500, -123], [-227, -248, -256, -500, -226]),
    ("cartpole", "dqn"): ([397, 500, 390, 500, 500], [355, 325, 285, 304, 215]),
    ("cartpole", "double"): ([308, 500, 500, 217, 500], [247, 364, 287, 253, 229]),
    ("cartpole", "n_step"): ([500, 500, 494, 500, 494], [409, 393, 374, 413, 314]),
    ("cartpole", "per"): ([500, 500, 162, 216, 500], [253, 303, 177, 241, 339]),
}


@pytest.fixture(scope="module")
def classic(tmp_path_factory):
    overrides = "env=cartpole,acrobot variant=dqn,double,n_step,per seed=range(5)"
    folders = invent(overrides, tmp_path_factory.mktemp("classic"))
    for folder in folders:
        settings = folder.settings()
        measured = MEASURED[settings["env"]["name"], settings["variant"]]
        final, area = (float(values[settings["seed"]]) for values in measured)
        row = {"train_return": area, "loss": 1 / area**2}
        conclude(folder, final, row, max_episode_steps=500, hardware={"runs_in_pack": 5})
    return folders[0].sweep


def configured(sweep, output, text):
    (path := output / "mine.yaml").write_text(text, "utf-8")
    return write_report([sweep], output, config_file=path)


def test_the_page_opens_with_the_effect_that_is_there(classic, tmp_path, undrawn):
    page = write_report([classic], tmp_path)
    answer = text_of(page).partition("The answer")[2].partition("All envs")[0]
    assert "Across acrobot and cartpole, n_step ranks first" in answer
    assert re.search(r"The 3-step return \(.*\) raises the normalised area under", answer)
    assert "It would take about 8 seeds to decide" in answer
    ranking = table_of(page, "Across_envs-ranking_auc")
    assert [(row["method"], row["verdict"], row["differs in"]) for row in ranking] == [
        ("n_step", "higher", "buffer.n_step=3"),
        ("dqn", "baseline", ""),
        ("per", "not distinguishable", "buffer=per"),
        ("double", "not distinguishable", "algo.double=true"),
    ]


def test_no_interval_leaves_its_scores_range(classic, tmp_path, undrawn):
    page = write_report([classic], tmp_path)
    for name, limits in {
        "Across_envs-aggregate": (0, 1),
        "acrobot-final_scores": (-500, 0),
        "cartpole-ranking": (0, 500),
    }.items():
        ends = [float(row[f"95% {end}"]) for row in table_of(page, name) for end in ("low", "high")]
        assert min(ends) >= limits[0] and max(ends) == limits[1]
    bands = undrawn["acrobot-train_return"]().axes[0].collections
    assert min(each.get_paths()[0].vertices[:, 1].min() for each in bands) == -500


@pytest.mark.parametrize(
    ("returns", "config", "limits"),
    [
        ([-1, -2, -90], {}, (-np.inf, 0)),
        ([7, 7, 7, -3], {}, (-np.inf, 7)),
        ([7, 7, -3], {}, (-np.inf, np.inf)),
        ([7, 7, -3], {"score_range": {"Corridor-v0": [-5, 9]}}, (-5, 9)),
    ],
)
def test_an_unknown_envs_range_is_read_from_its_runs(returns, config, limits, tmp_path):
    overrides = f"env=gym env.id=my_lab.corridor:Corridor-v0 seed=range({len(returns)})"
    invent(overrides, tmp_path, lambda settings: returns[settings["seed"]])
    assert standing_of(tmp_path, **config).limits == limits


def test_too_few_seeds_claim_nothing(tmp_path, undrawn):
    invent("buffer=uniform,per seed=0,1,2", tmp_path)
    assert effects_of(tmp_path)["Prioritised replay"].verdict == "too few seeds"
    text = text_of(write_report([tmp_path]))
    assert "too few seeds to say anything" in text and "no average across envs" in text


def test_the_area_weighs_each_row_by_its_stretch(tmp_path):
    (folder,) = invent("", tmp_path)
    rows = [(10, 1.0), (20, None), (40, 5.0), (50, None)]
    lines = [json.dumps({"env_steps": steps, "train_return": value}) for steps, value in rows]
    (folder / "metrics.jsonl").write_text("\n".join(lines))
    assert score(load_runs([tmp_path])[0][0], "auc") == (10 * 1 + 40 * 5) / 50


def test_time_is_each_runs_share_of_its_pack(classic, tmp_path, undrawn):
    assert (
        table_of(write_report([classic], tmp_path), "acrobot-final_scores")[0]["seconds"] == "2.0"
    )
    assert undrawn["acrobot-train_return_by_time"]().axes[0].lines[0].get_xdata()[-1] == 2
    conclude(invent("", tmp_path / "repacked")[0], 1.0, own_seconds=4)
    assert load_runs([tmp_path / "repacked"])[0][0].curves["own_seconds"][-1] == 4


@pytest.mark.filterwarnings("ignore:Glyph")
def test_a_metric_of_any_name_is_drawn_tabled_and_can_be_the_score(tmp_path, undrawn):
    names = ["dormant/%", "Dormant %", "死", "seed", "../up", "effects", "auc", "error", "entropy"]
    for folder in invent("buffer=uniform,per seed=range(4) sweep=s", tmp_path):
        settings = folder.settings()
        settings["metric"]["name"] = "mine"
        folder.write_config(settings)
        level = settings["seed"] + 50.0 * (settings["buffer"]["name"] == "per")
        conclude(folder, 1.0, dict.fromkeys(names, level))
    page = write_report([tmp_path])
    drawn = [draw for stem, draw in undrawn.items() if stem.startswith("cartpole-metric")]
    assert [draw().axes[0].get_ylabel() for draw in drawn] == sorted(names)
    assert "cartpole-metric_dormant_2" in undrawn
    rows = table_of(page, "cartpole-metrics")
    assert [{row[name] for name in names} for row in rows] == [{"1.5"}, {"51.5"}]
    page = configured(tmp_path, tmp_path, "score: auc:死\nlower_is_better: auc:死")
    ranking = table_of(page, "cartpole-ranking")
    assert [(row["method"], row["verdict"]) for row in ranking] == [
        ("dqn", "baseline"),
        ("dqn+per", "higher"),
    ]
    curves = frame([tmp_path], curves=True)
    assert (curves["logged seed"] - curves["seed"] == 50 * (curves["buffer.name"] == "per")).all()


def test_a_seed_that_never_reports_success_has_none(tmp_path, undrawn):
    first, *_ = invent("seed=range(4)", tmp_path)
    conclude(first, 1.0, {"success_rate": 0.5, "info_speed": 2}, success_rate=1.0, info_speed=3.0)
    page = write_report([tmp_path])
    (row,) = table_of(page, "cartpole-metrics")
    assert (row["success_rate"], row["success_rate low"], row["info_speed"]) == (
        "0.25",
        "0.0",
        "3.0",
    )
    assert set(undrawn["cartpole-success_rate"]().axes[0].lines[0].get_ydata()) == {0.125}
    assert standing_of(tmp_path, score="success_rate").estimates["dqn"].value == 0.25


def test_many_values_are_plotted_and_the_page_grows_in_proportion(tmp_path, undrawn):
    sizes = []
    for count in (80, 160):
        sweep = tmp_path / str(count)
        invent(
            f"algo.batch_size=range(1,{count + 1})", sweep, lambda s: s["algo"]["batch_size"] / 2
        )
        sizes.append(write_report([sweep]).stat().st_size)
    assert sizes[1] < 2 * sizes[0] and len(undrawn) == 6 and not effects_of(sweep)
    x, y = undrawn["cartpole-score_by_algo_batch_size"]().axes[0].lines[0].get_data()
    assert list(x) == list(2 * y) == list(range(1, 161))


PAPER = """
names: {n_step: 3-step returns, dqn: DQN, cartpole: CartPole, loss: TD loss,
  buffer.n_step=3 in place of 1: Longer returns}
order: [n_step, dqn, cartpole]
colours: {n_step: navy}
baseline: per
compare: [[n_step, dqn]]
keep: {method: [dqn, n_step, per], seed: [0, 1, 2, 3]}
metrics: [loss]
band: none
page_inches: 5.5
decimals: 1
"""


def test_a_config_shapes_the_report_and_is_written_out_again(classic, tmp_path, undrawn):
    page = configured(classic, tmp_path, PAPER)
    summary = (tmp_path / "tables/All_envs-summary.tex").read_text().splitlines()
    assert summary[2] == r"method & CartPole & acrobot \\[2pt]"
    assert (
        summary[4]
        == r"3-step returns & $\mathbf{498.5}^{+1.5}_{-4.8}$ & $\mathbf{-111.0} \pm 8.1$ \\[2pt]"
    )
    assert [line.split(" & ")[0] for line in summary[5:-2]] == ["DQN", "per"]
    (asked,) = table_of(page, "acrobot-comparisons")
    assert (asked["change"], asked["effect"]) == ("3-step returns in place of DQN", "261.0")
    assert "Longer returns" in [row["change"] for row in table_of(page, "Across_envs-effects")]
    grid = undrawn["All_envs-curves"]()
    plot = grid.axes[0]
    assert (grid.get_figwidth(), plot.get_ylabel(), len(plot.collections)) == (5.5, "TD loss", 0)
    assert [line.get_color() for line in plot.lines][::2] == ["navy", "#000000"]

    shutil.copy(tmp_path / "report.yaml", tmp_path / "written.yaml")
    again = write_report([classic], tmp_path / "again", config_file=tmp_path / "written.yaml")
    assert again.read_text() == page.read_text()


def test_an_edited_config_is_never_overwritten(classic, tmp_path, undrawn):
    write_report([classic], tmp_path)
    path = tmp_path / "report.yaml"
    path.write_text(edited := path.read_text().replace("dqn: dqn", "dqn: Mine  # my comment"))
    assert "against Mine" in text_of(write_report([classic], tmp_path, config_file=path))
    assert path.read_text() == edited
    for _ in range(2):
        write_report([classic], tmp_path)
    assert [each.read_text() for each in tmp_path.glob("report.edited*")] == [edited]
    assert read_yaml(path)["names"]["dqn"] == "dqn"


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("colors: {dqn: red}", "Did you mean 'colours'"),
        ("colours:\n  dqn: #ff0000", "in quotes"),
        ("names: {nstep: x}", "Did you mean 'n_step'"),
        ("names: {per: dqn}", "would both be dqn"),
        ("keep: {algo.lrr: 1}", "Did you mean 'algo.lr'"),
        ("keep: {seed: [0, 9]}", "no run that is kept has seed=9"),
        ("{keep: {method: per}, baseline: dqn}", "leaves out the baseline"),
        ("score: eval_retrun", "Did you mean 'eval_return'"),
        ("metrics: los", "Did you mean 'loss'"),
        ("score_range: {acrobot: [-200, 0]}", "leaves out -500 on acrobot"),
        ("smoothing: 5", "smoothing=5 is not valid"),
    ],
)
def test_a_mistake_in_a_config_is_explained(text, message, classic, tmp_path):
    with pytest.raises(UserError, match=message):
        configured(classic, tmp_path, text)
    assert [path.name for path in tmp_path.iterdir()] == ["mine.yaml"]


@pytest.mark.slow
@pytest.mark.skipif(not shutil.which("pdflatex"), reason="needs LaTeX, with booktabs")
def test_every_figure_and_table_compiles_in_an_article(classic, tmp_path):
    names = {"dqn": ODD_NAME, "per": "[\N{GREEK SMALL LETTER LAMDA}]-Évo #1~^", "double": "*"}
    configured(classic, tmp_path, json.dumps({"names": names}))
    tables = [rf"\input{{{path}}}\par" for path in tmp_path.glob("tables/*.tex")]
    figures = [rf"\includegraphics{{{path}}}\par" for path in tmp_path.glob("figures/*.pdf")]
    start = r"\documentclass{article}\usepackage{booktabs,graphicx}\begin{document}"
    (tmp_path / "paper.tex").write_text("\n".join([start, *tables, *figures, r"\end{document}"]))
    command = ["pdflatex", "-interaction=nonstopmode", "-halt-on-error", "paper.tex"]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, errors="replace")
    assert done.returncode == 0, done.stdout[-2000:]
    assert len(tables) > 10 < len(figures)


def test_damaged_and_unfinished_runs_are_named_and_the_rest_reported(tmp_path, capsys):
    folders = invent("env=pong buffer=uniform,per seed=range(6)", tmp_path)
    torn, damaged, failed, killed, unreadable = folders[1:6]
    with (torn / "metrics.jsonl").open("a") as file:
        file.write('{"env_steps": 12')
    (damaged / "result.json").write_text('{"status": "fin')
    conclude(failed, 1e9, status="failed", error="<b>boom</b>")
    (killed / "result.json").unlink()
    (unreadable / "config.yaml").write_text("seed: [")

    assert main(["report", str(tmp_path), "--baseline=dqn+per"]) == 0
    warnings, page = capsys.readouterr().err, (tmp_path / "report/index.html").read_text()
    for path in (torn / "metrics.jsonl", damaged / "result.json", unreadable / "config.yaml"):
        assert str(path) in warnings and str(path) in page
    assert "&lt;b&gt;boom" in page and "against dqn+per" in page
    assert not re.search(r"(src|href)=\"(?!data:|#)", page)
    row = table_of(tmp_path / "report/index.html", "pong-final_scores")[1]
    assert (row["seeds"], row["mean"]) == ("2", "0.5")
    assert row["not counted"] == "1 damaged, 1 failed, 1 unfinished"
    cell = study_of(tmp_path).panels[0].cells[0]
    assert band(cell.finished, "env_steps", "train_return", ReportConfig()).mean[-1] == 0.5
    figure = (tmp_path / "report/figures/pong-train_return.pdf").read_bytes()
    assert b"/MediaBox [ 0 0 234 " in figure and b"/FontFile2" in figure and b"/Type3" not in figure


def test_a_sweep_that_has_not_begun_has_a_report_and_tables(tmp_path, undrawn):
    planned("env=cartpole,acrobot buffer=uniform,per", tmp_path)
    text = text_of(write_report([tmp_path]))
    assert "4 not started" in text and "No finished run has the final" in text
    assert [len(frame([tmp_path], curves)) for curves in (False, True)] == [4, 0]


def test_a_folder_with_no_runs_is_named(tmp_path, capsys):
    assert main(["report", str(tmp_path)]) == 2
    assert f"no runs in {tmp_path}" in capsys.readouterr().err


def test_names_stay_text(tmp_path, undrawn):
    (folder,) = invent("", tmp_path)
    settings = folder.settings()
    settings["algo"]["name"] = settings["env"]["name"] = ODD_NAME
    folder.write_config(settings)
    page = write_report([folder.sweep], tmp_path / "out")
    assert "<i>" not in page.read_text() and "=a_&lt;i&gt;&amp;%" in page.read_text()
    assert list(table_of(page, "runs")[0].values())[:2] == [f"'{ODD_NAME}"] * 2

    table = Table(["name", "n"], [[ODD_NAME, -1.5]])
    latex = r"=a\_\textless{}i\textgreater{}\&\%\texttt{\char34}"
    latex += r"\$\textbackslash{}x\{\textbar{} & $-1.50$ \\"
    assert latex in table.latex().splitlines()
    assert r'| =a\_\<i\>\&%"\$\\x{\| | -1.5 |' in table.markdown().splitlines()


def test_a_column_of_estimates_has_even_decimals():
    rows = [[Best(1234.56, 1230, 1239.12)], [Estimate(7.0, 0, 20)], [Estimate(3.0, np.nan, np.nan)]]
    assert Table([("mean", "low", "high")], rows).latex().splitlines()[4:7] == [
        r"$\mathbf{1{,}234.6} \pm 4.6$ \\[2pt]",
        r"$7.0^{+13.0}_{-7.0}$ \\[2pt]",
        r"$3.0$ \\[2pt]",
    ]
