from .base import Method as Method
from .base import Proposal as Proposal
from .base import Recommendation as Recommendation
from .least_squares.method import LeastSquares as LeastSquares
from .bolfi_forest import BolfiForest as BolfiForest
from .bolfi_forest import BolfiMixture as BolfiMixture
from .bolfi_gp import BolfiGP as BolfiGP
