"""What the text classifiers share."""

from typing import Any

from acclimate.estimator import settings
from acclimate.tasks.checks import Place
from acclimate.tasks.classifying import ClassifyingTask
from acclimate.tasks.text.files import TextFiles, texts_of


@settings
class TextClassifier(ClassifyingTask):
    """`X` is a sequence of texts, or a DataFrame whose column of texts is named "text" or is the only one."""

    files = TextFiles()
    metric = "accuracy"

    def _checked(self, X: Any, name: str, place: Place) -> list[str]:
        return texts_of(X, name, place)

    def metrics(self, X: Any, y: Any, predictions: Any) -> dict[str, float]:
        labels, predicted = self._scored(y, predictions)
        return {"accuracy": float((labels == predicted).mean())}
