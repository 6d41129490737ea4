"""The one place that warms up, compiles, records and replays a training step.

Launching a step's kernels from Python takes far longer than running them. So a step of fixed
shape is recorded once as a CUDA graph, and each later step only refills its inputs.
"""

import logging
import warnings
from collections.abc import Generator, Iterable, Iterator
from contextlib import contextmanager
from functools import cache
from typing import Any
from weakref import WeakSet

import numpy as np
import torch
from torch import Tensor

from lmvcat.contract.method import name_of
from lmvcat.errors import SpoiledProcessError, explained
from lmvcat.training.batch import Batch, NotFixed, PaddedBatch, TrainingRows
from lmvcat.training.devices import to_device
from lmvcat.training.held import python_state
from lmvcat.training.hooks import Hooks, is_built_in
from lmvcat.training.params import loop_setting
from lmvcat.training.step import Losses, Rates, compute_losses, draw, packed_steps, take_step
from lmvcat.training.weights import is_large

logger = logging.getLogger("lmvcat")

# Compiling takes 10 to 60 s. It saves about 2 ms of a large network's step, and a tenth of that of
# a small one's.
_STEPS_THAT_REPAY_COMPILING = {"large": 10_000, "small": 100_000}
_MOST_COMPILATIONS = 256  # in one process, for all its methods and shapes; torch's default is 8
_UNCOMPILABLE: WeakSet[type] = WeakSet()  # methods that this process does not try again


def give_up_replay(method: Hooks, reason: object) -> None:
    method.ran_with = {**method.ran_with, "replay": False, "compile": False}
    logger.warning(
        "%s trains without replay, which is slower on a GPU. Its step %s.",
        *(name_of(type(method)), reason),
    )


def check_optimizer(optimizer: torch.optim.Optimizer) -> None:
    """Refuse one that may count its steps on the host, where a graph would freeze the count."""
    is_torchs = type(optimizer).__module__.startswith("torch.optim.")
    for group in optimizer.param_groups:
        is_fused_sgd = isinstance(optimizer, torch.optim.SGD) and group["fused"]
        if not (is_torchs and ("capturable" in group or is_fused_sgd)):
            raise NotFixed(
                f"uses the optimiser {type(optimizer).__name__}. Use SGD with fused=True, or one "
                "of torch's that has the option `capturable`, such as AdamW"
            )


def repays_compiling(method: Hooks, steps: int) -> bool:
    return steps >= _STEPS_THAT_REPAY_COMPILING["large" if is_large(method.network) else "small"]


class Replay:
    """The fixed-shape steps of one stage of a fit. On a CPU they are taken with no graph."""

    def __init__(
        self, method: Hooks, train: TrainingRows, optimizer: torch.optim.Optimizer, epochs: int
    ) -> None:
        self.method, self.train, self.optimizer = method, train, optimizer
        sizes = train.batch_sizes(method.smallest_batch)
        compiles = loop_setting(method.params, "compile")
        if compiles == "auto":
            is_rehearsal = method.supervision and method.supervision.rehearsal_seconds
            can_repay = train.device.type == "cuda" and not is_rehearsal
            compiles = can_repay and repays_compiling(method, epochs * len(sizes))
        compiles = compiles and type(method) not in _UNCOMPILABLE
        method.ran_with = {**method.ran_with, "compile": compiles}
        self._full_size = sizes[0]  # the last batch is not worth compiling
        self._steps: dict[int, _Step] = {}  # by batch size
        self._rates = torch.zeros(len(optimizer.param_groups), device=train.device)
        self._state: dict[str, Any] | None = None

    def epoch(
        self, steps: Iterable[tuple[Batch, Rates]], is_first: bool
    ) -> Generator[Losses, None, None]:
        """Take an epoch's steps. Where one cannot be recorded, it and the rest are packed."""
        method, device = self.method, self.train.device
        batches, rates = zip(*steps, strict=True)
        indices = to_device(np.concatenate([batch.indices() for batch in batches]), device)
        by_step = indices.split([len(batch) for batch in batches])
        group_rates = [float(group["lr"]) for group in self.optimizer.param_groups]
        schedule = to_device(np.array(rates if rates[0] else [group_rates], np.float32), device)
        if self._python_state() != self._state:  # as when `after_epoch` has lowered a weight
            self._steps.clear()
        taken = 0
        with _rates_on_device(self.optimizer, self._rates):
            while taken < len(batches) and method.ran_with["replay"]:
                if taken < len(schedule):
                    self._rates.copy_(schedule[taken])
                try:
                    losses = self._step(batches[taken], by_step[taken], is_first and not taken)
                except NotFixed as reason:
                    give_up_replay(method, reason)
                else:
                    taken += 1
                    yield losses
        self._state = self._python_state()
        if not method.ran_with["replay"]:
            self._steps.clear()
            rest = zip(batches[taken:], rates[taken:], strict=True)
            yield from packed_steps(method, self.optimizer, rest)

    def _step(self, batch: Batch, indices: Tensor, is_first: bool) -> Losses:
        size, drawn = len(batch), draw(self.method, batch)
        if size not in self._steps:
            inputs = StepInputs(self.train, size, drawn)
            self._steps[size] = _Step(self.method, self.optimizer, inputs, size == self._full_size)
        self._steps[size].inputs.fill(indices, drawn)
        return self._steps[size].take(is_first)

    def _python_state(self) -> dict[str, Any] | None:
        """Return what a user's `after_epoch` may change, and a graph would freeze."""
        kind = type(self.method)
        if is_built_in(kind) or kind.after_epoch is Hooks.after_epoch:
            return None
        return python_state(self.method)


