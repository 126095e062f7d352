"""Random XLA modules whose results are exact, so that any two implementations must agree.

Arrays hold small whole numbers. Indices often lie out of range, axes are often of size 0 or 1, and
loops and branches update arrays whose old contents are still needed.
"""

import math
import random
import re

import ml_dtypes
import numpy as np

DTYPES = {
    "s32": np.int32,
    "s64": np.int64,
    "u8": np.uint8,
    "s16": np.int16,
    "f32": np.float32,
    "f64": np.float64,
    "f16": np.float16,
    "bf16": ml_dtypes.bfloat16,
}
INDEX_TYPES = ("s32", "s32", "s64", "u8")
COMBINERS = {
    "add": "ROOT r = T[] add(a, b)",
    "max": "ROOT r = T[] maximum(a, b)",
    "min": "ROOT r = T[] minimum(b, a)",
    # The same as min, in a form that is not recognised.
    "least": "p = pred[] compare(a, b), direction=LE\n ROOT r = T[] select(p, a, b)",
}


def braces(numbers):
    return "{" + ",".join(map(str, numbers)) + "}"


class Array:
    def __init__(self, name, kind, dims):
        self.name, self.kind, self.dims = name, kind, tuple(dims)
        self.shape = f"{kind}[{','.join(map(str, dims))}]"


def tuple_shape(arrays):
    return f"({', '.join(x.shape for x in arrays)})"


