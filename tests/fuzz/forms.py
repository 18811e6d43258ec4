"""The statements of a generated program. Each takes the writer and an operand, and returns an expression."""

import math

import numpy as np

WEIGHTS = {}


def form(weight):
    def register(function):
        WEIGHTS[function] = weight
        return function

    return register


def _with(items, at, item):
    return (*items[:at], item, *items[at + 1 :])


def _range(w, size):
    start = w.randrange(size)
    stop = w.randint(start + 1, size)
    return w.pick(
        ":",
        *[f"{start}:{stop}"] * 4,
        f"{start}:",
        f":{stop}",
        f"{start - size}:",
        f"{start}:{stop}:{w.randint(2, 3)}",
        f"{start % 2}::2",
        "::-1",
        f"{stop}::-2",
    )


def _indices(w, size, count, distinct):
    """In range, negative, or past the end."""
    numbers = w.sample(range(size + 2), min(count, size)) if distinct else w.choices(range(size + 2), k=count)
    if w.chance(0.4):
        start, step = w.randrange(size), w.pick(1, 1, 2)
        return w.pick(
            f"jnp.arange({start}, {start + count * step}, {step})",
            f"(jnp.arange({count}) * {step} + {w.integer(start)})",
            f"jnp.arange({min(count, size)})[::-1]",
        )
    numbers = [n - size if n < size and w.chance(0.2) else n for n in numbers]
    return w.argument(np.array(numbers, "int32")) if w.chance(0.5) else f"jnp.array({numbers})"


def _subscript(w, v, distinct=False):
    count = w.randint(1, 4)
    kinds = w.pick(["range"], ["range"], ["range", "range", "one"], ["range", "one", "many"], ["many"])

    def part(size):
        kind = w.choice(kinds)
        if kind == "one":
            return str(w.integer(w.randint(-size, size - 1)))
        return _range(w, size) if kind == "range" else str(_indices(w, size, count, distinct))

    return ", ".join(part(size) for size in v.shape[: w.randint(1, v.rank)])


def _starts(w, v):
    """Dynamic slices wrap a negative start, and clamp one that is too large."""
    return "".join(
        f"{w.integer(w.randint(-2, size + 1) if w.chance(0.4) else w.randrange(size))}, " for size in v.shape
    )


def _smaller(w, v):
    return tuple(w.pick(size, w.randint(1, size)) for size in v.shape)


@form(12)
def index(w, v):
    if w.chance(0.15):
        mode = w.pick("mode='clip'", f"mode='fill', fill_value={w.scalar(v.dtype)}")
        return f"{v}.at[{_subscript(w, v)}].get({mode})"
    return f"{v}[{_subscript(w, v)}]"


@form(10)
def update(w, v):
    method = w.pick("set", "set", "set", "add", "add", "multiply", "subtract", "min", "max")
    subscript = _subscript(w, v, distinct=method in ("set", "multiply"))
    shape = eval(f"{v}[{subscript}]", w.namespace).shape
    new = w.pick(w.scalar(v.dtype), w.array(shape, v.dtype), w.array(shape, v.dtype), f"{v}[{subscript}]")
    target = v if w.chance(0.8) else w.pick(f"jnp.zeros_like({v})", f"jnp.ones_like({v})")
    mode = w.pick("", "", ", mode='drop'", "" if method in ("set", "multiply") else ", mode='clip'")
    return f"{target}.at[{subscript}].{method}({new if target is v else f'{v}[{subscript}]'}{mode})"


@form(5)
def dynamic_slice(w, v):
    return f"lax.dynamic_slice({v}, ({_starts(w, v)}), {_smaller(w, v)})"


@form(7)
def dynamic_update(w, v):
    if w.chance(0.25):
        target = w.let(str(w.array([size + w.pick(0, 1, 3) for size in v.shape], v.dtype)))
        return f"lax.dynamic_update_slice({target}, {v}, ({_starts(w, target)}))"
    shape = _smaller(w, v)
    new = w.pick(w.array(shape, v.dtype), f"lax.dynamic_slice({v}, ({_starts(w, v)}), {shape})")
    return f"lax.dynamic_update_slice({v}, {new}, ({_starts(w, v)}))"


@form(2)
def take(w, v):
    axis = w.randrange(v.rank)
    size = v.shape[axis]
    if w.chance(0.5):
        mode = w.pick("clip", "wrap", "fill")
        return f"jnp.take({v}, {_indices(w, size, w.randint(1, 5), False)}, {axis}, mode={mode!r})"
    where = w.argument(w.data(_with(v.shape, axis, w.randint(1, 3)), "int32") % size)
    return f"jnp.take_along_axis({v}, {where}, {axis})"


