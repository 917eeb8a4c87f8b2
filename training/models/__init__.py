"""The networks, and what all models share. `spec.model.MODELS` names each kind."""

from training.models.network import Network, build_network
from training.models.predictor import Predictor, trainer_of

__all__ = ["Network", "Predictor", "build_network", "trainer_of"]
