"""Design matrices. The expected ones are formulaic's own, from evaluating each formula as Python."""

import json
from dataclasses import asdict

import formulaic
import numpy as np
import pandas as pd
import pytest

from quantal.envs.formulas.design import Design, design_matrix

RNG = np.random.default_rng(0)
ROWS = pd.DataFrame(
    {"x": RNG.uniform(1, 9, 40), "n": RNG.integers(3, size=40), "foot": RNG.choice(["left", "right"], 40)}
)


@pytest.mark.parametrize(
    "formula",
    [
        "x * C(n) + foot:np.log(x) - 1",
        "(center(x) + scale(n) + foot)**2 + I(-x**2 / 3 % 2)",
        "poly(x, 3) + foot:bs(x, df=5) + poly(n, 2, raw=True)",
        "bs(x, knots=[4, 6], degree=1) + C(n, contr.treatment(0)):exp(x)",
    ],
)
def test_matrices_and_new_rows_are_those_of_formulaic(formula):
    matrix, design = design_matrix(formula, ROWS)
    expected = formulaic.model_matrix(formula, ROWS)
    np.testing.assert_allclose(matrix, expected, atol=1e-12)
    again = Design(**json.loads(json.dumps(asdict(design))))
    np.testing.assert_allclose(again.matrix(ROWS[5:7]), expected[5:7], atol=1e-12)


def test_weights_count_as_repeated_rows():
    times, formula = RNG.integers(1, 5, 40), "scale(x) + bs(x, df=4) + cr(x, df=3) + poly(x, 2)"
    repeated = ROWS.loc[ROWS.index.repeat(times)]
    expected = formulaic.model_matrix(formula.replace("df=3", "df=3, constraints='center'"), repeated)
    np.testing.assert_allclose(design_matrix(formula, ROWS, times)[0].repeat(times, 0), expected, atol=1e-9)


def test_odd_names_comparisons_and_references():
    columns = {"a `b` (%)": [1, 2, 4], "class": ["X", "y", "NA"], "log": [1, np.nan, 3], "p.age": [7, 8, 9]}
    formula = (
        "log2(`a ``b`` (%)`) + C(`class`, 'Y') + C(log) + I(7 < `p.age` <= 8) + I(`Class` == 'x') + p.age"
    )
    matrix, design = design_matrix(formula, columns, intercept=False)
    assert design.names[:2] == ("log2(a `b` (%))", "C(class, 'Y')[y]")
    assert matrix.tolist() == [
        [0, 0, 0, 1, 0, 0, 0, 1, 7],
        [1, 1, 0, 0, 0, 1, 1, 0, 8],
        [2, 0, 1, 0, 1, 0, 0, 0, 9],
    ]


@pytest.mark.parametrize(
    ("formula", "fault"),
    [
        ("y ~ x", "no left side"),
        ("x > 3", r"inside I\(\)"),
        ("x +", "cannot use the formula"),
        ("log(x", "cannot use the formula"),
        ("x**2", r"write I\(x\*\*2\)"),
        ("(x + n + foot)**19", "over 10,000 terms"),
        ("log(x, 2)", "log takes 1 column"),
        ("log(n)", "not a finite number where n is 0"),
        ("log(foot)", "foot holds text, such as '(left|right)'"),
        ("typo", "holds text, such as '45[+]2'.*write C"),
        ("I(gap > 1)", "gap is missing in some rows"),
        ("I(foot == 'lfet')", "foot is never 'lfet'"),
        ("C(foot, 'up')", "no level 'up'"),
        ("scale(one)", "constant"),
        ("poly(n, 3)", "fewer than its distinct values"),
        ("bs(x, df='many')", "cannot evaluate"),
        ("fot", "no column 'fot'; the nearest is 'foot'"),
    ],
)
def test_faults_are_named(formula, fault):
    with pytest.raises(ValueError, match=fault):
        design_matrix(formula, ROWS.assign(one=1, gap=ROWS.x.where(ROWS.n > 0), typo=["45+2"] + ["3"] * 39))


def test_new_rows_must_be_like_the_first():
    design = design_matrix("foot + bs(x, df=3)", ROWS)[1]
    with pytest.raises(ValueError, match="category 'both', which was not seen before"):
        design.matrix({"foot": ["LEFT", "both"], "x": [3, 4]})
    with pytest.raises(ValueError, match="some values lie outside"):
        design.matrix({"foot": ["left"], "x": [30]})


@pytest.mark.parametrize(
    "code",
    [
        "open('made', 'w')",
        "I(open('made', 'w'))",
        "{open('made', 'w')}",
        "np.save('made', x)",
        "x.to_csv('made')",
        "bs(x, df=open('made', 'w'))",
        "C(foot, Treatment(open('made', 'w')))",
        "I([open('made', 'w') for _ in x])",
        "I((lambda: open('made', 'w'))())",
        "log(*[open('made', 'w')])",
        "`open('made', 'w')`",
    ],
)
def test_no_part_of_a_formula_is_run(code, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(ValueError, match=r"not allowed|no column"):
        design_matrix(f"x + {code}", ROWS)
    assert not list(tmp_path.iterdir())
