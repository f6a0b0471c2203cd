"""Methods that train a network. Fitting needs the `deep` extra; predicting from a saved model does not."""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