@form(9)
def pad(w, v):
    if w.chance(0.5):
        widths = [(w.pick(0, 0, 1, 2), w.pick(0, 0, 1, 3)) for _ in v.shape]
        mode = w.pick("", "", f", constant_values={w.scalar(v.dtype)}", ", 'edge'", ", 'wrap'", ", 'reflect'")
        return f"jnp.pad({v}, {widths}{mode})"
    widths = [(w.pick(0, 0, 1, 2, -1, -2), w.pick(0, 0, 1, 2, -1), w.pick(0, 0, 0, 1, 2)) for _ in v.shape]
    return f"lax.pad({v}, {w.pick(f'jnp.zeros((), {v.dtype!r})', w.array((), v.dtype))}, {widths})"


@form(3)
def mostly_padding(w, v):
    axis = w.randrange(v.rank)
    size, kept = v.shape[axis], w.randint(1, 2)
    low = w.randint(0, max(size - kept, 0))
    widths = _with(((0, 0),) * v.rank, axis, (low, size - kept - low))
    padded = f"jnp.pad({v}[{':, ' * axis}:{kept}], {widths}, constant_values={w.scalar(v.dtype)})"
    return f"{padded} {w.pick('*', '*', '+', '-')} {w.like(v)}"


@form(8)
def concatenate(w, v):
    axis = w.randrange(v.rank)
    size, before = v.shape[axis], ":, " * axis

    def part():
        other = w.array(_with(v.shape, axis, w.randint(1, 3)), v.dtype)
        at = w.randrange(size)
        one = f"{v}[{before}{at}:{at + 1}]"
        return str(w.pick(v, other, other, f"{v}[{before}{_range(w, size)}]", one, f"{one}.repeat(2, {axis})"))

    if w.chance(0.25):
        rows = [f"{v}[{before}{w.randrange(size)}]" for _ in range(w.randint(2, 3))]
        return f"jnp.stack([{', '.join(w.pick(rows, [str(v), str(w.like(v))]))}], {w.pick(0, -1)})"
    parts = [part() for _ in range(w.randint(1, 3))]
    parts.insert(w.randint(0, len(parts)), w.pick(str(v), f"{v}[{before}{_range(w, size)}]"))
    return f"jnp.concatenate([{', '.join(parts)}], {axis})"


@form(4)
def rearrange(w, v):
    axis = w.randrange(v.rank)
    return w.pick(
        *[f"jnp.roll({v}, {w.integer(w.randint(-4, 4))}, {axis})"] * 3,
        *[f"jnp.flip({v}, {w.pick(axis, None)})"] * 2,
        f"jnp.tile({v}, {tuple(w.pick(1, 2) for _ in v.shape)})",
        f"jnp.repeat({v}, 2, {axis})",
        w.pick(f"jnp.sort({v}, {axis})", f"jnp.argsort({v}, {axis})", f"jnp.diff({v}, axis={axis})"),
        w.pick(f"jnp.tril({v})", f"jnp.triu({v}, 1)", f"jnp.diag({v})", f"jnp.trace({v})"),
    )


@form(9)
def reshape(w, v):
    size = math.prod(v.shape)
    factor = w.choice([n for n in range(1, size + 1) if size % n == 0])
    wider = tuple(w.pick(1, 3) if n == 1 else n for n in v.shape)
    return w.pick(
        f"{v}.reshape({w.pick((-1,), (factor, -1), (-1, factor), (factor, 1, -1), (1, -1, factor))})",
        f"{v}.reshape({tuple(w.sample(v.shape, v.rank))})",
        *[f"{v}.transpose({tuple(w.sample(range(v.rank), v.rank))})"] * 2,
        f"jnp.expand_dims({v}, {w.randint(0, v.rank)})",
        f"{v}.squeeze()",
        f"jnp.broadcast_to({v}, {(*w.pick((), (1,), (2,)), *wider)})",
        f"jnp.broadcast_to({v}[..., None], {(*wider, w.randint(1, 3))})",
    )


