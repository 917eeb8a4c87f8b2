"""Loads and checks exported models with TensorFlow alone: nothing here may import Keras."""
