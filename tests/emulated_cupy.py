"""NumPy held to CuPy's terms, for the ops that the GPU's stand-in leaves to a library."""

import functools
import inspect
import types

import numpy as np


def _plain(value):
    if isinstance(value, list | tuple):
        return [*map(_plain, value)] if isinstance(value, list) else (*map(_plain, value),)
    assert type(value) is not np.ndarray, "CuPy does not mix its arrays with the host's"
    return value.view(np.ndarray) if isinstance(value, Array) else value


def asarray(value, dtype=None):
    return np.asarray(value, dtype).view(Array)


def _called(function, theirs, /, *arguments, **options):
    if inspect.isfunction(theirs):
        inspect.signature(theirs).bind(*arguments, **options)
    result = function(*_plain(arguments), **{key: _plain(x) for key, x in options.items()})
    return tuple(map(asarray, result)) if isinstance(result, tuple) else asarray(result)


def _in_cupy(path):
    import cupy

    return functools.reduce(getattr, path.split(".")[1:], cupy)


class Array(np.ndarray):
    """A NumPy function takes it only if CuPy has one of that name, with those parameters."""

    def __array_function__(self, function, kinds, arguments, options):
        theirs = _in_cupy(f"{function.__module__}.{function.__name__}")
        return _called(function, theirs, *arguments, **options)

    def __array_ufunc__(self, function, method, *arguments, **options):
        theirs = _in_cupy(f"numpy.{function.__name__}")
        return _called(getattr(function, method), theirs, *arguments, **options)


def _irfft(x, n, axis, norm):
    """cuFFT leaves the result undefined unless the first bin and any Nyquist bin are real."""
    assert not np.take(x, [0, 0 if n % 2 else n // 2], axis).imag.any()
    return np.fft.irfft(x, n, axis, norm)


xp = types.SimpleNamespace(**vars(np))
xp.asarray, xp.ascontiguousarray = asarray, lambda x: asarray(np.ascontiguousarray(x))
xp.fft = types.SimpleNamespace(**vars(np.fft) | {"irfft": _irfft})
xp.zeros = lambda *given: asarray(np.zeros(*given))
