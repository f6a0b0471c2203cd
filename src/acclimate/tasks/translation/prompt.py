"""What a network must be told before each sentence, as T5 is told "translate English to French: "."""

import re
from collections.abc import Sequence
from typing import Any

from acclimate.core.errors import InputError, listed


def prompt_for(config: Any, languages: Sequence[object]) -> str:
    """The config's prompt for two languages, by code or by name. A config that lists none needs none."""
    known = {
        task.removeprefix("translation_"): settings["prefix"]
        for task, settings in (getattr(config, "task_specific_params", None) or {}).items()
        if task.startswith("translation_") and settings.get("prefix")
    }
    if not known:
        return getattr(config, "prefix", None) or ""
    wanted = [re.split(r"[-_]", str(name).strip().casefold())[0] for name in languages]
    for pair, prompt in known.items():
        names = re.search(r"(\w+) to (\w+)", prompt.casefold())
        spellings = zip(pair.split("_to_"), names.groups() if names else ("", ""), strict=False)
        if all(name in own for name, own in zip(wanted, spellings, strict=False)):
            return prompt
    named = all(isinstance(name, str) for name in languages)
    cause = f"none is from {languages[0]!r} to {languages[1]!r}" if named else "the languages are not named"
    raise InputError(
        f"The network has prompts for {listed([pair.replace('_to_', '-') for pair in known])}, and {cause}. "
        "Name the columns by their languages, or set languages (as in languages=en-fr) or a prompt of your own."
    )


def language_pair(setting: Any) -> tuple[str, str]:
    """From "en-fr", or from a pair of names."""
    pair = re.split(r"\s*[-,]\s*", setting) if isinstance(setting, str) else setting
    if not (isinstance(pair, list | tuple) and len(pair) == 2 and all(isinstance(name, str) and name for name in pair)):
        raise InputError(f"languages must name two languages, as 'en-fr' or ('en', 'fr') does, not {setting!r}.")
    return pair[0], pair[1]
