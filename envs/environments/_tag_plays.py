"""`record` on `tag`, with every episode stepped at once."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from ..checks import SEATS, Seed, affordable, distributions, expect_shape, numbers
from ..games.tag import ACTIONS, FEATURES, Tag
from ..rollouts import Rollouts
from .batch import draw_each, own_generator
from .models import Trained, gives_probabilities, predictions

_BYTES_A_ROW = 400.0


def takes_batches(policy: Any) -> bool:
    """Whether `policy` is known to give probabilities for many observations in one call."""
    is_model = hasattr(policy, "predict") and gives_probabilities(policy)
    return policy is None or hasattr(policy, "probabilities") or is_model


def _probabilities(policy: Any, seen: Any, step: int) -> Any:
    if isinstance(policy, Trained):
        return policy.probabilities(seen, step=step)
    return policy.probabilities(seen) if hasattr(policy, "probabilities") else predictions(policy, seen)


def tag_plays(rules: Tag, policies: Sequence[Any], episodes: int, seed: Seed, shared: bool) -> Rollouts:
    """Whole `episodes`, with the game's own features. The observation is `shared`, or is each seat's."""
    affordable(f"{episodes:,} episodes of tag", _BYTES_A_ROW * episodes * rules.horizon)
    rng, shape = own_generator(seed), (episodes, rules.horizon)
    states = rules.start(episodes, rng)
    seen, features = np.empty((*shape, 9), np.float32), np.empty((*shape, len(FEATURES)))
    chances = np.full((2, *shape, len(ACTIONS)), 1 / len(ACTIONS))
    actions = np.empty((2, *shape), np.int32)
    for step in range(rules.horizon):
        seen[:, step] = rules.observe(states, step)
        for seat, policy in enumerate(policies):
            if policy is not None:
                name = f"{SEATS[seat]!r}'s policy"
                found = numbers(name, _probabilities(policy, seen[:, step].copy(), step))
                expect_shape(name, found.shape, {"(observations, actions)": (episodes, len(ACTIONS))})
                chances[seat, :, step] = distributions(name, found)
            actions[seat, :, step] = draw_each(chances[seat, :, step], rng)
        states, features[:, step] = rules.move(states, actions[..., step].T, rng)
    episode, steps = np.indices(shape).reshape(2, -1)
    observation, realised = seen.reshape(len(steps), -1), features.reshape(len(steps), -1)
    with np.errstate(divide="ignore"):
        logs = np.log(chances, out=chances).reshape(2, len(steps), -1)
    return Rollouts(
        actions=tuple(actions.reshape(2, -1)),
        episode=episode,
        step=steps,
        terminated=steps == rules.horizon - 1,
        truncated=np.zeros(len(steps), dtype=bool),
        reward=realised @ rules.weights,
        observation=observation if shared else (observation, observation),
        features=realised,
        feature_names=FEATURES,
        log_policies=tuple(logs),
    )
