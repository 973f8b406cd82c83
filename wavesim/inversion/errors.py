"""What the tools for inversion raise."""

from wavesim.errors import WavesimError


class InversionError(WavesimError, ValueError):
    """A misfit, filter, penalty or stage that was described wrongly."""
