"""The two solvers that fit the forecaster without gradient descent."""

from collections.abc import Callable

import numpy as np
import torch
from scipy import optimize
from torch import Tensor

from weakant.model.reasoner import MEMBERS

_PENALTIES = 256.0, 64.0, 16.0, 4.0, 1.0, 0.25, 0.06
_WORTHWHILE = 0.01


class Ridge:
    """Ridge regression with every inner fold left out in turn, from one pass over the data."""

    def __init__(self, inputs: int, outputs: int) -> None:
        self.gram, self.moment = torch.zeros(MEMBERS, inputs, inputs), torch.zeros(MEMBERS, inputs, outputs)

    def add(self, fold: int, x: Tensor, y: Tensor, weights: Tensor) -> None:
        weighted = (x * weights[:, None]).T
        self.gram[fold].addmm_(weighted, x)
        self.moment[fold].addmm_(weighted, y)

    def solve(self, columns: slice = slice(None)) -> Tensor:
        """Coefficients [MEMBERS + 1, inputs, columns]: without each fold, and last with all.

        The penalty is lowered for as long as that predicts the folds clearly better. If not even the
        largest does better than zeros, the coefficients are zeros.
        """
        moment = self.moment[..., columns]
        gram_of_all, moment_of_all = self.gram.sum(0), moment.sum(0)
        grams, moments = gram_of_all - self.gram, moment_of_all - moment
        scale = max(1.0, float(gram_of_all.trace()) / 20_000)  # keeps float32 accurate on large datasets
        best, least, chosen = torch.zeros_like(moment), 0.0, None
        for penalty in _PENALTIES:
            found = _solve(grams, moments, penalty * scale)
            error = float((found * (self.gram @ found - 2 * moment)).sum())  # less that of zeros
            if not error < least * (1 + _WORTHWHILE):
                break
            best, least, chosen = found, error, penalty * scale
        whole = best[0] if chosen is None else _solve(gram_of_all, moment_of_all, chosen)
        return torch.cat([best, whole[None]])


def _solve(gram: Tensor, moment: Tensor, penalty: float) -> Tensor:
    return torch.cholesky_solve(moment, torch.linalg.cholesky(gram + penalty * torch.eye(gram.shape[-1])))


def minimise(loss: Callable[[Tensor], Tensor], size: int, not_negative: int = 0) -> Tensor:
    """L-BFGS from zeros. The first `not_negative` values stay at 0 or above."""

    def with_gradient(values: np.ndarray) -> tuple[float, np.ndarray]:
        x = torch.tensor(values, dtype=torch.float32, requires_grad=True)
        with torch.enable_grad():
            found = loss(x)
        return float(found.detach()), torch.autograd.grad(found, x)[0].double().numpy()

    bounds = [(0 if n < not_negative else None, None) for n in range(size)]
    options = {"maxiter": 30, "ftol": 1e-5}
    return torch.from_numpy(
        optimize.minimize(with_gradient, np.zeros(size), jac=True, bounds=bounds, options=options).x
    )
