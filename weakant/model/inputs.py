"""Fixed transforms of the features, which are fitted to the training split before learning starts."""

import cv2
import numpy as np
import torch
from torch import Tensor, nn

_CODEBOOK_SAMPLES = 100_000


class Standardise(nn.Module):
    mean: Tensor
    scale: Tensor

    def __init__(self, size: int) -> None:
        super().__init__()
        self.register_buffer("mean", torch.zeros(size))
        self.register_buffer("scale", torch.ones(size))

    def adapt(self, x: Tensor) -> None:
        """A feature that hardly varied in training is not blown up when it does vary later."""
        x = x.float()
        self.mean = x.mean(0)
        spread = (x - self.mean).square_().mean(0).sqrt_()  # many times faster than torch.std
        self.scale = 2 / (spread + spread.mean()).clamp(min=2e-3)

    def forward(self, x: Tensor) -> Tensor:
        return x.to(torch.float32, copy=True).sub_(self.mean).mul_(self.scale)


class BagOfWords(nn.Module):
    """Descriptors uint8[N, M, D], of which all-zero rows are padding, to histograms [N, words]."""

    codebook: Tensor

    def __init__(self, words: int, size: int) -> None:
        super().__init__()
        self.register_buffer("codebook", torch.zeros(words, size))

    def adapt(self, descriptors: Tensor) -> None:
        real = descriptors[descriptors.amax(-1) > 0].cpu()
        found = real[torch.randperm(len(real))[:_CODEBOOK_SAMPLES]].float().numpy()
        if len(found) > len(self.codebook):
            cv2.setRNGSeed(int(torch.randint(1 << 30, ())))
            stop = cv2.TERM_CRITERIA_MAX_ITER, 10, 0
            labels = np.empty((len(found), 1), np.int32)
            found = cv2.kmeans(found, len(self.codebook), labels, stop, 1, cv2.KMEANS_RANDOM_CENTERS)[2]
        self.codebook[: len(found)] = torch.from_numpy(found)

    def forward(self, descriptors: Tensor) -> Tensor:
        histograms = []
        for part in descriptors.split(256):
            part = part.to(self.codebook)
            nearest, real = torch.cdist(part, self.codebook).argmin(-1), (part.amax(-1) > 0).float()
            counts = real.new_zeros(len(part), len(self.codebook)).scatter_add_(1, nearest, real)
            histograms.append((counts / real.sum(1, keepdim=True).clamp(min=1)).sqrt())
        return torch.cat(histograms).to(descriptors.device)
