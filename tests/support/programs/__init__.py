"""Random NumPy programs, and the means to judge and shrink them. `families.generate` makes one."""
