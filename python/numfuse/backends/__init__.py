"""Turns the loop IR into machine code."""
