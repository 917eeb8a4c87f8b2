"""The networks. Each kind is one file, named in `network.py`."""

from training.models.network import Network, build_network

__all__ = ["Network", "build_network"]
