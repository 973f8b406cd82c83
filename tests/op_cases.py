"""A table of cases that reaches every op, each written once for wavesim and NumPy."""

import types

import numpy as np
import pytest
import scipy.signal

import wavesim as ws
from wavesim.ops.elementwise import PUBLIC

RNG = np.random.default_rng(1)


def normal(*shape):
    return RNG.standard_normal(shape)


def between(low, high, *shape):
    return RNG.uniform(low, high, shape)


def whole(*shape, dtype=np.int64):
    return RNG.integers(-9, 10, shape).astype(dtype)


def changed(x, index, value, add=False):
    if isinstance(x, ws.Tensor):
        return x.at[index].add(value) if add else x.at[index].set(value)
    x = x.copy()
    np.add.at(x, index, value) if add else x.__setitem__(index, value)
    return x


def parts(xp, values):
    return [part for z in values for part in (xp.real(z), xp.imag(z))]


def python_scan(f, carry, xs, reverse=False):
    ys = [None] * len(xs)
    for row in range(len(xs))[:: -1 if reverse else 1]:
        carry, ys[row] = f(carry, xs[row])
    return carry, np.stack(ys)


def python_while(keep_going, body, carry):
    while keep_going(carry):
        carry = body(carry)
    return carry


# NumPy under our names, with plain Python for what it lacks.
NUMPY = types.SimpleNamespace(
    **vars(np)
    | {
        "convolve": scipy.signal.convolve,
        "correlate": scipy.signal.correlate,
        "scan": python_scan,
        "while_loop": python_while,
        "cond": lambda flag, yes, no, *operands: (yes if flag else no)(*operands),
        "map": lambda function, xs: np.stack([function(x) for x in xs]),
        "custom_gradient": lambda function: lambda *arguments: function(*arguments)[0],
        "stop_gradient": lambda value: value,
        "function": lambda function: function,
        "ensure": lambda value, *_: value,
    }
)
DOMAINS = dict.fromkeys(["sqrt", "log", "log1p", "log2", "log10"], (0.2, 3))
DOMAINS |= dict.fromkeys(["asin", "acos", "atanh", "tan"], (-0.8, 0.8)) | {"acosh": (1.2, 3)}
DOMAINS["divide"] = (0.5, 3)  # Differences are no reference beside a pole.
PICK, REPEATS = np.array([3, 0, -1]), np.array([1, 3, 1, 1])
CROSS = np.array([[0, 1.0, 0], [2, -4, -2], [0, 1, 0.5]])


def elementwise_cases():
    for op in PUBLIC:
        shapes = [(3, 19), (19,)][: op.function.nin]
        if op.name.startswith(("bitwise", "logical")):
            arguments = [whole(*shape) for shape in shapes]
        else:
            arguments = [between(*DOMAINS.get(op.name, (-3, 3)), *shape) for shape in shapes]
        yield op.name, lambda xp, *xs, name=op.name: getattr(xp, name)(*xs), *arguments


def padding_cases():
    for mode in ("constant", "edge", "wrap", "reflect", "symmetric"):
        yield f"pad {mode}", lambda xp, x, m=mode: xp.pad(x, ((2, 1), (0, 3)), m), normal(4, 19)
        yield f"wide pad {mode}", lambda xp, x, m=mode: xp.pad(x, 5, m), normal(2, 3)


def convolution_cases():
    for mode in ("full", "same", "valid"):
        yield f"stencil {mode}", lambda xp, x, m=mode: xp.convolve(x, CROSS, m), normal(25, 38)
        yield f"kernel {mode}", lambda xp, x, k, m=mode: xp.correlate(x, k, m), normal(9), normal(4)
        yield f"swapped {mode}", lambda xp, x, k, m=mode: xp.convolve(x, k, m), normal(2), normal(5)


