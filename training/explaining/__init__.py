"""Each column's contribution to a score. An entry of `MODELS` names its explainer."""
