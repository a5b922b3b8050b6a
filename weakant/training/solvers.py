"""The two solvers that fit the forecaster without gradient descent."""

from collections.abc import Callable

import numpy as np
import torch
from scipy import optimize
from torch import Tensor

from weakant.model.reasoner import MEMBERS

_PENALTIES = 200.0, 30.0, 5.0, 1.0, 0.2
_WORTHWHILE = 0.01


class Ridge:
    """Ridge regression with every inner fold left out in turn, from one pass over the data."""

    def __init__(self, inputs: int, outputs: int) -> None:
        self.gram, self.moment = torch.zeros(MEMBERS, inputs, inputs), torch.zeros(MEMBERS, inputs, outputs)

        self.gain = 0.0  # after `solve`: the squared error that it saves on the held-out folds

    def add(self, fold: int, x: Tensor, y: Tensor, weights: Tensor) -> None:
        weighted = (x * weights[:, None]).T
        self.gram[fold].addmm_(weighted, x)
        self.moment[fold].addmm_(weighted, y)

    def solve(self, *groups: slice) -> list[Tensor]:
        """For each group of outputs, [MEMBERS + 1, inputs, outputs]: without each fold, and last with all.

        A group's penalty is lowered for as long as that predicts the folds clearly better. If not even
        the largest does better than zeros, its coefficients are zeros.
        """
        gram_of_all, moment_of_all = self.gram.sum(0), self.moment.sum(0)
        grams, moments = gram_of_all - self.gram, moment_of_all - self.moment
        scale = max(1.0, float(gram_of_all.trace()) / 20_000)  # keeps float32 accurate on large datasets
        best = torch.zeros(MEMBERS + 1, *moment_of_all.shape)
        least, chosen = dict.fromkeys(range(len(groups)), 0.0), {}
        for penalty in _PENALTIES:
            found = _solve(grams, moments, penalty * scale)
            errors = (found * (self.gram @ found - 2 * self.moment)).sum((0, 1))  # less those of zeros
            now = {n: float(errors[groups[n]].sum()) for n in least}
            least = {n: error for n, error in now.items() if error < least[n] * (1 + _WORTHWHILE)}
            if not least:
                break
            for n in least:
                best[:-1, :, groups[n]], chosen[n] = found[..., groups[n]], penalty * scale
            self.gain = max(self.gain, -sum(least.values()))
        for n, penalty in chosen.items():
            best[-1, :, groups[n]] = _solve(gram_of_all, moment_of_all[:, groups[n]], penalty)
        return [best[..., group] for group in groups]


def _solve(gram: Tensor, moment: Tensor, penalty: float) -> Tensor:
    lower = torch.linalg.cholesky(gram + penalty * torch.eye(gram.shape[-1]))
    halfway = torch.linalg.solve_triangular(lower, moment, upper=False)
    return torch.linalg.solve_triangular(lower.mT, halfway, upper=True)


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
