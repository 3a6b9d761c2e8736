"""Errors, seeds, drawn values, atomic writes and the Numba wrapper."""
