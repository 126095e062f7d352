"""Compiles the parts of a function that does not compile whole.

The function is rewritten as a *driver*: its own statements, with a *site* before each statement and
around each operand. When a site is first reached, it looks at the live variables and finds the
longest run of statements from there that compiles. That run is a *cluster*: a jitted function of
the variables that it reads. Whenever a cluster does not run compiled, the driver goes on with the
original statements, so everything that is not compiled runs in the user's own frame.

    scope, splitting      the variables of a function; statements of their own for foreign calls
    structure, flow       its sites, and which variables are live at each
    driver                the driver's code
    outlining, search     a run of statements as a function; how far a run should reach
    limits, prints        what the flags allow; going past a `print`
    cluster, glue         its dispatcher; moving values in and out of it
    plan, workshop        what each site has decided; helpers
    watching, glance      drivers for undecorated code, until the compiler is worth loading
    heat                  from then, waiting until code is hot
"""
