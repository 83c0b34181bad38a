"""The covariance of the estimates, where it describes their error."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np
from scipy.special import ndtri

from ...envs.checks import Floats
from .._display._result import Estimate

if TYPE_CHECKING:
    import pandas as pd

#: A standard error is given only if each end of the 95% interval is within this factor of Wald's distance.
NEAR_WALD = 1.4


def covariance_frame(rows: Sequence[Estimate], covariance: Floats) -> "pd.DataFrame":
    """`covariance`, with NaN for each of the `rows` whose 95% interval it misdescribes."""
    import pandas as pd

    reach = ndtri(0.975) * np.sqrt(np.diag(covariance))
    is_valid = [
        row.identified and all(wald / NEAR_WALD < side < wald * NEAR_WALD for side in _sides(row))
        for row, wald in zip(rows, reach, strict=True)
    ]
    names = pd.Index([row.name for row in rows], name="name")
    return pd.DataFrame(np.where(np.outer(is_valid, is_valid), covariance, np.nan), names, names.rename(None))


def _sides(row: Estimate) -> tuple[float, float]:
    return row.estimate - row.low, row.high - row.estimate