@form(7)
def reduce(w, v):
    axis = w.randrange(v.rank)
    axes = w.pick(axis, axis, None, tuple(w.sample(range(v.rank), w.randint(1, v.rank))))
    names = ["any", "all", "sum"] if v.dtype == "bool" else ["sum", "sum", "sum", "max", "min", "mean"]
    if v.shape[axis] <= 4 and axes == axis:
        names.append("prod")
    window, strides = _with((1,) * v.rank, axis, w.randint(1, 3)), _with((1,) * v.rank, axis, w.pick(1, 1, 2))
    start, combine = w.pick(("0", "lax.add"), ("-inf", "lax.max"))
    return w.pick(
        *[f"{v}.{w.choice(names)}({axes}, keepdims={w.chance(0.3)})"] * 7,
        f"{v}.{w.pick('argmax', 'argmin')}({axis})",
        f"lax.{w.pick('cumsum', 'cummax')}({v}, {axis}, reverse={w.chance(0.3)})",
        f"lax.reduce_window({v}, float({start!r}), {combine}, {window}, {strides}, {w.pick('VALID', 'SAME')!r})",
    )


@form(4)
def contract(w, v):
    if v.dtype not in ("float32", "int32"):
        raise TypeError("no product")
    letters = "abcd"[: v.rank]
    shared = w.sample(letters, w.randint(0, v.rank))
    other = "".join(w.sample([*shared, "z"], len(shared) + 1) if w.chance(0.7) else shared)
    operand = w.array([v.shape[letters.index(c)] if c != "z" else w.randint(1, 3) for c in other], v.dtype)
    kept = [c for c in dict.fromkeys(letters + other) if c not in shared or w.chance(0.3)]
    result = "".join(w.sample(kept, len(kept)))
    if v.rank == 1 and v.is_float and w.chance(0.3):
        return f"jnp.convolve({v}, {w.array((w.randint(1, 3),), v.dtype)}, {w.pick('same', 'valid', 'full')!r})"
    return w.pick(
        f"jnp.einsum('{letters},{other}->{result}', {v}, {operand})",
        f"jnp.einsum('{other},{letters}->{result}', {operand}, {v})",
    )


