"""Results as JSON, tables, notebook output and plots."""

import csv
import io
import json
import subprocess
import sys

import numpy as np
import pytest

import published
from quantal import agents, envs, inverse
from results_support import HOSTILE, Page, hostile_fit, linear_fit, one_choice
from support import RPS, random_game


def strict(result, **options):
    found = result.to_dict(**options)
    assert json.loads(json.dumps(found, allow_nan=False)) == found
    return found


def test_the_dict_holds_a_closed_form_estimate():
    # With one opposing action the QRE is a logit, so the weight is log(300 / 100), give or take
    # 1.96 sqrt(1/300 + 1/100).
    found = strict(inverse.fit(*one_choice(300, 100)))
    row = found["weights"]["bonus"]
    assert row["estimate"] == pytest.approx(np.log(3))
    assert row["high"] - row["low"] == pytest.approx(2 * 1.96 * np.sqrt(1 / 300 + 1 / 100), rel=0.01)
    assert (row["identified"], found["eta"], found["eta_status"]) == (True, 1.0, "assumed")
    assert found["diagnostics"]["rejected"] is False


def test_unidentified_weights_have_no_ends_and_their_combination_has():
    found = strict(linear_fit(), level=0.9)
    assert list(found["weights"]) == ["w0", "w1"]
    assert all(
        (row["low"], row["high"], row["identified"]) == (None, None, False)
        for row in found["weights"].values()
    )
    row = found["combinations"]["w0 - w1"]
    assert (row["low"], row["high"]) == pytest.approx(linear_fit().interval([1, -1], 0.9))
    assert (found["eta"], found["eta_status"], found["eta_interval"]) == (2.0, "given", None)


@pytest.mark.parametrize(
    ("payoffs", "counts", "status", "eta"),
    [
        ([[1.0], [0.0]], ([300, 100], [400]), "estimated", np.log(3)),
        ([[1.0], [0.0]], ([400, 0], [400]), "infinite", None),
        (RPS, ([30, 35, 35], [33, 33, 34]), "unidentified", None),
    ],
)
def test_only_an_ordinary_eta_is_a_number(payoffs, counts, status, eta, tmp_path):
    result = inverse.fit_eta(envs.matrix_game(payoffs), envs.Rollouts.from_counts(*counts))
    found = strict(result)
    assert (found["eta_status"], found["eta"], found["weights"]) == (status, pytest.approx(eta), {})
    dots = [line for line in result.plot(truth=1.0).axes[0].lines if line.get_marker() == "o"]
    assert len(dots) == (eta is not None)
    result.report(tmp_path / "eta.html")
    assert ("precision of about" in Page.read(tmp_path / "eta.html").text) == (eta is not None)


def test_a_rare_action_that_was_never_chosen_has_no_number():
    features = np.zeros((40, 3, 2, 2))
    features[..., 0], features[0, 2, :, 1] = np.random.default_rng(0).normal(size=(40, 3, 2)), 1.0
    game = envs.MarkovGame(features, [1.0, -30.0], feature_names=["gain", "rare"])
    result = inverse.fit(game, agents.rollout(game, agents.solve(game), 5000, seed=0))
    assert result.diagnostics.at_infinity
    assert "rare  unbounded" in result.summary()
    assert "rare unbounded" in repr(result)
    assert result.to_dict()["weights"]["rare"]["estimate"] is None
    assert result.to_dict()["weights"]["gain"]["estimate"] == pytest.approx(1, abs=0.1)


def test_an_unidentified_weight_has_no_number():
    game = envs.make_game("linear")
    result = inverse.fit(game, agents.rollout(game, agents.solve(game), 500, seed=0))
    assert result.to_frame().estimate.isna().tolist() == [True, True, False]
    assert result.to_dict()["weights"]["w0"]["estimate"] is None
    assert "w0 not identified" in repr(result)
    assert next(line for line in result.summary().splitlines() if line.startswith("w0 ")).split()[1] == "-"


