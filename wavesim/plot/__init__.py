"""Movies and pictures of fields. Nothing here opens a window or changes Matplotlib's back end."""

from wavesim.plot.errors import PlotError
from wavesim.plot.movies import animate
from wavesim.plot.sheets import figure, stills
from wavesim.plot.styles import Colors
from wavesim.plot.water import Water

__all__ = ["Colors", "PlotError", "Water", "animate", "figure", "stills"]
