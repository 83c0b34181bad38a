"""Training in a PettingZoo environment, which needs no table of states."""

from collections.abc import Callable, Mapping
from contextlib import ExitStack
from typing import Any

import numpy as np
from pettingzoo import AECEnv, ParallelEnv

from ...envs.checks import Floats, affordable, frozen, numbers, position
from ...envs.environments.copies import Copies, EnvCopies, TagCopies
from ...envs.environments.sight import Vectors
from ...envs.environments.tag import batched_rules
from ..concepts.entropy import default_concept
from ._agents import LearnedAgents, NetworkAgent, PlayCurve
from ._experience import Experience, gather
from ._network import Scaling
from ._objective import Objective
from ._options import TAG_COPIES, for_environment
from ._run import Request, Run, import_ppo

#: Uniform play sets the scales of the inputs and the rewards. It lasts until each copy has finished an
#: episode and it has so many steps, but for no more than this share of the training, or this many steps.
SURVEY_STEPS, SURVEY_SHARE, MOST_SURVEY_STEPS = 4096, 0.1, 100_000
#: The critic's unit, as a share of the returns' size. Advantages are small differences of large values.
VALUE_UNIT = 0.3
#: At discount 1, so many cut-offs without one ending are refused.
ENDLESS = 20


class EnvRun(Run):
    """PPO for each agent, on its own observation. `closing` closes the environments that it makes."""

    def __init__(
        self, source: Any, asked: Request, rules: dict[str, Any], discount: float | None, closing: ExitStack
    ) -> None:
        if asked.method == "minimax_q":
            raise ValueError(
                "minimax_q needs a game with a table of states; in an environment use method='ppo'"
            )
        self.asked, concept = asked, asked.concept_name()
        self.copies, options = _copies(source, asked, rules, closing)
        copies, seats = self.copies, range(len(self.copies.agents))
        self.eta, self.discount = _etas(asked.eta, len(seats)), _discount(discount, copies)
        size, length = options.pop("n_envs"), options.pop("n_steps")
        affordable(
            "a batch of n_envs * n_steps steps", 24.0 * copies.positions.size * min(length, asked.steps)
        )
        self.seat = None if asked.seat is None else _seat(asked.seat, copies.agents)
        self.fixed = {} if self.seat is None else _opponents(asked.opponent, self.seat, copies)
        earlier = (
            {} if asked.resume is None else {i: _fitting(asked.resume, i, copies, "resume") for i in seats}
        )

        self.endings = np.zeros(2, int)
        survey = self._survey()
        self.assumes_zero_sum = concept is None and _zero_sum(survey)
        concept = concept or default_concept(self.assumes_zero_sum, _in_turns(survey))
        if concept == "regularised" and len(seats) != 2:
            raise ValueError(
                f"the concept 'regularised' is for two players, and there are {len(seats)}; "
                "use 'discrete_choice' or 'agent'"
            )
        objective, self.seats = self._objective(concept, survey), {}
        sample = survey.positions.reshape(-1, survey.positions.shape[-1])
        for i in (i for i in seats if i not in self.fixed):
            scalings = Scaling.of(sample[:, copies.own[i]]), Scaling.of(sample)
            if earlier and earlier[i].networks.critic.widths[0] == sample.shape[1]:
                scalings = earlier[i].networks.actor.scaling, earlier[i].networks.critic.scaling
            self.seats[i] = import_ppo().EnvSeat(copies, i, scalings, objective, asked.rng, options)
            if earlier:
                self.seats[i].load(earlier[i].networks)
        self.actors = [
            self.fixed[i].networks.actor if i in self.fixed else self.seats[i].actor for i in seats
        ]
        self.agent_seeds = asked.rng.integers(2**63, size=len(seats))

        eta = float(self.eta[0]) if np.ptp(self.eta) == 0 else tuple(self.eta.tolist())
        self.settings = {"game": copies.name, "concept": concept, "eta": eta, "discount": self.discount}
        self.settings |= {"time_limit": copies.time_limit, "masks": bool(rules["masks"]), "seat": self.seat}
        self.settings |= {"features": rules["features"] is not None, "weights": copies.weights()}
        self.settings["own_rewards"] = rules["weights"] is None
        self.settings |= {"n_envs": size, "n_steps": length, **options}
        self.points = [] if asked.resume is None else list(zip(*asked.resume.curve, strict=True))
        self.done, self.totals = int(self.points[-1][0]) if self.points else 0, np.zeros((4, len(seats)))

    def learn(self, length: int, remaining: float) -> None:
        seen = self._play(self._behaviour, length)
        if self.assumes_zero_sum and not _zero_sum(seen):
            raise ValueError(
                "the first rewards were zero-sum, and later ones are not; say which concept= to learn, "
                "such as 'discrete_choice'"
            )
        for seat in self.seats.values():
            seat.learn(seen, remaining)
        parts = (seen.rewards, np.ones(seen.rewards.shape), seen.surprisals, seen.surprisals > 0)
        self.totals += [part.sum(axis=(0, 2)) for part in parts]

    def checkpoint(self) -> dict[str, float]:
        rewards, entropies = self.totals[::2] / np.maximum(self.totals[1::2], 1)
        self.points.append((self.done, rewards, entropies))
        self.totals[:], figures = 0, dict[str, float]()
        for i, agent in enumerate(self.copies.agents):
            figures |= {
                f"rollout/{agent}/reward": float(rewards[i]),
                f"rollout/{agent}/entropy": float(entropies[i]),
            }
            own = self.seats[i].statistics() if i in self.seats else {}
            figures |= {f"train/{agent}/{name}": value for name, value in own.items()}
        return figures

    def result(self) -> LearnedAgents:
        copies, agents = self.copies, []
        for i, seed in enumerate(self.agent_seeds):
            networks = self.fixed[i].networks if i in self.fixed else self.seats[i].networks()
            own = copies.agents[i], copies.actions[i], copies.sights[i]
            agents.append(NetworkAgent(*own, networks, copies.time_limit, seed))
        curve = PlayCurve(*(frozen(np.array(column)) for column in zip(*self.points, strict=True)))
        return LearnedAgents(tuple(agents), curve, dict(self.settings))

    def _behaviour(self, positions: Vectors) -> list[Floats]:
        copies = self.copies
        return [
            np.exp(actor.log_policies(positions[:, copies.own[i]], copies.legal(i, positions)))
            for i, actor in enumerate(self.actors)
        ]

    def _uniform(self, positions: Vectors) -> list[Floats]:
        masks = [self.copies.legal(i, positions) for i in range(len(self.copies.agents))]
        return [mask / mask.sum(axis=1, keepdims=True) for mask in masks]

    def _play(self, behaviour: Callable[[Vectors], list[Floats]], length: int) -> Experience:
        seen = gather(self.copies, behaviour, length, self.asked.rng)
        self.endings += seen.terminated.sum(), seen.truncated.sum()
        if self.discount == 1 and self.endings[1] >= ENDLESS and not self.endings[0]:
            raise ValueError(
                "every episode is truncated and the discount is 1, so the value function is not determined; "
                "give a discount below 1, or say time_limit='rule' if the limit is part of the game"
            )
        return seen

    def _survey(self) -> Experience:
        size, parts = len(self.copies.positions), [self._play(self._uniform, 1)]
        most = min(SURVEY_SHARE * self.asked.steps, MOST_SURVEY_STEPS)
        while len(parts) * size < most and (len(parts) * size < SURVEY_STEPS or self.endings.sum() < size):
            affordable("these observations", 24.0 * len(parts) * self.copies.positions.size)
            parts.append(self._play(self._uniform, 1))
        return Experience(*map(np.concatenate, zip(*parts, strict=True)))

    def _objective(self, concept: str, survey: Experience) -> Objective:
        """With the scale of the returns of uniform play, so that one learning rate suits the critic."""
        objective = Objective.of(self.asked.method, concept, self.eta, self.discount)
        if not self.asked.opponent_entropy:
            objective = objective.without_opponents()
        returns = [survey.sums(objective.rewards(survey, i), self.discount) for i in range(len(self.eta))]
        return objective._replace(
            scale=VALUE_UNIT * float(np.sqrt(np.mean(np.square(returns))) + 1 / self.eta.min())
        )


