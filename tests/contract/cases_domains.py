"""A method with no target takes labelled target rows as its note advises: as one more source domain."""

import numpy as np
import pandas as pd


def with_labelled_rows_as_a_domain(model, X, y, X_target, _, arguments):
    labels = arguments.pop("y_target", None)
    if labels is not None:
        known = pd.notna(labels)
        X, y = np.vstack([X, X_target[known]]), np.append(y, labels[known].tolist())
        arguments["domains"] = np.append(arguments["domains"], np.full(known.sum(), -1))
    return model.fit(X, y, X_target=X_target, **arguments)


FITS = {"generalisation": with_labelled_rows_as_a_domain}
