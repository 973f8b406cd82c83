"""The errors that wavesim raises for a mistake in the program or its input."""

__all__ = [
    "DTypeError",
    "DeviceError",
    "GradientError",
    "RankError",
    "ShapeError",
    "TracingError",
    "WavesimError",
]


class WavesimError(Exception):
    """Base of every error that names a user's mistake and the way out."""

    # Whether a compiled function that raises this should run again uncompiled, to say more.
    clearer_uncompiled = False


class ShapeError(WavesimError, ValueError):
    """Shapes that do not fit together."""


class DTypeError(WavesimError, TypeError):
    """A data type that the operation does not take."""


class TracingError(WavesimError, TypeError):
    """Python code that cannot become part of a compiled function."""


class GradientError(WavesimError, ValueError):
    """A derivative that does not exist or would be lost."""


class DeviceError(WavesimError, ValueError):
    """A device that is missing or full, or tensors that are on different ones."""


class RankError(WavesimError, RuntimeError):
    """MPI ranks that cannot start, or that have stopped running the same program."""