def _copies(
    source: Any, asked: Request, rules: dict[str, Any], closing: ExitStack
) -> tuple[Copies, dict[str, Any]]:
    """The copies to learn in, and the learner's options for them."""

    def made() -> Any:
        if not isinstance(env := source(), ParallelEnv | AECEnv):
            raise TypeError(
                f"the function made a {type(env).__name__}; it must make a PettingZoo environment"
            )
        closing.callback(env.close)
        return env

    alone = isinstance(source, ParallelEnv | AECEnv)
    envs = [source if alone else made()]
    tag = batched_rules(envs[0]) if rules["features"] is None else None
    options = for_environment(
        asked.method, asked.steps, TAG_COPIES if tag else 1 if alone else None, asked.options
    )
    size = options["n_envs"]
    if not options["net_arch"]:
        raise ValueError("net_arch is empty; in an environment it needs at least one layer")
    if tag and rules["time_limit"] in (None, "rule", "cut_off"):
        affordable(f"{size:,} environments", 1000.0 * size)
        return TagCopies(tag, size, rules["weights"], asked.rng), options
    if alone and size > 1:
        raise ValueError(f"n_envs is {size}, but one environment was given; give a function that makes one")
    envs += [made() for _ in range(size - 1)]
    if len({id(env.unwrapped) for env in envs}) < size:
        raise ValueError("the function gave the same environment twice; it must make a new one at each call")
    return EnvCopies(envs, rng=asked.rng, **rules), options


