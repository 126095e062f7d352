"""The schedule for a GPU: which loops become kernels, and how threads share their trips.

ir                        kernels, barriers, and statements that stay on the CPU
lowering, libraries       reductions, masks and scatters that many threads share; library calls
nests, tiles              loops that threads may share; each thread's trips
teams, transposes, grids  a block that runs one trip; tiles in shared memory; whole kernels
placement, pipeline       what runs where; the order of the steps
"""
