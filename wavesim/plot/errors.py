"""The error of drawing."""

from wavesim.errors import WavesimError


class PlotError(WavesimError, ValueError):
    """Data or options that cannot be drawn."""