def _etas(eta: Any, agents: int) -> Floats:
    given = numbers("eta", eta)
    if given.shape not in ((), (agents,)) or (given <= 0).any():
        raise ValueError(f"eta is {eta!r}; it must be a positive number, or one for each of {agents} agents")
    return np.broadcast_to(given, agents)


def _discount(discount: float | None, copies: Copies) -> float:
    if not (
        discount is None or (isinstance(discount, int | float | np.number) and 0 <= float(discount) <= 1)
    ):
        raise ValueError(f"discount is {discount!r}; it must be a number from 0 to 1")
    return float(copies.discount if discount is None else discount)


def _seat(seat: Any, agents: list[Any]) -> int:
    if seat not in agents and isinstance(seat, int | np.integer) and 0 <= seat < len(agents):
        return int(seat)
    return position("agent", seat, agents)


def _opponents(opponent: Any, seat: int, copies: Copies) -> dict[int, NetworkAgent]:
    given = {opponent.name: opponent} if isinstance(opponent, NetworkAgent) else opponent
    return {i: _fitting(given, i, copies, "opponent") for i in range(len(copies.agents)) if i != seat}


def _fitting(agents: Any, seat: int, copies: Copies, argument: str) -> NetworkAgent:
    """The trained agent for `seat`, checked to read this environment's observations."""
    name = copies.agents[seat]
    if not isinstance(agent := agents.get(name) if isinstance(agents, Mapping) else None, NetworkAgent):
        raise TypeError(
            f"{argument} has no agent from train for {name!r}; give a result of train in this environment"
        )
    sight = copies.sights[seat]
    if (agent.actions, agent.sight.size, agent.sight.shows_step) != (
        copies.actions[seat],
        sight.size,
        sight.shows_step,
    ):
        raise ValueError(
            f"{argument} has {agent!r}, which does not fit this environment's {sight.width} inputs and "
            f"{len(copies.actions[seat])} actions; use the same environment and the same time_limit"
        )
    return agent


def _zero_sum(seen: Experience) -> bool:
    rewards = seen.rewards
    return rewards.shape[1] == 2 and bool(np.abs(rewards.sum(axis=1)).max() <= 1e-12 * np.abs(rewards).max())


def _in_turns(seen: Experience) -> bool:
    """Whether several agents choose, but never in the same step."""
    chooses = seen.surprisals > 0
    return bool(chooses.any(axis=(0, 2)).sum() > 1 and chooses.sum(axis=1).max() == 1)
