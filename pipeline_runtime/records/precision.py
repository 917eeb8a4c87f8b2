"""When whole numbers are too large and too close together for a float to tell apart."""

_STEPS_NEEDED = 1000  # distinct floats across the values' range


def loses_spread(spread: float, peak: float, bits: int) -> bool:
    """`bits` is the float's precision: 24 for float32, and 53 for float64."""
    return peak > 2.0**bits and spread < peak * 2.0 ** (1 - bits) * _STEPS_NEEDED
