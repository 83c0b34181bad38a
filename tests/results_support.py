"""Fits shared by the tests of tables, reports and saving, and a reader of HTML."""

import cProfile
import pstats
from functools import cache
from html.parser import HTMLParser
from itertools import count
from pathlib import Path
from unittest import mock

import numpy as np

from quantal import agents, envs, inverse
from quantal.inverse._likelihood._game import GameLikelihood
from support import random_game

HOSTILE = ("<script>alert(1)</script>", r"$\nope{$ ${title}", '=1+1,"x"', "</svg><img src=x> &amp; 進球")


class Page(HTMLParser):
    """The elements, attributes and text of some HTML."""

    def __init__(self, source):
        super().__init__()
        self.tags, self.attributes, self.text = set(), [], ""
        self.feed(source)

    @classmethod
    def read(cls, path):
        return cls(path.read_text("utf-8"))

    def handle_starttag(self, tag, attrs):
        self.tags.add(tag)
        self.attributes += attrs

    def handle_data(self, data):
        self.text += data


def one_choice(taken, passed):
    """A game in which player 0 takes a bonus or passes, and its plays."""
    game = envs.MarkovGame(np.array([1.0, 0.0]).reshape(1, 2, 1, 1), feature_names=["bonus"])
    return game, envs.Rollouts.from_counts([taken, passed], [taken + passed])


@cache
def linear_fit():
    game = envs.make_game("linear")
    return inverse.fit(game, agents.rollout(game, agents.solve(game, 2.0), 2000, seed=1), 2.0)


@cache
def hostile_fit():
    labels = {"state_labels": HOSTILE, "action_labels": (HOSTILE[:3], HOSTILE[2:]), "feature_names": HOSTILE}
    game = random_game(d=4, horizon=1, name=HOSTILE[0], **labels)
    data = agents.rollout(game, agents.solve(game, 0.5), 5000, seed=0)
    return inverse.fit(game, data.replace(notes=HOSTILE), 0.5)


def solves_made(job):
    """How often `job` evaluates a game's likelihood."""
    calls, evaluate = count(), GameLikelihood.evaluate

    def counting(*arguments):
        next(calls)
        return evaluate(*arguments)

    with mock.patch.object(GameLikelihood, "evaluate", counting):
        job()
    return next(calls)


def assert_prints_without_searching(comparison):
    profile = cProfile.Profile()
    profile.runcall(lambda: (str(comparison), repr(comparison), comparison._repr_html_()))
    folders = {Path(file).parent.name for file, _, _ in pstats.Stats(profile).stats}
    assert "_comparing" in folders
    assert not folders & {"solvers", "_likelihood", "_optimiser", "_feasible", "_model_free"}