def test_a_runaway_estimate_is_never_an_ordinary_number():
    result = inverse.fit(*one_choice(50, 0))
    row = strict(result)["weights"]["bonus"]
    # The end solves -100 log(sigmoid(w)) = 3.841, the 95% point of chi-squared.
    assert (row["estimate"], row["low"], row["high"]) == (None, pytest.approx(3.24, abs=0.01), None)
    assert "bonus  unbounded" in result.summary()
    assert np.isnan(result.to_frame().loc["bonus", "estimate"])


def test_the_summary_says_when_a_rugged_likelihood_widens_the_intervals():
    game = envs.make_game("featurized_rps")
    result = inverse.fit(game, agents.rollout(game, agents.solve(game), 100, seed=0), 1.0)
    assert result.diagnostics.rugged
    assert any("several local maxima" in text for text in strict(result)["warnings"])
    assert not strict(linear_fit())["warnings"]


def test_a_feature_named_eta_is_not_the_precision():
    game = random_game(
        feature_names=["eta", "b", "c"], known_reward=np.random.default_rng(1).normal(size=(4, 3, 2))
    )
    result = inverse.fit(game, agents.rollout(game, agents.solve(game, 3.0), 3000, seed=0))
    found = strict(result)
    assert found["weights"]["eta"]["estimate"] == result.weights[0]
    assert found["eta_interval"]["low"] < 3 < found["eta_interval"]["high"]
    assert len(result.plot(game.weights).axes) == 2


def test_the_published_data_as_json():
    assert strict(inverse.fit_eta(*published.selten_chmura().read()))["eta"] == pytest.approx(
        1.27513, abs=1e-4
    )
    goal = strict(inverse.fit(*published.penalties().read()))["weights"]["goal"]
    assert goal == {
        "estimate": pytest.approx(13.584, abs=0.01),
        "low": None,
        "high": None,
        "identified": True,
    }


def test_the_frame_keeps_infinite_ends():
    frame = linear_fit().to_frame()
    assert list(frame.index) == ["w0", "w1", "w0 - w1"]
    assert frame.loc["w0", ["low", "high", "remark"]].tolist() == [-np.inf, np.inf, "not identified"]


def test_no_cell_of_the_export_is_a_formula(tmp_path):
    hostile_fit().to_csv(tmp_path / "table.csv")
    linear_fit().to_csv(tmp_path / "open.csv")
    with open(tmp_path / "table.csv", encoding="utf-8-sig", newline="") as file:
        names = [row["name"] for row in csv.DictReader(file)]
    assert names == [f"'{name}" if name.startswith("=") else name for name in HOSTILE]
    assert "inf" not in (tmp_path / "open.csv").read_text()
    with pytest.raises(ValueError, match=r"ends in \.csv"):
        linear_fit().to_csv(tmp_path / "table.xlsx")


def test_labels_stay_text_in_a_notebook():
    page = Page(hostile_fit()._repr_html_())
    assert page.tags <= {"div", "p", "strong", "table", "thead", "tbody", "tr", "th", "td"}
    assert all(name in page.text for name in HOSTILE)


def test_observed_play_is_the_counts_and_fitted_play_the_policies():
    game = random_game(masks=True)
    data = agents.rollout(game, agents.solve(game, 1.0), 300, seed=0)
    result = inverse.fit(game, data, 1.0)
    frame = result.play()
    assert frame["count"].sum() == 2 * len(data)
    assert np.allclose(frame.groupby(["step", "state", "seat"])[["observed", "fitted"]].sum(), 1)
    for row in frame.sample(10, random_state=0).to_dict("records"):
        seat, state, action = int(row["seat"][-1]), int(row["state"]), int(row["action"])
        here = (data.step == row["step"]) & (data.state == state)
        assert row["observed"] == pytest.approx(np.mean(data.actions[seat][here] == action))
        assert row["fitted"] == result.policies[seat][row["step"], state, action]
    assert set(inverse.fit(game, data, 1.0, seat=1).play()["seat"]) == {"player_1"}


