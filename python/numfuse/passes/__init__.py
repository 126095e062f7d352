"""Transformations from HLO to HLO. Each is a function `name(module) -> Module`."""
