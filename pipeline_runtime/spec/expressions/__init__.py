"""The SQL expressions of `where` and `derive`: parsed once, then run by Arrow or TensorFlow."""