def test_a_trees_play_has_its_own_names():
    game = envs.make_game("kuhn_poker")
    result = inverse.fit(game, agents.rollout(game, agents.solve(game, 2.0), 2000, seed=0), 2.0)
    for row in result.play().to_dict("records"):
        seat = int(row["seat"][-1])
        assert row["fitted"] == result.policies[seat][0][game.locate(seat, row["state"], row["action"])]


def test_the_plot_draws_intervals_and_marks_what_is_unknown():
    result = linear_fit()
    axes = result.plot(truth=[0.8, -0.6]).axes[0]
    assert [text.get_text() for text in axes.texts] == ["not identified"] * 2
    drawn = {
        line.get_marker(): np.ravel(line.get_xdata()).tolist()
        for line in axes.lines
        if len(line.get_ydata()) and line.get_ydata()[0] == 2
    }
    assert drawn["None"] == pytest.approx(result.interval([1, -1]))
    assert drawn["x"] == pytest.approx([1.4])
    with pytest.raises(ValueError, match=r"truth has shape \(3,\)"):
        result.plot(truth=[1, 2, 3])


def test_a_missing_end_is_an_arrow():
    markers = {line.get_marker() for line in inverse.fit(*one_choice(50, 0)).plot().axes[0].lines}
    assert ">" in markers
    assert not markers & {"<", "o"}


@pytest.mark.filterwarnings("ignore:Glyph")
def test_labels_are_never_read_as_mathematics():
    result = hostile_fit()
    for figure in (result.plot(), result.plot_play(), result.feasible_set().plot(1, 2)):
        figure.savefig(io.BytesIO(), format="png")  # mathtext would raise on \nope


def test_plots_leave_pyplot_alone_and_show_in_a_notebook():
    script = (
        "import sys; from quantal.inverse._display._plots import sheet;"
        "assert sheet(1)._repr_png_()[1:4] == b'PNG' and 'matplotlib.pyplot' not in sys.modules"
    )
    subprocess.run([sys.executable, "-c", script], check=True)


@pytest.mark.parametrize("radius", [None, 1.2])
def test_the_shaded_slice_is_the_set(radius):
    feasible = linear_fit().feasible_set(radius=radius)
    (axes,) = feasible.plot().axes
    (shaded,) = axes.collections[0].get_paths()
    points = np.random.default_rng(0).uniform(shaded.vertices.min(0), shaded.vertices.max(0), (3000, 2))
    low, high = linear_fit().interval([1, -1])
    points = points[np.abs(points @ [1, -1] - (low + high) / 2) < high - low]
    points = points[
        np.abs((points - shaded.vertices.mean(0)) @ [1, 1]) < 0.45 * np.ptp(shaded.vertices @ [1, 1])
    ]
    assert np.mean([feasible.contains(point) for point in points] == shaded.contains_points(points)) > 0.95
    gaps = shaded.vertices @ [1, -1]
    assert (gaps.min(), gaps.max()) == pytest.approx((low, high), abs=0.03 * (high - low))
    assert len(axes.texts) == (2 if radius is None else 0)  # the arrows where it goes on


def test_an_exact_set_is_drawn_as_its_line():
    game = envs.make_game("linear")
    exact = inverse.exact_set(game, agents.solve(game, 2.0), 2.0)
    (axes,) = exact.plot(truth=game.weights).axes
    line = axes.lines[0].get_xydata()
    assert np.allclose(line @ [1, -1], 1.4)
    assert line[:, 0].max() > 0.8
    assert len(axes.texts) == 2


@pytest.mark.parametrize(
    ("axes", "message"), [((0, 0), "both 'w0'"), ((0, 2), "no weight 2"), (("w0", "v1"), "no weight 'v1'")]
)
def test_a_slice_needs_two_weights(axes, message):
    with pytest.raises(ValueError, match=message):
        linear_fit().feasible_set().plot(*axes)
