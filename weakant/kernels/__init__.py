"""Numba and CUDA kernels: TV-L1, Winograd's transforms, and the vectors that they share."""
