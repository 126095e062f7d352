"""What `jit(f, device="cuda")` adds. Nothing here is imported until that is asked for.

compilation  the stages from HLO to PTX and its launcher
function     the jitted function
linking      how its entries differ from those for the CPU
lending      arrays on a GPU as arguments and results
dlpack       taking them from other libraries, and handing them over
"""
