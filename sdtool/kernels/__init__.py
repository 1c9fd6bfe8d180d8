"""Vector primitives and hot loops. Importing one loads numba, so do it only when a step runs."""