class Writer:
    """Writes one computation. Each `op_*` method makes an array from `x`, or gives None."""

    def __init__(self, rng, done, depth=0):
        self.rng, self.done, self.depth = rng, done, depth
        self.lines, self.pool, self.counters = [], [], []

    def line(self, shape, text):
        self.lines.append(f"v{len(self.lines)} = {shape} {text}")
        return f"v{len(self.lines) - 1}"

    def emit(self, kind, dims, opcode, operands=(), attributes=""):
        names = ", ".join(x if isinstance(x, str) else x.name for x in operands)
        text = f"{opcode}({names})" + (f", {attributes}" if attributes else "")
        return Array(self.line(Array("", kind, dims).shape, text), kind, dims)

    def pack(self, arrays):
        return self.line(tuple_shape(arrays), f"tuple({', '.join(x.name for x in arrays)})")

    def unpack(self, name, like):
        parts = enumerate(like)
        return [
            self.emit(x.kind, x.dims, "get-tuple-element", [name], f"index={k}") for k, x in parts
        ]

    def finish(self, body=None):
        self.done.append(f"c{len(self.done)} {{\n " + (body or "\n ".join(self.lines)) + "\n}\n")
        return f"c{len(self.done) - 1}"

    def scalars(self, kind, body):
        return self.finish(
            f"a = T[] parameter(0)\n b = T[] parameter(1)\n {body}".replace("T[", f"{kind}[")
        )

    def constant(self, kind, value):
        return self.emit(kind, (), "constant", [str(value)])

    def sizes(self, rank):
        return [self.rng.choice([1, 1, 2, 3, 3, 4, 5, 9] * 4 + [0, 20]) for _ in range(rank)]

    def some(self, items, least=0):
        items = list(items)
        return self.rng.sample(items, self.rng.randint(min(least, len(items)), len(items)))

    def convert(self, x, kind):
        return x if x.kind == kind else self.emit(kind, x.dims, "convert", [x])

    def fitted(self, kind, dims):
        """An array of this shape, made of an earlier one."""
        alike = [x for x in self.pool if x.dims == tuple(dims)]
        if alike and self.rng.random() < 0.8:
            return self.convert(self.rng.choice(alike), kind)
        x, size = self.rng.choice(self.pool), math.prod(dims)
        flat = self.emit(x.kind, [math.prod(x.dims)], "reshape", [x])
        if not flat.dims[0] or self.rng.random() < 0.15:
            flat = self.tamed(self.emit("s32", [7], "iota", (), "iota_dimension=0"))
        copies = -(-size // flat.dims[0])
        wide = self.emit(flat.kind, [copies, *flat.dims], "broadcast", [flat], "dimensions={1}")
        flat = self.emit(flat.kind, [copies * flat.dims[0]], "reshape", [wide])
        flat = self.emit(flat.kind, [size], "slice", [flat], f"slice={{[0:{size}]}}")
        return self.convert(self.emit(flat.kind, dims, "reshape", [flat]), kind)

    def with_number(self, opcode, x, value):
        number = self.emit(
            x.kind, x.dims, "broadcast", [self.constant(x.kind, value)], "dimensions={}"
        )
        return self.emit(x.kind, x.dims, opcode, [x, number])

    def tamed(self, x):
        """From 0 to 6, which every type holds."""
        return self.with_number("remainder", x, 7)

    def indices(self, dims, kind=None):
        kind = kind or self.rng.choice(INDEX_TYPES)
        if not dims and self.counters and self.rng.random() < 0.6:
            x = self.convert(self.rng.choice(self.counters), kind)
        else:
            x = self.fitted(kind, dims)
        return self.with_number("subtract", x, self.rng.choice([0, 0, 1, 2]))

    def grow(self, count):
        names = [name for name in dir(self) if name.startswith("op_")]
        names += ["op_update", "op_scatter", "op_while"] * (1 + self.depth)
        for _ in range(count):
            x = self.rng.choice(self.pool[-3:] if self.rng.random() < 0.6 else self.pool)
            y = getattr(self, self.rng.choice(names))(x)
            if y and math.prod(y.dims) < 3000 and len(y.dims) < 5:
                self.pool.append(y)

    def op_elementwise(self, x):
        opcode = self.rng.choice(["add", "multiply", "maximum"])
        return self.tamed(self.emit(x.kind, x.dims, opcode, [x, self.fitted(x.kind, x.dims)]))

    def op_transpose(self, x):
        order = self.some(range(len(x.dims)), len(x.dims))
        dims = [x.dims[k] for k in order]
        if self.rng.random() < 0.3:
            return self.emit(x.kind, dims, "reshape", [x])
        return self.emit(x.kind, dims, "transpose", [x], f"dimensions={braces(order)}")

    def op_reverse(self, x):
        axes = braces(self.some(range(len(x.dims))))
        return self.emit(x.kind, x.dims, "reverse", [x], f"dimensions={axes}")

    def sliced(self, x, ranges):
        text = braces(f"[{r.start}:{r.stop}:{r.step}]" for r in ranges)
        return self.emit(x.kind, list(map(len, ranges)), "slice", [x], f"slice={text}")

    def op_slice(self, x):
        ends = [
            sorted(self.rng.choice([0, n, self.rng.randint(0, n)]) for _ in "ab") for n in x.dims
        ]
        return self.sliced(
            x,
            [
                range(a, b + (a == b < n), self.rng.choice([1, 1, 2]))
                for (a, b), n in zip(ends, x.dims, strict=True)
            ],
        )

    def op_concatenate(self, x):
        if not x.dims:
            return None
        axis, parts = self.rng.randrange(len(x.dims)), []
        cut, n = self.rng.randint(0, x.dims[axis]), x.dims[axis]
        for span in self.some([range(cut, n), range(n), range(cut)], 2):
            parts.append(
                self.sliced(x, [span if k == axis else range(m) for k, m in enumerate(x.dims)])
            )
        parts += [self.fitted(x.kind, x.dims)] * (self.rng.random() < 0.4)
        dims = [sum(y.dims[k] for y in parts) if k == axis else m for k, m in enumerate(x.dims)]
        return self.emit(x.kind, dims, "concatenate", parts, f"dimensions={{{axis}}}")

    def op_pad(self, x):
        pads = [
            (self.rng.randint(-2, 2), self.rng.randint(-2, 3), self.rng.choice([0, 0, 2]))
            for _ in x.dims
        ]
        dims = [n + a + b + max(n - 1, 0) * c for n, (a, b, c) in zip(x.dims, pads, strict=True)]
        text = "padding=" + "x".join("_".join(map(str, pad)) for pad in pads)
        if min(dims, default=-1) >= 0:
            return self.emit(x.kind, dims, "pad", [x, self.fitted(x.kind, ())], text)

    def starts(self, x):
        kind = self.rng.choice(INDEX_TYPES)
        return [self.indices((), kind) for _ in x.dims], [
            self.rng.randint(min(n, 1), n) for n in x.dims
        ]

    def op_dynamic_slice(self, x):
        starts, dims = self.starts(x)
        if dims:
            return self.emit(
                x.kind, dims, "dynamic-slice", [x, *starts], f"dynamic_slice_sizes={braces(dims)}"
            )

    def op_update(self, x):
        starts, dims = self.starts(x)
        if dims:
            return self.emit(
                x.kind, x.dims, "dynamic-update-slice", [x, self.fitted(x.kind, dims), *starts]
            )

    def slices(self, x, names):
        """Indices, the attributes called `names`, the sizes of a slice, and those of them all."""
        axes, batch = range(len(x.dims)), self.sizes(self.rng.randint(0, 2))
        indexed = self.some(axes, 1)
        paired = [k for k in axes if k not in indexed and self.rng.random() < 0.4]
        batch += [x.dims[k] for k in paired]
        vector = self.rng.randint(0, len(batch))
        theirs = [k + (k >= vector) for k in range(len(batch) - len(paired), len(batch))]
        is_implied = vector == len(batch) and len(indexed) == 1 and self.rng.random() < 0.5
        indices = self.indices(batch[:vector] + [len(indexed)] * (not is_implied) + batch[vector:])
        dropped = sorted(self.some(k for k in axes if k not in paired))
        sizes = [1 if k in dropped + paired else self.rng.randint(1, x.dims[k]) for k in axes]
        kept = [sizes[k] for k in axes if k not in dropped + paired]
        window = sorted(self.rng.sample(range(len(kept) + len(batch)), len(kept)))
        dims = [(kept if k in window else batch).pop(0) for k in range(len(kept) + len(batch))]
        lists = zip(names.split(), (window, dropped, indexed, paired, theirs), strict=True)
        text = "".join(f"{name}={braces(numbers)}, " for name, numbers in lists)
        return indices, f"{text}index_vector_dim={vector}", sizes, dims

    def op_gather(self, x):
        names = "offset_dims collapsed_slice_dims start_index_map operand_batching_dims "
        if x.dims and 0 not in x.dims:
            indices, text, sizes, dims = self.slices(x, names + "start_indices_batching_dims")
            return self.emit(
                x.kind, dims, "gather", [x, indices], f"{text}, slice_sizes={braces(sizes)}"
            )

    def op_scatter(self, x):
        names = "update_window_dims inserted_window_dims scatter_dims_to_operand_dims "
        if not x.dims or 0 in x.dims:
            return None
        indices, text, _, dims = self.slices(
            x, names + "input_batching_dims scatter_indices_batching_dims"
        )
        name = self.combiner(x, math.prod(dims))
        operands, reducer = (
            [x, indices, self.fitted(x.kind, dims)],
            self.scalars(x.kind, COMBINERS[name]),
        )
        y = self.emit(x.kind, x.dims, "scatter", operands, f"{text}, to_apply={reducer}")
        return self.tamed(y) if name == "add" else y

    def combiner(self, x, terms):
        return self.rng.choice(list(COMBINERS)[x.kind.endswith("f16") and terms > 30 :])

    def reducer(self, x, terms):
        name = self.combiner(x, terms)
        initial = self.constant(x.kind, 0 if name in ("add", "max") else 6)
        return [x, initial], f"to_apply={self.scalars(x.kind, COMBINERS[name])}"

    def op_reduce(self, x):
        axes = self.some(range(len(x.dims)), 1)
        operands, text = self.reducer(x, math.prod(x.dims[k] for k in axes))
        dims = [n for k, n in enumerate(x.dims) if k not in axes]
        return self.tamed(
            self.emit(x.kind, dims, "reduce", operands, f"dimensions={braces(axes)}, {text}")
        )

    def window(self, dims, dilates=True, sizes=None):
        """The attribute, the number of taps, and the sizes of the result."""
        rows, counts, choice = [], [], self.rng.choice
        for k, n in enumerate(dims):
            size, stride = sizes[k] if sizes else choice([1, 1, 2, 3, 6]), choice([1, 1, 2, 3])
            low, high = (choice([0, 0, 1, 2, -dilates * (n > 2)]) for _ in "ab")
            spacing, dilation = (choice([1, 1, 1 + dilates]) for _ in "ab")
            rows.append((size, stride, f"{low}_{high}", spacing, dilation))
            extent = max((n - 1) * spacing + 1, 0) + low + high
            counts.append(max((extent - (size - 1) * dilation - 1) // stride + 1, 0))
        columns = zip(
            "size stride pad lhs_dilate rhs_dilate".split(), zip(*rows, strict=True), strict=False
        )
        text = " ".join(f"{name}={'x'.join(map(str, column))}" for name, column in columns)
        return f"window={{{text}}}", math.prod(row[0] for row in rows), counts

    def op_reduce_window(self, x):
        if not x.dims or 0 in x.dims:
            return None
        window, taps, dims = self.window(x.dims)
        if self.rng.random() < 0.4:
            axis, dims = self.rng.randrange(len(x.dims)), x.dims
            taps = dims[axis]
            pad = self.rng.choice([f"{taps - 1}_0", f"0_{taps - 1}"])
            size, pads = (
                "x".join(b if k == axis else a for k in range(len(dims)))
                for a, b in (("1", str(taps)), ("0_0", pad))
            )
            window = f"window={{size={size} pad={pads}}}"
        operands, text = self.reducer(x, taps)
        return self.tamed(self.emit(x.kind, dims, "reduce-window", operands, f"{window}, {text}"))

    def op_select_and_scatter(self, x):
        window, taps, dims = self.window(x.dims, dilates=False)
        if not x.dims or 0 in x.dims or taps > 30:
            return None
        # XLA:CPU may break a tie another way, since it walks some windows by columns.
        direction = self.rng.choice(["GE", "LE"])
        select = self.scalars(x.kind, f"ROOT p = pred[] compare(a, b), direction={direction}")
        text = f"{window}, select={select}, scatter={self.scalars(x.kind, COMBINERS['add'])}"
        operands = [x, self.fitted(x.kind, dims), self.constant(x.kind, 0)]
        return self.tamed(self.emit(x.kind, x.dims, "select-and-scatter", operands, text))

    def op_dot(self, x):
        axes = self.some(range(len(x.dims)))
        cut, free = self.rng.randint(0, len(axes)), self.sizes(self.rng.randint(0, 2))
        order = self.some(range(len(axes) + len(free)), len(axes) + len(free))
        sizes = dict(zip(order, [x.dims[k] for k in axes] + free, strict=True))
        kind = "f32" if x.kind.endswith("f16") else x.kind
        operands = [self.convert(x, kind), self.fitted(kind, [sizes[k] for k in sorted(sizes)])]
        dims = [x.dims[k] for k in axes[:cut]] + [n for k, n in enumerate(x.dims) if k not in axes]
        dims += [sizes[k] for k in sorted(order[len(axes) :])]
        text = ", ".join(
            f"{side}_batch_dims={braces(own[:cut])}, "
            f"{side}_contracting_dims={braces(own[cut : len(axes)])}"
            for side, own in (("lhs", axes), ("rhs", order))
        )
        return self.tamed(self.emit(kind, dims, "dot", operands, text))

    def op_convolution(self, x):
        rank, groups, by_batch = (
            self.rng.randint(1, 3),
            self.rng.choice([1, 1, 2]),
            self.rng.random() < 0.3,
        )
        batch, inputs, outputs = (self.rng.choice([1, 2, 5]) for _ in range(3))
        plane, taps = ([self.rng.randint(1, most) for _ in range(rank)] for most in (6, 3))
        window, _, counts = self.window(plane, sizes=taps)
        digits, kind = "012"[:rank], self.rng.choice(["f32", "f64", "s32"])
        image = batch * groups**by_batch, inputs * groups ** (not by_batch)
        sizes = (
            [*image, *plane],
            [inputs, outputs * groups, *taps],
            [batch, outputs * groups, *counts],
        )
        labels, dims = [], []
        for letters, numbers in zip(("bf", "io", "bf"), sizes, strict=True):
            labels.append("".join(self.some(letters + digits, rank + 2)))
            dims.append([numbers[(letters + digits).index(c)] for c in labels[-1]])
        text = f"{window}, dim_labels={labels[0]}_{labels[1]}->{labels[2]}, "
        text += f"{'batch' if by_batch else 'feature'}_group_count={groups}"
        return self.tamed(
            self.emit(kind, dims[2], "convolution", [self.fitted(kind, d) for d in dims[:2]], text)
        )

    def op_sort(self, x):
        if not x.dims:
            return None
        operands, direction = [x, self.fitted(x.kind, x.dims)], self.rng.choice(["LT", "GT"])
        body = "c = T[] parameter(2)\n d = T[] parameter(3)\n "
        if self.rng.random() < 0.5:  # No key gives this order until its terms are moved across.
            body += "e = T[] add(a, d)\n f = T[] add(b, c)\n ROOT p = pred[] compare(e, f)"
        else:
            body += "ROOT p = pred[] compare(a, b)"
        comparator = self.scalars(x.kind, f"{body}, direction={direction}")
        axis = self.rng.randrange(len(x.dims))
        text = f"dimensions={{{axis}}}, is_stable=true, to_apply={comparator}"
        name = self.line(tuple_shape(operands), f"sort({x.name}, {operands[1].name}), {text}")
        return self.rng.choice(self.unpack(name, operands))

    def inner(self, state):
        writer = Writer(self.rng, self.done, self.depth + 1)
        return writer, writer.unpack(writer.line(tuple_shape(state), "parameter(0)"), state)

    def successors(self, state):
        """Arrays of the same shapes: the old ones, others, or the old ones updated."""
        self.grow(self.rng.randint(0, 3))
        results = []
        for x in state:
            for _ in range(self.rng.randint(0, 2)):
                step = self.rng.choice(
                    [self.op_update, self.op_update, self.op_scatter, self.op_elementwise, None]
                )
                x = (step(x) if step else self.fitted(x.kind, x.dims)) or x
                self.pool.append(x)
            results.append(x)
        return results

    def op_while(self, x):
        if self.depth > 1:
            return None
        kind, step = self.rng.choice(["s32", "s64"]), self.rng.choice([1, 1, 2, -1])
        first, last = (
            self.fitted(kind, ()) if self.rng.random() < 0.3 else self.constant(kind, n)
            for n in (self.rng.randint(0, 2), self.rng.randint(1, 12))
        )
        state = [*[first, last][:: 1 if step > 0 else -1], x, *self.rng.choices(self.pool, k=2)]
        body, (counter, limit, *arrays) = self.inner(state)
        body.pool, body.counters = list(arrays), [counter]
        arrays = body.successors(arrays)
        body.pack([body.with_number("add", counter, step), limit, *arrays])
        test, (counter, limit, *test.pool) = self.inner(state)
        direction = ("L" if step > 0 else "G") + self.rng.choice("TTE")
        goes = test.emit("pred", (), "compare", [counter, limit], f"direction={direction}")
        if self.rng.random() < 0.3:
            other = test.emit(
                "pred",
                (),
                "compare",
                [test.fitted(kind, ()), test.constant(kind, 5)],
                "direction=NE",
            )
            test.emit("pred", (), "and", [goes, other])
        text = f"while({self.pack(state)}), condition={test.finish()}, body={body.finish()}"
        counter, _, *arrays = self.unpack(self.line(tuple_shape(state), text), state)
        self.pool += self.tamed(self.with_number("add", counter, 7)), *arrays[1:]
        return arrays[0]

    def op_conditional(self, x):
        if self.depth > 1:
            return None
        state, names = [x, self.rng.choice(self.pool)], []
        for _ in range(self.rng.randint(1, 3)):
            arm, arrays = self.inner(state)
            arm.pool = list(arrays)
            arm.pack(arm.successors(arrays))
            names.append(arm.finish())
        operands = ", ".join([self.indices((), "s32").name, *[self.pack(state)] * len(names)])
        text = f"conditional({operands}), branch_computations={braces(names)}"
        y, other = self.unpack(self.line(tuple_shape(state), text), state)
        self.pool.append(other)
        return y


def random_module(seed, ops=6):
    """The text, and arguments for it."""
    rng, done = random.Random(seed), []
    main = Writer(rng, done)
    for k in range(3):
        main.pool.append(
            main.emit(
                rng.choice(list(DTYPES)), main.sizes(rng.randint(1, 3)), "parameter", [str(k)]
            )
        )
    numbers = np.random.default_rng(seed)
    arguments = [numbers.integers(7, size=x.dims).astype(DTYPES[x.kind]) for x in main.pool]
    main.grow(ops)
    main.pack([main.pool[-1], *main.some(main.pool[3:], 2)])
    main.finish()
    return f"HloModule random_{seed}\n\n{''.join(done[:-1])}ENTRY {done[-1]}", arguments


_WORDS = (
    "0 1 -1 2 7 64 4294967296 9223372036854775807 -9223372036854775808 1e99 nan ... , ( ) { } [ ] "
    '= " /* // % x _ : \0 é ROOT ENTRY f32 pred c64 s4 u64 bf16 f8e5m2 token[] () f32[] {} {0,0}'
).split()


def mutated(text, rng):
    """The text with a few of its words changed, dropped or repeated, or cut short."""
    words = re.findall(r"[A-Za-z][\w.\-]*|\d+|\s+|.", text)
    for _ in range(rng.choice([1, 1, 1, 2, 4])):
        k, kind = rng.randrange(len(words)), rng.random()
        numbers = [j for j, word in enumerate(words) if word.isdigit()]
        names = [j for j, word in enumerate(words) if word[0].isalpha()]
        if kind < 0.4 and numbers:
            words[rng.choice(numbers)] = rng.choice(_WORDS[:9] + ["0", "1", "2", "3"] * 3)
        elif kind < 0.7 and names:
            j = rng.choice(names)
            words[j] = words[
                rng.choice([n for n in names if words[n + 1 : n + 2] == words[j + 1 : j + 2]])
            ]
        elif kind < 0.85:
            words[k] = rng.choice(_WORDS)
        elif kind < 0.97:
            words[k : k + rng.randint(1, 9)] = words[k : k + rng.randint(0, 9)] * rng.randint(
                0, 2
            ) or [" "]
        else:
            del words[k + 1 :]
    return "".join(words)
