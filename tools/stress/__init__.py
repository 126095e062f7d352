"""Scenarios that push numfuse hard. `python -m tools.stress --help` lists them.

Each takes a size, asserts what must hold, and yields what it measured.
"""
