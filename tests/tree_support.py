"""Random game trees with perfect recall."""

import numpy as np

from quantal import envs


def random_description(rng, depth=5, width=3, d=2, whole=False, hide=0.6):
    """A seat remembers its own moves and what it saw; it misses each other move with probability `hide`."""
    widths = {}

    def node(left, memories):
        if left == 0 or (left < depth and rng.random() < 0.15):
            draw = rng.integers(-1, 2, d + 1) if whole else rng.normal(size=d + 1)
            return {"payoff": float(draw[0]), "features": {f"w{j}": float(draw[j + 1]) for j in range(d)}}
        mover = int(rng.integers(3))
        count = widths.setdefault((mover, memories[mover % 2]), int(rng.integers(1, width + 1)) + (width > 1))
        sees = [seat == mover or rng.random() > hide for seat in (0, 1)]
        children = [
            node(left - 1, [m + f"{mover}{k}." * seen for m, seen in zip(memories, sees, strict=True)])
            for k in range(count)
        ]
        if mover == 2:
            return {"chance": list(zip(rng.dirichlet(np.ones(count)).tolist(), children, strict=True))}
        return {
            "seat": mover,
            "infoset": memories[mover],
            "actions": dict(zip("abcdefgh", children, strict=False)),
        }

    return node(depth, [">", ">"])


def random_tree(seed, d=2, **options):
    rng = np.random.default_rng(seed)
    return envs.TreeGame(random_description(rng, d=d, **options), rng.normal(size=d))
