"""A fully connected network of exponential linear units (Jian et al. 2017, section 2.1)."""

from itertools import pairwise
from numbers import Integral, Real
from typing import Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, MultiOutputMixin, RegressorMixin
from sklearn.utils import check_random_state, check_scalar
from sklearn.utils.validation import check_is_fitted, validate_data

from ._scaling import Scaling

_FEWEST_TO_HOLD_OUT = 5


class EluNetwork(MultiOutputMixin, RegressorMixin, BaseEstimator):
    """A network trained in PyTorch by NAdam, on inputs and outputs in standard units.

    Training stops early on held-out points, and then finishes on all points with a falling
    learning rate. The fitted weights are NumPy arrays, so predicting needs no PyTorch.

    Args:
        hidden_layers: The width of each hidden layer.
        loss: `"mae"`, which fits the median and resists outliers, or `"mse"`, for the mean.
        learning_rate: NAdam's step size, before it falls.
        batch_size: Points in each step.
        max_steps: The most steps to take, in both stages together.
        validation_fraction: The share of distinct points held out; 0 turns early stopping off.
        patience: Steps without a better held-out loss before stopping.
        device: A PyTorch device. `"auto"` takes a GPU if a step is large enough to gain by it.
        random_state: Seeds the weights, the split and the batches. No global generator is used.
    """

    def __init__(
        self,
        hidden_layers: tuple[int, ...] = (127, 127, 127),
        *,
        loss: str = "mae",
        learning_rate: float = 0.002,
        batch_size: int = 128,
        max_steps: int = 8000,
        validation_fraction: float = 0.1,
        patience: int = 500,
        device: str = "auto",
        random_state: int | np.random.RandomState | None = 0,
    ) -> None:
        self.hidden_layers = hidden_layers
        self.loss = loss
        self.learning_rate = learning_rate
        self.batch_size = batch_size
        self.max_steps = max_steps
        self.validation_fraction = validation_fraction
        self.patience = patience
        self.device = device
        self.random_state = random_state

    def fit(self, X: ArrayLike, y: ArrayLike) -> Self:
        """Train from new weights. `n_steps_` and `device_` then say for how long, and where."""
        from .network_training import Trainer

        self._check_settings()
        inputs, targets = validate_data(self, X, y, dtype=float, multi_output=True, y_numeric=True)
        columns = targets.reshape(len(targets), -1).astype(float)
        self.x_scaling_, self.y_scaling_ = Scaling.of(inputs), Scaling.of(columns)
        seed = self.random_state
        rng = np.random.RandomState() if seed is None else check_random_state(seed)
        widths = [inputs.shape[1], *self.hidden_layers, columns.shape[1]]
        trainer = Trainer(
            _initial_layers(widths, rng),
            self.x_scaling_.apply(inputs),
            self.y_scaling_.apply(columns),
            rng,
            loss=self.loss,
            batch_size=self.batch_size,
            device=self.device,
        )
        self.layers_ = trainer.train(
            self._held_out(inputs, rng), self.learning_rate, self.max_steps, self.patience
        )
        self.n_steps_, self.device_ = trainer.steps, str(trainer.device)
        self.output_shape_ = targets.shape[1:]
        return self

    def predict(self, X: ArrayLike) -> np.ndarray:
        """The network's outputs, in the units and shape of the `y` that it was fitted to."""
        check_is_fitted(self)
        z = self.x_scaling_.apply(validate_data(self, X, dtype=float, reset=False))
        for layer in self.layers_[:-1]:
            z = z @ layer[:-1] + layer[-1]
            z = np.maximum(z, np.expm1(np.minimum(z, 0)))
        z = z @ self.layers_[-1][:-1] + self.layers_[-1][-1]
        return self.y_scaling_.undo(z).reshape(-1, *self.output_shape_)

    def _held_out(self, inputs: np.ndarray, rng: np.random.RandomState) -> np.ndarray:
        """Which rows to stop on. Replicates stay together, or memorising them would pay."""
        point = np.unique(inputs, axis=0, return_inverse=True)[1].ravel()
        points = point.max() + 1
        count = max(round(self.validation_fraction * points), _FEWEST_TO_HOLD_OUT)
        count = min(count, points // 2) if self.validation_fraction else 0
        return rng.permutation(points)[point] < count

    def _check_settings(self) -> None:
        if np.ndim(self.hidden_layers) != 1:
            raise ValueError(f"hidden_layers is {self.hidden_layers!r}; give widths, as (64, 64).")
        for width in self.hidden_layers:
            check_scalar(width, "a width in hidden_layers", Integral, min_val=1)
        for name in ("batch_size", "max_steps", "patience"):
            check_scalar(getattr(self, name), name, Integral, min_val=1)
        check_scalar(
            self.learning_rate, "learning_rate", Real, min_val=0, include_boundaries="neither"
        )
        check_scalar(self.validation_fraction, "validation_fraction", Real, min_val=0, max_val=0.5)
        if self.loss not in ("mae", "mse"):
            raise ValueError(f"loss is {self.loss!r}; give 'mae' or 'mse'.")


def _initial_layers(widths: list[int], rng: np.random.RandomState) -> list[np.ndarray]:
    """Each layer's weights, with its biases as the last row.

    Small weights keep the units near their linear range, so the network bends only as far as the
    data ask. That is what makes it usable on a few dozen points.
    """
    layers = [rng.normal(0, 0.5 / np.sqrt(m), (m + 1, n)) for m, n in pairwise(widths)]
    layers[-1][:] = 0
    return layers
