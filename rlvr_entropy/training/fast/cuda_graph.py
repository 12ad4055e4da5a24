"""A decoding step replayed as a CUDA graph. Launching its kernels one by one takes longer than they run."""

from collections.abc import Callable

import torch


class CudaGraphStep:
    """Each call takes the step once. The step must keep its state in tensors that it changes in place."""

    def __init__(self, step: Callable[[], None]) -> None:
        self._step = step
        self._graph: torch.cuda.CUDAGraph | None = None

    def __call__(self) -> None:
        if self._graph is not None:
            self._graph.replay()
            return
        self._step()  # which also lets libraries set themselves up for its shapes
        self._graph = torch.cuda.CUDAGraph()
        # Recording runs nothing. Other threads, such as NCCL's watchdog, may go on using CUDA meanwhile.
        with torch.cuda.graph(self._graph, capture_error_mode="thread_local"):
            self._step()