@form(3)
def window(w, v):
    """A convolution or a pooling, over one or two axes, with its operands in any order of axes."""
    if v.dtype != "float32" or v.rank > 3:
        raise TypeError("no window")
    shape = (1, *v.shape, *[1] * (3 - v.rank))
    image = w.let(f"{v}.reshape({shape}).transpose({tuple(w.sample(range(4), 4))})")
    strides, dilations = ((w.pick(1, 1, 2), w.pick(1, 1, 2)) for _ in range(2))
    padding = [(w.pick(0, 0, 1), w.pick(0, 1, 2)) for _ in range(2)]
    if w.chance(0.3):
        start, combine = w.pick(("0.0", "lax.add"), ("-inf", "lax.max"))
        sizes = (1, w.randint(1, 2), w.randint(1, 3), 1)
        return (
            f"lax.reduce_window({image}, {start}, {combine}, {sizes}, {(1, *strides, 1)}, {[(0, 0), *padding, (0, 0)]})"
        )
    axes = ["".join(w.sample(letters, 4)) for letters in ("NCHW", "OIHW", "NCHW")]
    channels = image.shape[axes[0].index("C")]
    groups = w.pick(1, 1, channels)
    sizes = {"O": groups * w.pick(1, 2), "I": channels // groups, "H": w.randint(1, 2), "W": w.randint(1, 3)}
    kernel = w.array([sizes[letter] for letter in axes[1]], v.dtype)
    kernel = w.pick(kernel, f"jnp.flip({kernel}, {w.randrange(4)})")
    which = w.pick("lhs_dilation", "rhs_dilation")
    more = f"{which}={dilations}, dimension_numbers={tuple(axes)}, feature_group_count={groups}"
    return f"lax.conv_general_dilated({image}, {kernel}, {strides}, {padding}, {more})"


@form(4)
def cast(w, v):
    dtype = w.pick("float32", "int32", "int32", "int8", "uint8", "int16", "uint32", "bool")
    if w.chance(0.4):
        narrow = w.pick("bfloat16", "float16", "float8_e4m3fn", "int8", "uint8", "bool", "int32")
        return f"({v} * {w.pick(1, 37)}).astype({narrow!r}).astype({w.pick(v.dtype, 'float32')!r})"
    return f"{v}.astype({dtype!r})"


def _elementwise(w, v, operand):
    """Of `operand`, which has the type of `v`. The result has it too."""
    other = w.pick(w.like(v), w.like(v), w.scalar(v.dtype), operand)
    left, right = w.sample([str(operand), str(other)], 2)
    if v.dtype == "bool":
        return w.pick(f"(~{operand})", f"({left} {w.pick('&', '|', '^')} {right})")
    options = [f"({left} {w.pick('+', '+', '-', '*')} {right})"] * 6
    options += [f"jnp.{w.pick('maximum', 'minimum')}({left}, {right})", f"(-{operand})", f"abs({operand})"]
    options += [w.pick(f"jnp.clip({operand}, 1, 4)", f"jnp.sign({operand})", f"({operand} ** 2)")]
    if v.is_float:
        return w.pick(*options, f"({operand} / {w.pick(2.0, -4.0, 0.5)})")
    whole = f"({operand} {w.pick('//', '%', '&', '|', '^', '>>', '<<')} {w.pick(1, 2, 3, 4)})"
    return w.pick(*options, whole, whole)


@form(12)
def arithmetic(w, v):
    return _elementwise(w, v, v)


@form(2)
def transcendental(w, v):
    if v.dtype != "float32":
        raise TypeError("not a float")
    name = w.pick("log", "log", "log1p", "sqrt", "tanh", "floor", "ceil", "round", "isnan", "isfinite", "nan_to_num")
    return w.pick(
        *[f"jnp.{name}({v}{', posinf=9, neginf=-9' * (name == 'nan_to_num')})"] * 4,
        f"jnp.exp(-abs({v}))",
        f"{w.like(v)} / abs({v})",
        f"jax.nn.{w.pick('relu', 'sigmoid', 'softmax')}({v})",
    )


def _condition(w, v):
    comparison = w.pick("<", "<=", ">", ">=", "==", "!=")
    if v.rank and w.chance(0.35):
        axis = w.randrange(v.rank)
        position = f"lax.broadcasted_iota('int32', {v.shape}, {axis})"
        position = w.pick(position, position, f"({position} {w.pick('+', '-', '*')} {w.pick(1, 2, -1)})")
        return f"({position} {comparison} {w.integer(w.randint(-1, v.shape[axis] + 1))})"
    left = w.pick(v, v, v, f"abs({v})", _elementwise(w, v, v))
    return f"({left} {comparison} {w.pick(w.like(v), w.scalar(v.dtype), 0)})"


@form(8)
def where(w, v):
    condition = _condition(w, v)
    condition = w.pick(*[condition] * 3, f"~{condition}", f"{condition} {w.pick('&', '|')} {_condition(w, v)}")
    other = w.pick(w.like(v), w.scalar(v.dtype), f"jnp.zeros_like({v})", _elementwise(w, v, v))
    first, second = w.sample([v, other], 2)
    return w.pick(*[f"jnp.where({condition}, {first}, {second})"] * 6, condition)


@form(4)
def masked(w, v):
    """Under jax.jit, whether the mask drops a NaN hangs on how it is written."""
    axis = w.randrange(v.rank)
    one_hot = f"jax.nn.one_hot({w.integer(w.randint(0, 2))}, {v.shape[-1]})"
    square = f"jnp.{w.pick('eye', 'tri')}({v.shape[axis]}, {v.shape[-1]}, {w.randint(-1, 1)})"
    mask = w.pick(*[_condition(w, v)] * 4, f"(jnp.arange({v.shape[-1]}) < {w.integer(2)})", one_hot, square)
    mask = w.pick(*[mask] * 4, f"{mask}.astype({v.dtype!r})", f"{mask}.T", f"{mask}[::-1]", f"({mask} == 0)")
    return " * ".join(w.sample([str(v), mask], 2))


@form(7)
def twins(w, v):
    """The same statement on two operands, and then both results together."""
    expression = w.pick(index, pad, pad, reshape, reduce, arithmetic, contract, update, concatenate, where)(w, v)
    first = w.let(expression)
    second = w.let(f"(lambda {v}: {expression})({w.pick(w.like(v), _elementwise(w, v, v))})")
    return w.pick(
        *[f"{first} {w.pick('+', '+', '-', '*')} {second}"] * 2,
        f"jnp.{w.pick('maximum', 'minimum')}({first}, {second})",
        f"jnp.stack([{first}, {second}], {w.randint(0, first.rank)})",
        f"jnp.concatenate([{first}, {second}], {w.randint(0, max(first.rank - 1, 0))})",
    )


@form(2)
def stencil(w, v):
    axis = w.randrange(v.rank)
    width = w.randint(1, v.shape[axis])
    starts = [w.randint(0, v.shape[axis] - width) if w.chance(0.3) else at for at in range(v.shape[axis] - width + 1)]
    parts = [f"{v}[{':, ' * axis}{start}:{start + width}]" for start in starts[:4]]
    return w.pick(" + ", " + ", " * ", " - ").join(parts)


def _step(w, v):
    """A loop's next `c`, from `c` and the counter `i`."""
    elementwise = _elementwise(w, v, "c")
    if not v.rank or v.dtype == "bool":
        return elementwise
    at = w.pick("i", "i", "i", "i + 1", "i - 1", "2 * i", f"{v.shape[0] - 1} - i", "0")
    source = w.pick(v, "c", w.let(str(w.like(v))))
    row = w.pick(f"{source}[i]", f"{source}[{at}] * 2", f"{source}[i] + c[i - 1]", f"i.astype({v.dtype!r})")
    block = _smaller(w, v)
    corner = f"({at}, {'0, ' * (v.rank - 1)})"
    return w.pick(
        elementwise,
        elementwise,
        f"c + i.astype({v.dtype!r})",
        f"c {w.pick('+', '-', '*')} {source}[{at}]",
        f"jnp.maximum(c, {source}[{at}])",
        *[f"c.at[{at}].{w.pick('set', 'set', 'add')}({row})"] * 3,
        f"lax.dynamic_update_slice(c, {w.array(block, v.dtype)}, {corner})",
        f"lax.dynamic_update_slice(c, lax.dynamic_slice({source}, {corner}, {block}){w.pick('', ' + 1')}, {corner})",
        f"c.at[{_range(w, v.shape[0])}].{w.pick('set', 'add')}({w.scalar(v.dtype)})",
        f"jnp.roll(c, {w.pick(1, 'i')}, 0)",
        f"lax.cond({w.pick('i % 2 == 0', 'i > 1', f'{w.integer(1)} > 0')}, lambda: {elementwise}, lambda: c)",
        f"lax.fori_loop(0, {w.pick(0, 2, 5)}, lambda j, c: c.at[j].add({source}[i]), c)",
    )


@form(10)
def loop(w, v):
    start = w.pick(0, 0, 0, 1, 2, -1, 5)
    stop = w.pick(start, start - 1, start + 1, start + 3, start + 5, start + 6, *v.shape[:1] * 3)
    kind = w.pick("fori", "fori", "while", "scan")
    first = w.pick(v, v, v, f"jnp.zeros_like({v})")
    if kind == "fori":
        return f"lax.fori_loop(np.int32({start}), np.int32({stop}), lambda i, c: {_step(w, v)}, {first})"
    if kind == "scan":
        row = type(v)("r", v.shape[1:], v.dtype)
        carried = w.pick(f"c {w.pick('+', '+', '*', '-')} r", "jnp.maximum(c, r)", "r", _elementwise(w, row, "c"))
        body = f"lambda c, r: ({carried}, {w.pick('c', 'r', carried, _elementwise(w, row, 'r'))})"
        return f"lax.scan({body}, {w.like(row)}, {v}, reverse={w.chance(0.3)})[{w.pick(0, 1)}]"
    stride = w.pick(1, 1, 2, 3, -1, -2)
    test, start, stop = (w.pick("<", "<="), start, stop) if stride > 0 else (w.pick(">", ">="), stop, start)
    count = w.pick("n + 2", "n + 1", "n - 3", "n + i", "i", "n * 2")
    body = f"lambda s: (lambda i, n, c: (i + {stride}, {count}, {_step(w, v)}))(*s)"
    state = f"(jnp.int32({w.integer(start)}), jnp.int32({w.integer(1)}), {first})"
    return f"lax.while_loop(lambda s: s[0] {test} {w.integer(stop)}, {body}, {state})[{w.pick(0, 1, 2, 2, 2)}]"


@form(3)
def branch(w, v):
    def arm():
        moved = "c" if not v.rank else f"c.at[{_range(w, v.shape[0])}].set({w.scalar(v.dtype)})"
        return f"lambda c: {w.pick('c', moved, _elementwise(w, v, 'c'), _elementwise(w, v, 'c'), w.like(v))}"

    if w.chance(0.3):
        return f"lax.switch({w.integer(w.randint(-1, 3))}, [{arm()}, {arm()}, {arm()}], {v})"
    test = w.pick(f"{v}.sum() > 0", f"{_condition(w, v)}.any()", f"jnp.int32({w.integer(w.pick(0, 1))}) > 0")
    return f"lax.cond({test}, {arm()}, {arm()}, {v})"
