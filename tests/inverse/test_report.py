"""The HTML report."""

import numpy as np
import pytest

import published
from quantal import agents, envs, inverse
from quantal.inverse._display._findings import rounded
from quantal.inverse._display._result import Estimate
from results_support import HOSTILE, Page, hostile_fit, linear_fit, one_choice

# FIPS 180-2, appendix B.1.
SHA256_OF_ABC = "ba7816bf8f01cfea414140de5dae2223b00361a396177a9cb410ff61f20015ad"


@pytest.fixture
def written(tmp_path):
    def write(result, **options):
        result.report(tmp_path / "report.html", **options)
        return Page.read(tmp_path / "report.html")

    return write


def test_the_finding_comes_first(written):
    # The weight is log 3 = 1.10; its Wald interval is 0.87 to 1.32.
    text = written(inverse.fit(*one_choice(300, 100))).text
    parts = [
        "player_0 gains from “bonus”",
        "about 1.10: between 0.88 and 1.33",
        "Estimates and their intervals",
    ]
    parts += [
        "What these plays cannot tell",
        "Observed against fitted",
        "75.0%",
        "Diagnostics",
        "To repeat this",
    ]
    places = [text.index(part) for part in parts]
    assert places == sorted(places)


@pytest.mark.parametrize(
    ("counts", "said"),
    [
        ((100, 300), "loses from “bonus”"),
        ((52, 48), "do not show that any feature"),
        ((50, 0), "is at least 3.2"),
    ],
)
def test_the_words_follow_the_interval(written, counts, said):
    # With 50 of 50, the lower end solves 100 log(1 + exp(-w)) = 3.84: w = 3.24.
    assert said in written(inverse.fit(*one_choice(*counts))).text


def test_an_unidentified_weight_gets_no_number(written):
    text = written(linear_fit()).text
    assert "w0not identified" in text
    assert "Only w0 - w1 is identified" in text
    assert f"{linear_fit().weights[0]:.2f}" not in text.partition("Observed against")[0]


def test_play_against_the_known_reward_gives_the_weights_no_size(written):
    game = envs.MarkovGame(np.array([1.0, 0, 0]).reshape(1, 3, 1, 1), known_reward=[[[0.0], [1], [0]]])
    text = written(inverse.fit(game, envs.Rollouts.from_counts([50, 10, 40], [100]))).text
    assert "do not follow the known payoff" in text
    assert "w0unbounded" in text


def test_the_published_data(written):
    text = written(inverse.fit(*published.penalties().read())).text
    assert "cannot say how much any feature is worth" in text
    assert "goal13.6no limitno limit" in text
    text = written(inverse.fit_eta(*published.selten_chmura().read())).text
    assert (
        text.index("does not describe these plays")
        < text.index("eta, is about 1.28")
        < text.index("G = 320.8")
    )


def test_labels_stay_text_and_nothing_is_fetched(written):
    page = written(hostile_fit(), title=HOSTILE[0], command=HOSTILE[3])
    assert not page.tags & {"script", "img", "link", "iframe", "a"}
    assert all(name in page.text for name in HOSTILE)
    links = [value for name, value in page.attributes if name in ("src", "href", "xlink:href")]
    assert all(link.startswith(("#", "data:")) for link in links)


def test_inputs_are_named_and_hashed_without_their_place(written, tmp_path):
    (tmp_path / "logs").mkdir()
    for name in ("game.csv", "logs/a.csv", "book.xlsx", "x1.tsv"):
        (tmp_path / name).write_text("abc")
    inputs = [tmp_path / name for name in ("game.csv", "logs", "book.xlsx#Sheet1", "*.tsv")]
    text = written(linear_fit(), command=["quantal", "fit", "my plays.csv"], inputs=inputs).text
    for name in ("game.csv", "logs/a.csv", "book.xlsx", "x1.tsv"):
        assert f"{name}3 bytes, SHA-256 {SHA256_OF_ABC}" in text
    assert "quantal fit 'my plays.csv'" in text
    assert str(tmp_path) not in text


def test_a_failure_keeps_the_earlier_page(tmp_path):
    path = tmp_path / "report.html"
    path.write_text("earlier")
    with pytest.raises(FileNotFoundError, match="no such file"):
        linear_fit().report(path, inputs=tmp_path / "absent.csv")
    with pytest.raises(ValueError, match="level is 95"):
        linear_fit().report(path, 95)
    with pytest.raises(ValueError, match=r"ends in \.html"):
        linear_fit().report(tmp_path / "plays.csv")
    assert [file.read_text() for file in tmp_path.iterdir()] == ["earlier"]


def test_the_page_is_small_and_the_same_each_time(tmp_path):
    game = envs.MarkovGame(np.random.default_rng(0).normal(size=(5000, 3, 3, 2)), [1.0, -1.0])
    result = inverse.fit(game, agents.rollout(game, agents.solve(game, 1.0), 50_000, seed=0), 1.0)
    for name in ("a.html", "b.html"):
        result.report(tmp_path / name)
    assert (tmp_path / "a.html").read_bytes() == (tmp_path / "b.html").read_bytes()
    assert (tmp_path / "a.html").stat().st_size < 400_000


@pytest.mark.parametrize(
    ("row", "shown"),
    [
        ((1.27513, 1.0018, 1.6718), ["1.28", "1.00", "1.67"]),
        ((1000.0012, 1000.0, 1000.0024), ["1,000.0012", "1,000.0000", "1,000.0024"]),
        ((123456.0, 100000.0, 150000.0), ["123,000", "100,000", "150,000"]),
        ((2e-12, 1e-12, 3e-12), ["2e\N{MINUS SIGN}12", "1e\N{MINUS SIGN}12", "3e\N{MINUS SIGN}12"]),
    ],
)
def test_rounding_keeps_the_ends_apart(row, shown):
    assert [rounded(value, Estimate("w", *row, True)) for value in row] == shown
