"""The tree solver beside LiteEFG on Leduc poker, and Gambit files beside pygambit.

LiteEFG keeps a copy of each OpenSpiel game in ~/game_instances.
"""

import contextlib
import io
import re
import tempfile
from functools import partial
from pathlib import Path

import LiteEFG
import numpy as np
import pygambit
import pyspiel
from LiteEFG.baselines import Reg_DOMD
from open_spiel.python.algorithms.gambit import export_gambit

from quantal import agents, envs
from quantal.agents.equilibrium import solver_for
from timing import Race

ETA, GAP = 100.0, 1e-8
STEP = 8.0  # LiteEFG's best learning rate among 1, 3, 5, 6, 7, 8, 10 and 20; from 10 on it diverges


def gap(game, policies):
    """The duality gap of the regularised game."""
    respond = partial(solver_for(game).respond, game.rewards(), eta=(ETA, ETA))
    return respond(0, policies[1])[1] - respond(1, policies[0])[1]


class Peer:
    """Reg-DOMD, run for exactly as many updates as the gap needs."""

    def __init__(self, game):
        self.game, self.updates = game, 0
        with contextlib.redirect_stdout(io.StringIO()):
            self.env = LiteEFG.OpenSpielEnv(pyspiel.load_game("leduc_poker"))
            self.graph = Reg_DOMD.graph(STEP, 1 / ETA, "Entropy", shrink_iter=10**9, out_reg=True)
        self.env.set_graph(self.graph)
        while not self.reached():
            self.graph.update_graph(self.env)
            self.updates += 1

    def __call__(self):
        # An update costs the same at any iterate, so the timing leaves out LiteEFG's set-up.
        for _ in range(self.updates):
            self.graph.update_graph(self.env)

    def reached(self):
        policies = [np.zeros((1, *legal.shape)) for legal in self.game.legal]
        for seat, labels in enumerate(self.game.point_labels):
            found = dict(self.env.get_value(seat + 1, self.graph.current_strategy()))
            policies[seat][0, self.game.legal[seat]] = np.concatenate([found[label] for label in labels])
        return gap(self.game, policies) < GAP


def first_solve(game):
    game.tree.cache.clear()
    return agents.solve(game, ETA)


def races(rng):
    game = envs.from_openspiel("leduc_poker")
    peer = Peer(game)
    for name, ours in [("", partial(agents.solve, game, ETA)), (", with set-up", partial(first_solve, game))]:
        yield Race(
            f"`solve`, Leduc poker at eta 100 to a gap of 1e-8{name}",
            ours,
            "LiteEFG",
            peer,
            lambda ours, _: gap(game, ours.policies) < GAP and peer.reached(),
        )
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "leduc.efg")
        text = export_gambit(pyspiel.load_game("leduc_poker"))
        path.write_text(re.sub(r"0\.16+7?\b", "1/6", text))  # pygambit wants sums of exactly 1
        yield Race(
            "`read_game`, Leduc poker as .efg",
            partial(envs.read_game, path),
            "pygambit",
            partial(pygambit.read_efg, str(path)),
            lambda ours, theirs: abs(agents.solve(ours, ETA).payoff - agents.solve(game, ETA).payoff) < 1e-6,
        )
