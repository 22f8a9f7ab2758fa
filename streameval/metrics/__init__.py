"""Immutable values and pure functions of them. NumPy only, and no state."""
