"""The YAML spec, parsed once into frozen types."""

from pipeline_runtime.spec.loader import load_spec, parse_spec
from pipeline_runtime.spec.pipeline import Spec

__all__ = ["Spec", "load_spec", "parse_spec"]
