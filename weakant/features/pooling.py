"""One vector for all the rows of a feature that fall in one step."""

import numpy as np


def pool(values: np.ndarray) -> np.ndarray:
    """For rows [N, D] in time order, float32[3 * D]: their mean, their spread, and the last less the first.

    Change over longer stretches is left to the forecaster's state.
    """
    values = np.asarray(values, np.float32)
    return np.concatenate([values.mean(0), values.std(0), values[-1] - values[0]])
