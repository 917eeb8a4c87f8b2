"""The networks, and what all models share. `spec.model.MODELS` names each kind."""

from training.models.network import Network, build_network
from training.models.predictor import Fitted, Predictor

__all__ = ["Fitted", "Network", "Predictor", "build_network"]
