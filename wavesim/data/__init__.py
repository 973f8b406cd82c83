"""Input pipelines, with the names that `tf.data` gives them. Nothing is ever downloaded."""

from wavesim.data.dataset import AUTOTUNE, Dataset
from wavesim.data.sources import pad_sequences
from wavesim.data.stage import DataError

__all__ = ["AUTOTUNE", "DataError", "Dataset", "pad_sequences"]
