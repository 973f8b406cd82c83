"""Movies and pictures of fields. Nothing here opens a window or changes Matplotlib's back end."""

from wavesim.plot.arrows import vectors
from wavesim.plot.errors import PlotError
from wavesim.plot.fields import compare, field, slices
from wavesim.plot.graphs import graph
from wavesim.plot.movies import animate, painter
from wavesim.plot.records import gather, spacetime, traces
from wavesim.plot.sheets import figure, stills
from wavesim.plot.styles import Colors
from wavesim.plot.summaries import describe
from wavesim.plot.water import Water

__all__ = [
    "Colors",
    "PlotError",
    "Water",
    "animate",
    "compare",
    "describe",
    "field",
    "figure",
    "gather",
    "graph",
    "painter",
    "slices",
    "spacetime",
    "stills",
    "traces",
    "vectors",
]
