"""What a fit raises, and what it takes for a failed trial."""

from wavesim.errors import WavesimError


class FitError(WavesimError, ValueError):
    """A fit that was described wrongly, or that cannot start."""


# Values that a model refuses, such as an unstable speed, raise one of these. Once the start has
# been evaluated the program is known to be sound, so they only mean that a step went too far.
FAILED_TRIAL = (ArithmeticError, ValueError)
