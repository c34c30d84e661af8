"""Training of `EluNetwork`: the only module that imports PyTorch."""

from collections.abc import Iterator

import numpy as np
import torch
from torch.nn import functional

_CHECK_EVERY = 25  # steps
_AVERAGING = 0.05  # the weight of each step in the running average of the weights
_FINISHING_SHARE = 1 / 3  # of all steps
_GPU_WORTHWHILE = 5e7  # weights x points in a step; below it, launching kernels costs more


def _usable(device: str) -> torch.device:
    try:
        return torch.empty(0, device=device).device
    except (RuntimeError, AssertionError) as error:  # a build without CUDA asserts
        raise ValueError(
            f"device is {device!r}, which PyTorch cannot use here; give 'auto' or 'cpu'."
        ) from error


class Trainer:
    """Holds all weights in one vector, so that a step of the optimiser is a few operations."""

    def __init__(
        self,
        layers: list[np.ndarray],
        inputs: np.ndarray,
        targets: np.ndarray,
        rng: np.random.RandomState,
        *,
        loss: str,
        batch_size: int,
        device: str,
    ) -> None:
        flat = np.concatenate([layer.ravel() for layer in layers])
        if device == "auto":
            large = len(flat) * min(batch_size, len(inputs)) >= _GPU_WORTHWHILE
            device = "cuda" if large and torch.cuda.is_available() else "cpu"
        self.device = _usable(device)
        self.weights, self.inputs, self.targets = (
            torch.tensor(array, dtype=torch.float32, device=self.device)
            for array in (flat, inputs, targets)
        )
        self.shapes = [layer.shape for layer in layers]
        self.sizes = [size for rows, width in self.shapes for size in ((rows - 1) * width, width)]
        self.measure = {"mae": functional.l1_loss, "mse": functional.mse_loss}[loss]
        self.batch_size, self.rng, self.steps = batch_size, rng, 0
        self.optimiser = torch.optim.NAdam([self.weights.requires_grad_()])

    def train(
        self, held_out: np.ndarray, rate: float, max_steps: int, patience: int
    ) -> list[np.ndarray]:
        finishing = max_steps
        if held_out.any():
            limit = int(max_steps * (1 - _FINISHING_SHARE))
            useful = self._stop_early(held_out, rate, limit, patience)
            finishing = round(useful * _FINISHING_SHARE / (1 - _FINISHING_SHARE))
        batches = self._batches(np.arange(len(held_out)))
        for falling in np.linspace(rate, 0, finishing, endpoint=False):
            self._step(next(batches), float(falling))
        flat = self.weights.detach().cpu().numpy().astype(float)
        if not np.isfinite(flat).all():
            raise ValueError(f"Training diverged at learning_rate={rate}; give a smaller one.")
        parts = np.split(flat, np.cumsum([rows * width for rows, width in self.shapes])[:-1])
        return [part.reshape(shape) for part, shape in zip(parts, self.shapes, strict=True)]

    def _stop_early(self, held_out: np.ndarray, rate: float, limit: int, patience: int) -> int:
        """Leave the weights at their best on the held-out rows; return the steps that took.

        Under an absolute loss the weights jitter for ever, so their running average is judged.
        """
        batches = self._batches(np.flatnonzero(~held_out))
        rows = torch.as_tensor(np.flatnonzero(held_out), device=self.device)
        average = self.weights.detach().clone()
        best, best_loss, best_step = average.clone(), np.inf, 0
        while self.steps < min(limit, best_step + patience):
            self._step(next(batches), rate)
            average.lerp_(self.weights.detach(), max(_AVERAGING, 1 / self.steps))
            if self.steps % _CHECK_EVERY == 0 or self.steps in (1, limit):
                loss = self._loss(average, rows).item()
                if loss < best_loss:
                    best, best_loss, best_step = average.clone(), loss, self.steps
        self.weights.detach().copy_(best)
        return best_step

    def _batches(self, rows: np.ndarray) -> Iterator[torch.Tensor]:
        while True:
            shuffled = torch.as_tensor(self.rng.permutation(rows), device=self.device)
            yield from shuffled.tensor_split(-(-len(rows) // self.batch_size))

    def _step(self, rows: torch.Tensor, rate: float) -> None:
        self.optimiser.param_groups[0]["lr"] = rate
        self.weights.grad = None
        with torch.enable_grad():
            self._loss(self.weights, rows).backward()
        self.optimiser.step()
        self.steps += 1

    def _loss(self, weights: torch.Tensor, rows: torch.Tensor) -> torch.Tensor:
        z, parts = self.inputs[rows], weights.split(self.sizes)
        for depth, (matrix, bias) in enumerate(zip(parts[::2], parts[1::2], strict=True)):
            z = torch.addmm(bias, functional.elu(z) if depth else z, matrix.view(-1, len(bias)))
        return self.measure(z, self.targets[rows])
