"""Differentiates HLO. `docs/gradients.md` describes the method."""
