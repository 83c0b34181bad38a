"""Payoffs that are a regression of the plays' outcomes."""

import numpy as np
import pandas as pd
import pytest
from scipy.optimize import minimize
from scipy.special import expit, log_expit

from calibration import draw, regressed
from cli_support import as_json
from quantal import agents, envs, inverse

NAMES = {"action_0": "Kicker", "action_1": "Keeper"}
SIDES = np.array(["left", "right"])


def kicks(seed, plays=600, **options):
    rng = np.random.default_rng(seed)
    case = regressed(rng, plays=plays, **options)
    data = case.see(range(plays), rng)
    columns = {"Kicker": SIDES[data.action_0], "Keeper": SIDES[data.action_1], "y": data.outcome}
    return pd.DataFrame(columns | {"z": case.game.contexts["z"]})


def read(frame, game=None, **options):
    options = options if "outcome_formula" in options else {"covariates": ["z"]} | options
    return envs.read_tables(frame, game, outcome="y", columns=NAMES, **options)


def fitted(frame, **options):
    return inverse.fit_eta(*read(frame, **options))


@pytest.fixture(scope="module")
def binary():
    return kicks(0), fitted(kicks(0))


def test_the_fit_maximises_the_likelihood_of_actions_and_outcomes(binary):
    frame, fit = binary
    rows, (a, b) = np.arange(len(frame)), (1 * (frame[name].to_numpy() == "right") for name in NAMES.values())

    def loss(x):
        index = x[1:5].reshape(2, 2).T + x[5:].reshape(2, 2).T * frame.z.to_numpy()[:, None, None]
        mu, nu = agents.solve_matrix(expit(index), abs(x[0])).policies
        outcomes = log_expit(index[rows, a, b] * (2 * frame.y.to_numpy() - 1))
        return -np.sum(np.log(mu[rows, a] * nu[rows, b]) + outcomes)

    best, (regression,) = minimize(loss, np.append(3.0, np.zeros(8)), tol=1e-2).x, fit.outcome_regressions
    assert regression.link == "logit"
    assert list(regression.coefficients)[5] == "Kicker[right]:Keeper[left]:z"
    # Half a play for each coefficient guards against separation, and shrinks them by about 1%.
    assert [fit.eta, *regression.to_frame().estimate] == pytest.approx(best, rel=0.03, abs=0.01)
    assert fit.interval()[0] < 3 < fit.interval()[1]
    assert fit.diagnostics.follows_outcome.p_value < 0.01


def test_a_linear_regression_alone_is_least_squares_with_robust_errors():
    frame = kicks(1, binary=False)
    (regression,), own = fitted(frame).outcome_regressions, frame.query("Kicker == Keeper == 'left'")
    design = np.column_stack([np.ones(len(own)), own.z])
    inverse_design = np.linalg.pinv(design)
    estimate, leverage = inverse_design @ own.y, np.diag(design @ inverse_design)
    errors = np.sqrt(inverse_design**2 @ ((own.y - design @ estimate) ** 2 / (1 - leverage)))  # HC2
    found = regression.to_frame().iloc[[0, 4]]
    assert found.alone.tolist() == pytest.approx(estimate, abs=1e-4)
    assert found.standard_error.tolist() == pytest.approx(errors, rel=0.05)


@pytest.mark.parametrize("is_binary", [True, False])
def test_units_and_the_order_of_rows_change_nothing(is_binary):
    frame = kicks(2, 300, binary=is_binary)
    other = frame.assign(y=100 * frame.y - 7, z=1.7e9 + 86400 * frame.z).sample(frac=1, random_state=0)
    assert np.multiply(fitted(other).interval(), 100) == pytest.approx(fitted(frame).interval(), rel=2e-3)


def test_a_covariate_of_two_values_is_a_context():
    frame = kicks(3, 3000).assign(z=lambda frame: 1 * (frame.z > 0))
    by_context = inverse.fit_eta(*envs.read_tables(frame, outcome="y", columns=NAMES, context=["z"]))
    assert fitted(frame).interval() == pytest.approx(by_context.interval(), rel=0.02)


@pytest.mark.parametrize("is_binary", [True, False])
def test_clusters_count_in_the_regression_too(is_binary):
    frame = kicks(4, binary=is_binary)
    plain, repeated = fitted(frame), fitted(frame.assign(cluster=frame.index, count=9))
    widths = [np.ptp(np.reciprocal(fit.interval())) for fit in (plain, repeated)]
    assert widths[1] == pytest.approx(widths[0], rel=0.15)
    errors = [fit.outcome_regressions[0].to_frame().standard_error.to_numpy() for fit in (plain, repeated)]
    assert np.mean(errors[1] / errors[0]) == pytest.approx(1, abs=0.1)
    assert repeated.outcome_regressions[0].form.p_value > 0.01


