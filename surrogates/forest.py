"""The composite surrogate of Kuzmanovski and Hollmen (2021): a forest, then a mixture."""

from collections.abc import Iterator
from numbers import Integral, Real
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, MultiOutputMixin, RegressorMixin
from sklearn.utils import check_random_state, check_scalar, gen_batches
from sklearn.utils.validation import check_is_fitted, validate_data

from .mixture import Array, Mixture, fit_densities, fit_mixtures

_BLOCK = 1024  # points predicted together, which bounds the memory


class ForestMixture(MultiOutputMixin, RegressorMixin, BaseEstimator):
    """A random forest whose trees' predictions at a point are fitted with a Gaussian mixture.

    Each column of a two-dimensional `y` gets its own forest.

    Args:
        n_estimators: The number of trees.
        n_components: The components in each mixture. With one, the distribution is the normal
            with the trees' mean and variance.
        density: An estimator to use instead of the built-in mixture fit, such as scikit-learn's
            `GaussianMixture` or `KernelDensity`: anything with `fit` and `score_samples`. At each
            point a copy is fitted to the trees' predictions, standardised to mean 0 and variance 1.
        max_features: The fraction of the features tried at each split.
        min_samples_split: The fewest distinct rows in a node that is split. The paper's "five in a
            leaf" is this limit in R's `randomForest`; a true limit on leaves would leave ten runs
            unsplit.
        random_state: Seeds the bootstrap samples and the choice of features.
    """

    def __init__(
        self,
        n_estimators: int = 500,
        *,
        n_components: int = 3,
        density: Any = None,
        max_features: float = 1 / 3,
        min_samples_split: int = 5,
        random_state: int | np.random.RandomState | None = None,
    ) -> None:
        self.n_estimators = n_estimators
        self.n_components = n_components
        self.density = density
        self.max_features = max_features
        self.min_samples_split = min_samples_split
        self.random_state = random_state

    def fit(self, X: ArrayLike, y: ArrayLike) -> Self:
        """Grow the trees, each on a bootstrap sample of the runs."""
        from ._trees import grow

        self._check_settings()
        points, targets = validate_data(
            self, X, y, dtype=np.float64, multi_output=True, y_numeric=True
        )
        rows, features = points.shape
        rng = np.random.default_rng(check_random_state(self.random_state).randint(2**31 - 1))
        counts = rng.multinomial(rows, np.full(rows, 1 / rows), size=self.n_estimators)
        tried = max(1, int(self.max_features * features))
        self.output_shape_ = targets.shape[1:]
        self.forests_ = [
            grow(points, column, counts, tried, self.min_samples_split, rng)
            for column in targets.reshape(rows, -1).T
        ]
        return self

    def predict_trees(self, X: ArrayLike) -> Array:
        """Each tree's prediction (equation 10), as (points, trees) or (points, outputs, trees)."""
        return np.concatenate(list(self._by_block(X)))

    def predict(self, X: ArrayLike, return_std: bool = False) -> Any:
        """The trees' mean (equation 6) and, on request, their standard deviation.

        A maximum-likelihood mixture has these same two moments, so none is fitted here.
        """
        moments = [(block.mean(axis=-1), block.std(axis=-1)) for block in self._by_block(X)]
        mean, std = map(np.concatenate, zip(*moments, strict=True))
        return (mean, std) if return_std else mean

    def predict_distribution(self, X: ArrayLike) -> Mixture:
        """The mixture (equation 7) at each point, and for each output if there are several."""
        return self._mixtures(self.predict_trees(X))

    def expected_improvement(self, X: ArrayLike, best: float) -> Array:
        """How far below `best` each point is expected to fall, counting a rise as zero."""
        mixtures = map(self._mixtures, self._by_block(X))
        return np.concatenate([mixture.expected_improvement(best) for mixture in mixtures])

    def _by_block(self, X: ArrayLike) -> Iterator[Array]:
        from ._trees import predict

        check_is_fitted(self)
        points = validate_data(self, X, dtype=np.float64, order="C", reset=False)
        for rows in gen_batches(len(points), _BLOCK):
            block = np.stack([predict(trees, points[rows]) for trees in self.forests_], axis=1)
            yield block.reshape(len(block), *self.output_shape_, -1)

    def _mixtures(self, predictions: Array) -> Mixture:
        samples = predictions.reshape(-1, predictions.shape[-1])
        if self.density is None:
            mixture = fit_mixtures(samples, self.n_components)
        else:
            mixture = fit_densities(samples, self.density)
        return Mixture(*(part.reshape(*predictions.shape[:-1], -1) for part in mixture))

    def _check_settings(self) -> None:
        check_scalar(self.n_estimators, "n_estimators", Integral, min_val=1)
        check_scalar(self.n_components, "n_components", Integral, min_val=1)
        check_scalar(self.min_samples_split, "min_samples_split", Integral, min_val=2)
        check_scalar(
            self.max_features,
            "max_features",
            Real,
            min_val=0,
            max_val=1,
            include_boundaries="right",
        )
        if self.density is not None and (
            isinstance(self.density, type)
            or not all(hasattr(self.density, name) for name in ("fit", "score_samples"))
        ):
            raise TypeError(
                f"density is {self.density!r}; expected an estimator with `fit` and "
                "`score_samples`, such as GaussianMixture(3) or KernelDensity(bandwidth=0.3)."
            )
