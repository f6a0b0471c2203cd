"""Data to try the library on."""

from acclimate.datasets.demo import Shift, demo_shift
from acclimate.datasets.digits import blended_digits, coloured_digits, rotated_digits
from acclimate.datasets.indexed import IndexedShift, circle_shift, sine_shift

__all__ = [
    "IndexedShift",
    "Shift",
    "blended_digits",
    "circle_shift",
    "coloured_digits",
    "demo_shift",
    "rotated_digits",
    "sine_shift",
]