def test_a_wrong_form_is_said_and_a_formula_mends_it(tmp_path):
    frame = kicks(5, 700, curved=1.0)
    wrong, right = fitted(frame), fitted(frame, outcome_formula="Kicker * Keeper * poly(z, 2)")
    assert wrong.summary().startswith("The regression of outcomes may be misspecified")
    assert not right.caveats
    assert right.interval()[0] < 3 < right.interval()[1] < wrong.interval()[0]
    right.save(tmp_path / "fit.npz")
    again = inverse.read_fit(tmp_path / "fit.npz").outcome_regressions[0]
    pd.testing.assert_frame_equal(again.to_frame(), right.outcome_regressions[0].to_frame(), atol=1e-3)
    assert again.form.p_value == pytest.approx(right.outcome_regressions[0].form.p_value)


def test_separated_and_unplayed_cells_leave_the_rest_sound(binary):
    frame, fit = binary
    rare = pd.DataFrame({"Kicker": "centre", "Keeper": "left", "y": 1.0, "z": [0.1, 0.2, -1.0]})
    table = fitted(pd.concat([frame, rare])).outcome_regressions[0].to_frame()
    assert table.loc["Kicker[centre]:Keeper[right]"].isna().all()
    assert 1 < table.standard_error["Kicker[centre]:Keeper[left]"] < 10
    name = "Kicker[left]:Keeper[left]:z"
    assert table.alone[name] == pytest.approx(fit.outcome_regressions[0].coefficients[name].alone, abs=0.01)


def test_few_plays_that_fit_nash_best_do_not_rule_out_the_truth():
    """With chi-squared on one degree of freedom, this interval would start above 3."""
    fit = fitted(kicks(48, 150))
    assert fit.eta == np.inf
    assert fit.interval()[0] < 3


def test_regressions_that_could_explain_anything_are_refused(binary):
    frame, fit = binary
    with pytest.raises(ValueError, match="too few for a regression of 400 coefficients"):
        fitted(frame.assign(club=frame.index % 50), context=["club"])
    for exact in (1, frame.z + (frame.Kicker == frame.Keeper)):
        with pytest.raises(ValueError, match="never varies about its regression"):
            fitted(frame.assign(y=exact))
    with pytest.raises(ValueError, match="placeholder"):
        inverse.fit_eta(*fit.inputs[0], outcome=False)


def test_features_stand_beside_the_regression_and_predict_takes_new_contexts():
    rng, z = np.random.default_rng(0), np.linspace(-1, 1, 1500)
    means = expit(np.array([[-1.0, 1], [1, 0]]) + np.array([[1.0, 0], [0, -1]]) * z[:, None, None])
    a, b = (draw(rng, own) for own in agents.solve_matrix(np.add(means, [[0.2], [0]]), 4.0).policies)
    y = 1 * (rng.random(len(z)) < means[np.arange(len(z)), a, b])
    frame = pd.DataFrame({"Kicker": SIDES[a], "Keeper": SIDES[b], "y": y, "z": z})
    table = frame[["Kicker", "Keeper"]].drop_duplicates().assign(habit=lambda t: 1 * (t.Kicker == "left"))
    formula = "Kicker * Keeper * z"
    game, data = read(frame, table, outcome_formula=formula)
    fit = inverse.fit(game, data)
    assert fit.interval("habit")[0] < 0.2 < fit.interval("habit")[1]
    fewer, _ = read(frame[::100], table, outcome_formula=formula)
    order = np.searchsorted(np.sort(game.contexts["z"]), fewer.contexts["z"])
    expected = fit.policies[0][0, np.argsort(game.contexts["z"])[order]]
    assert fit.predict(fewer).policies[0][0] == pytest.approx(expected, abs=1e-6)
    with pytest.raises(ValueError, match="needs the covariate values that were fitted"):
        fit.counterfactual(fewer)


def test_the_command(binary, tmp_path):
    frame, fit = binary
    frame.to_csv(tmp_path / "kicks.csv", index=False)
    line = f"fit {tmp_path}/kicks.csv --outcome y --column action_0=Kicker --column action_1=Keeper"
    found = as_json(f"{line} --outcome-formula 'Kicker * Keeper * z'")
    assert found["eta"] == pytest.approx(fit.eta, rel=1e-3)
    assert len(found["outcome_regressions"][0]["coefficients"]) == 8
