"""An `ElfiModel` as a calibration."""

import dataclasses
from typing import Any

import numpy as np

from calib.interop.elfi_priors import Priors, ancestors, attributes
from calib.methods import registry
from calib.methods.base import Method
from calib.methods.bolfi import Bolfi
from calib.methods.bolfi_gp import import_elfi
from calib.problem.goals.observations import Observations
from calib.study.calibrating import calibrate
from calib.study.result import Result
from calib.support.arrays import Array
from calib.support.errors import listing


def from_elfi(model: Any, *, method: str | Method = "auto", **options: Any) -> Result:
    """Calibrate an `ElfiModel`: fit its summaries to the observed ones, under its priors.

    `model` is the model or, if it has several distances, the node to use. A Euclidean distance,
    weighted or not, becomes the `scale`. Any other distance is what the BOLFI methods minimise.
    The options are those of `calibrate`.
    """
    simulator = ElfiSimulator(model)
    if options.get("scale") is None and options.get("noise") is None:
        options["scale"] = simulator.scale
        method = registry.resolve(method, Observations(simulator.observed))
        if isinstance(method, Bolfi) and method.discrepancy is None and simulator.own_distance:
            method = dataclasses.replace(method, discrepancy=simulator.distance)
    return calibrate(simulator, simulator.parameters, simulator.observed, method=method, **options)


class ElfiSimulator:
    """An `ElfiModel` as a callable `(params, seed) -> summaries`, for a `Study` of your own.

    Attributes:
        parameters: The priors.
        observed: The observed value of each summary, flattened.
        scale: What makes the loss proportional to the model's distance, if that is Euclidean.
        own_distance: Whether the model has a distance of another kind.
    """

    def __init__(self, model: Any) -> None:
        elfi = import_elfi("An ELFI model")
        target = model.name if isinstance(model, elfi.NodeReference) else None
        source = model if target is None else model.model
        if not isinstance(source, elfi.ElfiModel):
            raise ValueError(
                f"model is {model!r:.200}, but must be an elfi.ElfiModel or one of its nodes. "
                "For a plain function, use calib.calibrate."
            )
        self._model = source.copy()
        self._priors = Priors(self._model)
        self._distance, self._summaries = _find_outputs(elfi, self._model, target)
        self._observed = {name: self._observation(name) for name in self._summaries}
        self.parameters = self._priors.parameters
        self.observed = {name: _flat(value) for name, value in self._observed.items()}
        self.scale = self._euclidean_scale()
        self.own_distance = self._distance is not None and self.scale is None

    def __call__(self, params: dict[str, Any], seed: int) -> dict[str, Any]:
        batch = self._model.generate(1, self._summaries, self._priors.batch(params), seed=seed)
        return {name: _flat(batch[name]) for name in self._summaries}

    def distance(self, simulated: dict[str, Array], observed: dict[str, Array]) -> Array:
        """The model's own distance between a run's summaries and the observed ones."""
        batch = [
            np.reshape(
                simulated[name], value.shape if value.shape[:1] == (1,) else (1, *value.shape)
            )
            for name, value in self._observed.items()
        ]
        return self._operation(self._distance)(*batch, observed=tuple(self._observed.values()))

    def _operation(self, name: str | None) -> Any:
        return attributes(self._model, name)["_operation"] if name else None

    def _observation(self, name: str) -> Array:
        if not {name, *ancestors(self._model, name)} & self._model.observed.keys():
            raise ValueError(
                f"The ELFI node {name!r} has no observed data. Pass observed= to its simulator."
            )
        return np.asarray(self._model[name].observed)

    def _euclidean_scale(self) -> dict[str, Any] | None:
        """An `elfi.Distance` is a partial whose argument is a partial of SciPy's `cdist`."""
        metric = next(iter(getattr(self._operation(self._distance), "args", ())), None)
        keywords = getattr(metric, "keywords", {})
        if keywords.get("metric") not in ("euclidean", "sqeuclidean", "seuclidean"):
            return None
        sizes = [value.size for value in self._observed.values()]
        weights = np.ones(sum(sizes)) * keywords.get("w", 1.0) / keywords.get("V", 1.0)
        if not (weights > 0).all():
            return None
        parts = np.split(weights**-0.5, np.cumsum(sizes)[:-1])
        return dict(zip(self._summaries, map(_flat, parts), strict=True))


def _find_outputs(elfi: Any, model: Any, target: str | None) -> tuple[str | None, list[str]]:
    """The distance node, if there is one, and the nodes to compare with their observations."""
    nodes = set(model.nodes) if target is None else {target, *ancestors(model, target)}
    distances = sorted(name for name in nodes if isinstance(model[name], elfi.Discrepancy))
    if len(distances) > 1:
        raise ValueError(
            f"The ELFI model has the distances {listing(distances)}. "
            f"Pass the one to use, such as model[{distances[0]!r}]."
        )
    if distances:
        return distances[0], list(model.get_parents(distances[0]))
    observable = {name for name in nodes if isinstance(model[name], elfi.Simulator | elfi.Summary)}
    if not observable:
        raise ValueError("The ELFI model has no simulator. Add an elfi.Simulator with observed=.")
    return None, sorted(observable.difference(*(ancestors(model, name) for name in observable)))


def _flat(value: Any) -> Any:
    """ELFI's observed data has a batch axis in some models and none in others."""
    flat = np.ravel(value)
    return flat.item() if flat.size == 1 else flat
