"""What a simulation raises and warns of."""

from wavesim.errors import WavesimError


class SetupError(WavesimError, ValueError):
    """A grid, equation or run that was described wrongly."""


class StabilityError(WavesimError, ValueError):
    """A time step with which the run cannot stay stable."""


class BlowUpError(StabilityError, FloatingPointError):
    """A run whose state stopped being finite."""

    clearer_uncompiled = True  # Python can then search for the step and the place.


class AccuracyWarning(UserWarning):
    """A set-up that runs, but whose result should not be trusted."""
