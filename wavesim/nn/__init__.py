"""Layers, losses and models, with the names that Keras gives them."""

from wavesim.nn import activations, losses
from wavesim.nn.activations import (
    elu,
    leaky_relu,
    log_softmax,
    relu,
    sigmoid,
    silu,
    softmax,
    softplus,
    tanh,
)
from wavesim.nn.convolution import Conv, Conv1D, Conv2D, Conv3D
from wavesim.nn.layer import Layer
from wavesim.nn.layers import Dense, Dropout, Embedding, Flatten
from wavesim.nn.model import History, Input, Model, Sequential
from wavesim.nn.module import Module
from wavesim.nn.recurrent import GRU, LSTM, RNN, GRUCell, LSTMCell, SimpleRNN, SimpleRNNCell

__all__ = [
    "GRU",
    "LSTM",
    "RNN",
    "Conv",
    "Conv1D",
    "Conv2D",
    "Conv3D",
    "Dense",
    "Dropout",
    "Embedding",
    "Flatten",
    "GRUCell",
    "History",
    "Input",
    "LSTMCell",
    "Layer",
    "Model",
    "Module",
    "Sequential",
    "SimpleRNN",
    "SimpleRNNCell",
    "activations",
    "elu",
    "leaky_relu",
    "log_softmax",
    "losses",
    "relu",
    "sigmoid",
    "silu",
    "softmax",
    "softplus",
    "tanh",
]
