"""The one family of scales on which outputs are modelled."""

import numpy as np

from calib.support.arrays import Array

_LARGEST_ANGLE = 100.0  # keeps the inverse a float


class Transform:
    """sinh(power asinh(y / knee)) / power, the sinh-arcsinh family (Jones and Pewsey 2009).

    It is straight within `knee` of zero. Beyond, a power of 1 stays straight, 1/2 is a square root
    and 0 a logarithm. It acts on differences y - `origin`, and near zero leaves them as they are.
    """

    def __init__(self, power: float, knee: Array | float, origin: Array) -> None:
        self.power, self._knee, self._origin = power, knee, origin
        angle = np.arcsinh(origin / knee)
        self._shift = self._bent(angle)
        self.gain = np.hypot(knee, origin) / np.cosh(power * angle)

    def only(self, entries: slice) -> "Transform":
        knee = np.broadcast_to(self._knee, self._origin.shape)
        return Transform(self.power, knee[entries], self._origin[entries])

    def forward(self, differences: Array) -> Array:
        if self.power == 1:
            return differences
        angle = np.arcsinh((differences + self._origin) / self._knee)
        return self.gain * (self._bent(angle) - self._shift)

    def inverse(self, responses: Array) -> Array:
        if self.power == 1:
            return responses
        bent = responses / self.gain + self._shift
        angle = np.arcsinh(self.power * bent) / self.power if self.power else bent
        return self._knee * np.sinh(angle.clip(-_LARGEST_ANGLE, _LARGEST_ANGLE)) - self._origin

    def slope(self, differences: Array) -> Array:
        """d difference / d response."""
        if self.power == 1:
            return np.ones_like(differences)
        ratios = (differences + self._origin) / self._knee
        slopes = np.sqrt(1 + ratios**2) * (self._knee / self.gain)
        return slopes / np.cosh(self.power * np.arcsinh(ratios)) if self.power else slopes

    def _bent(self, angle: Array) -> Array:
        return np.sinh(self.power * angle) / self.power if self.power else angle


IDENTITY = Transform(1, 1.0, np.zeros(1))
