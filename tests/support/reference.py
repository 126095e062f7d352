"""Runs a function through the frontend and HLO's reference interpreter, with no native code."""

import functools

import numpy as np

from numfuse import frontend
from numfuse.hlo.interpreter import RunInPython, interpret
from numfuse.hlo.verifier import verify

_PYTHON_TYPES = {"int": int, "bool": bool, "float": float, "complex": complex}


def interpreted(function):
    """A callable that traces `function` on every call, and interprets the result.

    It has the attributes `last`, the latest trace, and `restarts`, the calls handed to Python.
    """
    history = frontend.History()

    @functools.wraps(function)
    def run(*args, **kwargs):
        run.last = trace = frontend.trace(function, args, kwargs, history)
        verify(trace.module)
        arguments = trace.arguments
        saved = [
            (a, a.copy()) for a in arguments if isinstance(a, np.ndarray) and a.flags.writeable
        ]
        try:
            values = interpret(trace.module, arguments)
        except RunInPython:
            for array, before in saved:
                array[...] = before
            run.restarts += 1
            return function(*args, **kwargs)
        # Equal views are one value in HLO, but are separate objects.
        results = zip(trace.module.body.results, values, strict=True)
        values = [x.view() if result.opcode == "view" else x for result, x in results]
        leaves = list(map(_leaf, trace.outputs, values))
        return _assemble(trace.result, leaves, _registers(trace.steps, [*args, *kwargs.values()]))

    run.restarts = 0
    return run


def _leaf(output, value):
    if output[0] == "array" and not output[3] and value.flags.writeable:
        value = value.view()
        value.flags.writeable = False
    return _PYTHON_TYPES[output[0]](value) if output[0] in _PYTHON_TYPES else value


def _registers(steps, registers):
    for step in steps:
        match step:
            case ("constant", obj):
                registers.append(obj)
            case ("attr", reg, name):
                registers.append(getattr(registers[reg], name))
            case ("item", reg, key):
                registers.append(registers[reg][key])
            case ("global", reg, name):
                names = registers[reg].__globals__
                registers.append((names if name in names else registers[reg].__builtins__)[name])
            case ("cell", reg, index):
                registers.append(registers[reg].__closure__[index].cell_contents)
            case ("type_of", reg):
                registers.append(type(registers[reg]))
    return registers


def _assemble(node, leaves, registers):
    def each(nodes):
        return [_assemble(part, leaves, registers) for part in nodes]

    match node:
        case ("output", k):
            return leaves[k]
        case ("register", reg):
            return registers[reg]
        case ("constant", obj):
            return obj
        case ("tuple", nodes):
            return tuple(each(nodes))
        case ("list", nodes):
            return each(nodes)
        case ("dict", keys, nodes):
            return dict(zip(keys, each(nodes), strict=True))
        case ("call", function, nodes):
            return function(*each(nodes))
        case ("choice", k, nodes):
            return _assemble(nodes[leaves[k]], leaves, registers)
    raise ValueError(f"unknown node {node}")
