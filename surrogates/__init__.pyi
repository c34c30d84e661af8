from .forest import ForestMixture as ForestMixture
from .improvement import expected_improvement as expected_improvement
from .mixture import Mixture as Mixture
