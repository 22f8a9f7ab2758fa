"""Seeded benchmarks and studies. Run one with `python -m simulations.NAME`."""
