"""The tasks and their methods by name alone, for the command line's help."""

#: Each task's methods. The first is its default.
METHODS = {
    "segmentation": ("AdaptSegNet",),
    "keypoints": ("RegDA",),
    "detection": ("DADetector", "DAdapt", "LSDA"),
    "text": ("SCL", "AdaptivePretraining"),
    "relations": ("RelationAdapter",),
    "qa": ("QAAdapter",),
    "translation": ("TranslationAdapter",),
    "recommendation": ("CST", "EMCDR", "TIF"),
}


def task_of(method: str | None) -> str | None:
    """None for a method that classifies rows or regresses on them."""
    return next((task for task, names in METHODS.items() if str(method).lower() in map(str.lower, names)), None)
