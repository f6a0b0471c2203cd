"""Data to try the library on."""

from acclimate.datasets.demo import Shift, demo_shift
from acclimate.datasets.digits import blended_digits, coloured_digits, rotated_digits

__all__ = ["Shift", "blended_digits", "coloured_digits", "demo_shift", "rotated_digits"]
