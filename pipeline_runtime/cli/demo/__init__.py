"""`headrace demo`: trains and publishes a model on real flights."""