# fmt: off
CASES = [
    *elementwise_cases(), *padding_cases(), *convolution_cases(),
    ("pow", lambda xp, x, y: x**y, between(0.5, 2, 3, 5), normal(5)),
    ("whole powers", lambda xp, x: x**2 + x**5 + x**-2 + x**0.5 + x**0 + 2**x, between(0.5, 2, 7)),
    ("where", lambda xp, x, y: xp.where(x > y, x * x, y), normal(4, 21), normal(21)),
    ("clip", lambda xp, x: xp.clip(x, -0.5, 0.7) ** 2, normal(30)),
    ("sinc", lambda xp, x: xp.sinc(x), np.array([0, 1e-9, 0.1, 0.159, 0.16, -2.3])),
    ("round", lambda xp, x: xp.round(x, 1), normal(9)),
    ("integers", lambda xp, a, b: (a // b, a % b, a * b - a, abs(a), a ** abs(b), a / 4, a * 0.1),
     whole(40, dtype=np.int32), whole(40, dtype=np.int32)),
    ("unsigned", lambda xp, a, b: (a // b, a - b, a >> b, a < b, xp.sum(a), xp.sign(a)),
     whole(40, dtype=np.uint8), whole(40, dtype=np.uint8)),
    ("bools", lambda xp, a, b: (a + b, a * b, ~a, a ^ b, a > b, xp.sum(a), xp.any(a), xp.all(b)),
     normal(3, 40) > 0, normal(40) > 0),
    ("astype", lambda xp, x: [x.astype(t) for t in (bool, np.int16, np.int64)], 9 * normal(20)),
    ("sum", lambda xp, x: [xp.sum(x**3, a) for a in (None, 0, 1, 2, (0, 2))], normal(3, 4, 21)),
    ("large sum", lambda xp, x: [xp.sum(x**3, a) for a in (None, 0, 1, (0, 2))], normal(9, 20, 31)),
    ("mean", lambda xp, x: (xp.mean(x, 1, keepdims=True), xp.std(x, 0, ddof=1)), normal(4, 5)),
    ("extremes", lambda xp, x: (xp.max(x * x, 0), xp.min(x * x), xp.max(x, -1)), normal(5, 37)),
    ("positions", lambda xp, x: (xp.argmax(x), xp.argmin(x, 0), xp.argmax(x, 1)), normal(5, 37)),
    ("prod", lambda xp, x: (xp.prod(x, 1), xp.prod(x[0])), changed(normal(2, 5), (1, 1), 0)),
    ("cumsum", lambda xp, x: xp.cumsum(x * x, 1), normal(3, 6)),
    ("cumsum of layers", lambda xp, x: xp.cumsum(x, 1), normal(30, 3, 40)),
    ("empty", lambda xp, x: (xp.sum(x[:0] * 2), x[:, :0] + 1, xp.concat([x[:0], x])), normal(3, 4)),
    ("slices", lambda xp, x: (x[1:, ::-1], x[::2, 1::3], x[-1], x[..., None, 2], x[2, 3]),
     normal(5, 40)),
    ("transpose", lambda xp, x: xp.transpose(x * x, (2, 0, 1)), normal(19, 3, 4)),
    ("reshape", lambda xp, x: xp.reshape(x * x, (-1, 2)) * 2, normal(3, 70)),
    ("broadcast", lambda xp, x: xp.broadcast_to(x, (2, 3, 5)), normal(3, 1)),
    ("roll", lambda xp, x: (xp.roll(x, (1, -2), (0, 1)), xp.roll(x, 7)), normal(30, 35)),
    ("join", lambda xp, x, y: (xp.concat([x, y * y, x], 1), xp.stack([x, y], -1)),
     normal(3, 5), normal(3, 5)),
    ("stack many", lambda xp, x: xp.stack([x[k] * x[k + 1] for k in range(10)]), normal(11)),
    ("pad values", lambda xp, x, v: xp.pad(x, 1, constant_values=v), normal(2, 3), normal(2, 2)),
    ("diff", lambda xp, x: xp.diff(x, 2, 0) * xp.flip(x[2:]), normal(6, 3)),
    ("set slice", lambda xp, x, v: changed(x, np.s_[1:-1, 2:], v * v), normal(5, 6), normal(4)),
    ("set strided", lambda xp, x, v: changed(x, np.s_[::-2, 1::3], v), normal(5, 9), normal(3)),
    ("add patch", lambda xp, x, v: 2 * changed(x * x, np.s_[12:15, 11:13], v, add=True) - x,
     normal(30, 31), normal(3, 2)),
    ("shift patch", lambda xp, x: changed(x, np.s_[12:15, 11:13], x[11:14, 10:12]), normal(30, 31)),
    ("gather", lambda xp, x, i: (x[i], x[:, i], x[i, i], x[i[:, None], 1:, i], x[i[0]]),
     normal(4, 5, 19), PICK),
    ("mask", lambda xp, x: x[CROSS > 0], normal(3, 3)),
    ("scatter", lambda xp, x, v, i: (changed(x, i, v), changed(x, (i, i), v[0], add=True)),
     normal(5, 4), normal(4, 4), REPEATS),
    ("set mask", lambda xp, x: changed(x, x > 0, 2.0), normal(4, 5)),
    ("interp", lambda xp, x, p, f: xp.interp(x, p, f),
     between(-1, 6, 20), np.arange(6.0), normal(6)),
    ("searchsorted", lambda xp, a, v: [xp.searchsorted(a, v, s) for s in ("left", "right")],
     np.sort(whole(11)), whole(30)),
    ("matmul", lambda xp, a, b: (a @ b, a[0, 0] @ b, a @ b[:, 0], xp.outer(b, b)),
     normal(2, 3, 4), normal(4, 5)),
    ("large matmul", lambda xp, a, b: (a * a) @ b, normal(40, 70), normal(70, 33)),
    ("large kernel", lambda xp, x, k: xp.convolve(x, k, "same"), normal(20, 21), normal(8, 9)),
    ("creation", lambda xp, a: (xp.linspace(a, 2, 5), xp.arange(1, 9, 3) * a, xp.eye(2, 3) + a,
                                xp.full((2,), a), *xp.meshgrid(xp.arange(2), xp.ones(3) * a)),
     normal()),
    ("complex", lambda xp, a, b: parts(xp, [(z := a + 1j * b) * z[0] - 2j, xp.exp(z) / (z - 4),
        xp.conj(z) ** 2, abs(z), xp.sign(z), xp.angle(z), z @ z.T, xp.sum(z, 0), xp.var(z),
        xp.where(z == z[0], 1j, z), xp.pad(z, 1, "wrap"), z[:, PICK], z.astype(np.complex64) != 0]),
     normal(2, 5), normal(2, 5)),
    ("complex functions", lambda xp, a, b: parts(xp, [f(a + 1j * b) for f in (
        xp.sqrt, xp.log, xp.sin, xp.tanh, xp.asinh, xp.acosh, xp.atan, lambda z: z**z)]),
     between(-0.9, 0.9, 5), between(0.2, 0.8, 5)),
    ("complex kernel", lambda xp, a, b: parts(xp, [xp.convolve(a + 1j * b, CROSS * (1 - 2j)),
        xp.correlate(a, a + 1j * b), xp.correlate(a[:2, :2], 1j * b[:2, :2])]),
     normal(8, 7), normal(8, 7)),
    ("complex loop", lambda xp, a, xs: parts(xp, xp.scan(
        lambda z, x: (xp.fft.ifft(xp.exp(1j * x) * z * abs(z)), z * x), a + 0.5j, xs)),
     normal(4), normal(3, 4)),
    ("fft", lambda xp, x: parts(xp, [xp.fft.fft(x, 7, 0), xp.fft.rfft(x), xp.fft.rfft(x, 5),
        xp.fft.irfft(x * (1 + 2j)), xp.fft.irfft(x * (1 - 1j), 5, 0, "ortho")]), normal(3, 6)),
    ("fft of several axes", lambda xp, x: parts(xp, [
        xp.fft.irfftn(xp.fft.rfftn(x, axes=axes) * (1 + 2j) * x[:1, :1, :1], axes=axes)
        for axes in ((0, 1, 2), (2, 0))] + [xp.fft.ifft2(xp.fft.fftn(x, norm="ortho") ** 2)]),
     normal(4, 3, 5)),
    ("spectral loop", lambda xp, u, xs: xp.scan(lambda u, x: (xp.fft.irfftn(
        xp.fft.rfftn(xp.sin(u), axes=(1, 0)) * (x + 1j * u[:3]), u.shape[::-1], (1, 0)), x), u, xs),
     normal(4, 5), normal(3)),
    ("matrix and vector", lambda xp, a, x, y: (a @ x, y @ a, a.T @ y, x @ a.T, a[:, :1] @ x[None]),
     normal(190, 180), normal(180), normal(190)),
    ("logaddexp", lambda xp, x, y: (xp.logaddexp(x, y), xp.logaddexp(x, x), xp.signbit(x)),
     normal(9), 400 * normal(9)),
    ("sort", lambda xp, x: (xp.sort(x, 0) * x, xp.argsort(x), xp.median(x)), normal(4, 5)),
    ("solve", lambda xp, a, b: (xp.linalg.solve(a + 3 * xp.eye(3), b), xp.linalg.det(a),
                                xp.linalg.cholesky(a + 5 * xp.eye(3))), normal(2, 3, 3), normal(3)),
    ("factors", lambda xp, a: [y**2 for m in (a, a.T) for y in (
        *xp.linalg.svd(m, False), *xp.linalg.qr(m), xp.linalg.pinv(m), *xp.linalg.eigh(m[:2, :2]))],
     normal(3, 2)),
    ("custom", lambda xp, x, k: xp.custom_gradient(
        lambda x, k: (y := xp.exp(xp.stop_gradient(k * x)), lambda g: (g * y * k, (g * y) @ x))
    )(x, k), normal(4), np.array(0.3)),
    ("ensure", lambda xp, x: xp.ensure(x * x, xp.all(x < 99), "{}", x), normal(3)),
    ("scan", lambda xp, c, xs: xp.scan(lambda c, x: (xp.sin(c) * x + xs[0], c * x), c, xs),
     normal(3), normal(5, 3)),
    ("reverse scan", lambda xp, c, xs: xp.scan(lambda c, x: (c * x, c), c, xs, reverse=True),
     normal(), normal(4)),
    ("points in a loop", lambda xp, a: xp.scan(
        lambda u, x: (changed(0.9 * u, (REPEATS, REPEATS), x * x, add=True), u[PICK, PICK]),
        xp.ones((190, 180)), a)[1], normal(3, 4)),
    ("while", lambda xp, x, k: xp.while_loop(lambda x: x < 9, lambda x: x * x * k, x),
     np.array(1.3), np.array(1.1)),
    ("cond", lambda xp, x: [xp.cond(s * x[0] > 0, xp.sin, lambda y: y * x, x) for s in (1, -1)],
     normal(4)),
    ("map", lambda xp, x: xp.map(lambda row: xp.sin(row * x[0]), x), normal(3, 4)),
    ("call", lambda xp, x: xp.function(lambda y: xp.exp(y) * x)(x * x), normal(4)),
]
# fmt: on
every_case = pytest.mark.parametrize("case", CASES, ids=[case[0] for case in CASES])


class Checked:
    """A case as a function of its floating-point arguments, with random directions."""

    def __init__(self, case):
        _, self.function, *self.arguments = case
        self.floats = [x for x in self.arguments if x.dtype.kind == "f"]
        rng = np.random.default_rng(2)
        self.first, self.second = (
            [rng.standard_normal(x.shape) for x in self.floats] for _ in "12"
        )
        self.weights = [rng.standard_normal(y.shape) for y in self.outputs(self.floats)]

    def results(self, floats):
        given = iter(floats)
        arguments = [next(given) if x.dtype.kind == "f" else x for x in self.arguments]
        return ws.tree.leaves(self.function(ws, *map(ws.asarray, arguments)))

    def outputs(self, floats):
        return [y for y in self.results(floats) if y.dtype.kind == "f"]

    def value(self, floats):
        pairs = zip(self.outputs(floats), self.weights, strict=True)
        return sum((ws.sum(ws.sin(y) * w) for y, w in pairs), 0.0)

    def everything(self, floats):
        return (
            self.results(floats),
            ws.grad(self.value)(floats),
            forward(self.value, self.first)(floats),
        )


def forward(function, direction):
    return lambda xs: ws.jvp(function, (xs,), (direction,))[1]
