"""Data to try the library on: generated shifts, and readers for local copies of public data sets."""

from acclimate.datasets.demo import Shift, demo_shift
from acclimate.datasets.digits import blended_digits, coloured_digits, rotated_digits
from acclimate.datasets.domain_set import DomainRows, DomainSet
from acclimate.datasets.indexed import IndexedShift, circle_shift, sine_shift
from acclimate.datasets.layouts import read_domain_set

__all__ = [
    "DomainRows",
    "DomainSet",
    "IndexedShift",
    "Shift",
    "blended_digits",
    "circle_shift",
    "coloured_digits",
    "demo_shift",
    "read_domain_set",
    "rotated_digits",
    "sine_shift",
]
