"""Generates PTX for kernels and native code that launches them, and loads both."""
