"""Adaptation beyond a class or a number a row: images, language and ratings."""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