class StepInputs:
    """The tensors that a fixed step reads. They are refilled in place."""

    def __init__(self, train: TrainingRows, size: int, drawn: dict[str, Tensor]) -> None:
        self.train, device = train, train.device
        self._indices = torch.zeros(size, 1 + len(train.tables), dtype=torch.int64, device=device)
        self._drawn = {
            n: torch.zeros(t.shape, dtype=t.dtype, device=device) for n, t in drawn.items()
        }

    def fill(self, indices: Tensor, drawn: dict[str, Tensor]) -> None:
        now, first = ({n: (t.shape, t.dtype) for n, t in d.items()} for d in (drawn, self._drawn))
        if now != first:
            raise NotFixed("gets other names, shapes or types from `draw` than the first step did")
        self._indices.copy_(indices)
        for name, tensor in drawn.items():
            self._drawn[name].copy_(tensor, non_blocking=True)

    def batch(self) -> PaddedBatch:
        return PaddedBatch(self.train, self._indices, dict(self._drawn))


class _Step:
    """The step for one batch size.

    On a GPU its first call warms up, its second is watched, its third is recorded, and all later
    ones replay. Each of them is a real step.
    """

    def __init__(
        self, method: Hooks, optimizer: torch.optim.Optimizer, inputs: StepInputs, is_full: bool
    ) -> None:
        self.inputs, self._method, self._optimizer = inputs, method, optimizer
        self._device, self._calls = inputs.train.device, 0
        self._compute: Any = compute_losses
        self._must_compile = is_full and method.ran_with["compile"]
        self._graph: torch.cuda.CUDAGraph | None = None

    def take(self, is_first: bool) -> Losses:
        if self._must_compile and is_first:  # a fit's first step may set things up from the data
            self._run()
            return self._losses()
        if self._must_compile:
            self._compile_and_run()
        elif self._calls == 0 or self._device.type != "cuda":
            self._run()
        elif self._calls == 1:
            self._watch_and_run()
        else:
            self._graph = self._graph or self._record()
            self._graph.replay()
        self._calls += 1
        return self._losses()

    def _run(self) -> None:
        losses = take_step(self._method, self._optimizer, self.inputs.batch(), None, self._compute)
        self._names, self._values = list(losses), torch.stack(list(losses.values()))

    def _losses(self) -> Losses:
        return dict(zip(self._names, self._values.clone().unbind(), strict=True))

    def _compile_and_run(self) -> None:
        method, self._must_compile = self._method, False
        try:
            self._compute = _compiled_losses()
            with torch._dynamo.config.patch(recompile_limit=_MOST_COMPILATIONS):
                self._run()
        except torch.OutOfMemoryError:
            raise
        except Exception as error:
            self._compute = compute_losses
            method.network.zero_grad()
            self._run()  # an error of the step itself is raised again here
            _UNCOMPILABLE.add(type(method))
            method.ran_with = {**method.ran_with, "compile": False}
            logger.warning(
                "%s trains without torch.compile, which failed: %s. params.compile=false skips it.",
                *(name_of(type(method)), explained(error).rstrip(".")),
            )

    def _watch_and_run(self) -> None:
        """Find a step that waits for the GPU now, since recording one can spoil the process."""
        before = torch.cuda.get_sync_debug_mode()
        with warnings.catch_warnings(record=True, action="always") as caught:
            torch.cuda.set_sync_debug_mode("warn")
            try:
                self._run()
            finally:
                torch.cuda.set_sync_debug_mode(before)
        if waits := [w for w in caught if "called a synchronizing" in str(w.message)]:
            place = f"{waits[0].filename.rpartition('/')[2]}, line {waits[0].lineno}"
            give_up_replay(self._method, f"waits for the GPU [{place}]")

    def _record(self) -> "torch.cuda.CUDAGraph":
        graph, stream = torch.cuda.CUDAGraph(), _recording_stream(self._device)
        with torch.cuda.device(self._device):
            try:
                with torch.cuda.graph(graph, stream=stream, capture_error_mode="thread_local"):
                    self._run()  # recorded, and not run
            except Exception as error:
                _require_sound_process(self._device, error)
                self._method.network.zero_grad()
                raise NotFixed(f"could not be recorded: {explained(error).rstrip('.')}") from None
        return graph


def _compiled_losses() -> Any:
    # Left alone, the compiler times several orders of a sum, and another run may pick another.
    options: dict[str, Any] = {"deterministic": True}
    return torch.compile(compute_losses, dynamic=False, fullgraph=True, options=options)


@cache
def _recording_stream(device: torch.device) -> "torch.cuda.Stream":
    """Return one stream for each GPU. Torch's own lies on whichever GPU recorded first."""
    return torch.cuda.Stream(device)


def _require_sound_process(device: torch.device, cause: Exception) -> None:
    try:
        torch.rand(1, device=device).item()
    except RuntimeError:
        raise SpoiledProcessError(
            f"Recording the step as a CUDA graph failed ({explained(cause)}), and this process can "
            "no longer use the GPU. Start it again with params.replay=false."
        ) from cause


@contextmanager
def _rates_on_device(optimizer: torch.optim.Optimizer, rates: Tensor) -> Iterator[None]:
    """Hold the learning rates as tensors during an epoch, since a graph would freeze a float."""
    groups = optimizer.param_groups
    before = [{k: v for k, v in group.items() if k in ("lr", "capturable")} for group in groups]
    for group, rate in zip(groups, rates.unbind(), strict=True):
        group["lr"] = rate
        if "capturable" in group and rates.is_cuda:
            group["capturable"] = True
    try:
        yield
    finally:
        for group, values in zip(groups, before, strict=True):
            group.update(values)
