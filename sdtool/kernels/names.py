"""The names that kernels know by their position. Importing them does not load numba."""

RECTIFIERS = ("none", "split", "abs", "relu", "sigmoid", "tanh")
