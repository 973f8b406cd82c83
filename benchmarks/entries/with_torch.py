"""`torch.compile`. On a GPU the whole run is one CUDA graph, so Python launches nothing."""

import torch
from job import Job


def pond(problem, *, unroll, tune, device):
    """Each compiled call takes `unroll` steps. With `tune`, Inductor searches for block sizes."""

    def advance(u, ut):
        for _ in range(unroll):
            padded = torch.nn.functional.pad(u, (1, 1, 1, 1))
            u, ut = problem.advance(u, ut, problem.sliced(padded))
        return u, ut

    calls, rest = divmod(problem.steps, unroll)
    if rest:
        raise ValueError(f"unroll={unroll} does not divide {problem.steps} steps.")
    torch.compiler.reset()
    # Tracing first makes constants of the problem's NumPy values, which Dynamo would not.
    compiled = torch.compile(
        torch.fx.symbolic_trace(advance),
        fullgraph=True,
        dynamic=False,
        options={"coordinate_descent_tuning": tune},
    )
    start = [torch.as_tensor(field, device=device) for field in (problem.u, problem.ut)]
    compiled(*compiled(*start))  # Nothing may compile or tune during the capture.

    def ripple():
        state = start
        for _ in range(calls):
            state = compiled(*state)
        return state[0]

    return Job(ripple if device == "cpu" else _captured(ripple))


def _captured(function):
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        answer = function()

    def replay(keep_inputs_alive=function):
        graph.replay()
        return answer

    return replay
