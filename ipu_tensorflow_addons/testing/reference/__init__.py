"""The operations in float64 NumPy, written for clarity, to test against."""
