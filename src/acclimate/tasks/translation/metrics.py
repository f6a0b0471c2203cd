"""BLEU and chrF, as sacreBLEU gives them."""

import re
from collections.abc import Sequence

from acclimate.core.errors import InputError

_CHINESE_OR_JAPANESE = re.compile("[\u3040-\u30ff\u3400-\u9fff]")


def translation_scores(translations: Sequence[str], references: Sequence[str | None]) -> dict[str, tuple[float, str]]:
    """Each metric's score, from 0 to 100, over all the sentences that have a reference, and its signature."""
    import sacrebleu

    given = [text for text, reference in zip(translations, references, strict=True) if reference]
    if not (wanted := list(filter(None, references))):
        raise InputError("There is no translation to score against.")
    text = "".join(wanted)
    is_unspaced = len(_CHINESE_OR_JAPANESE.findall(text)) > len(text) / 2
    metrics = {"BLEU": sacrebleu.BLEU(tokenize="zh" if is_unspaced else "13a", force=True), "chrF": sacrebleu.CHRF()}
    return {
        name: (metric.corpus_score(given, [wanted]).score, str(metric.get_signature()))
        for name, metric in metrics.items()
    }


def signatures(references: Sequence[str | None]) -> dict[str, str]:
    return {name: mark for name, (_, mark) in translation_scores([""] * len(references), references).items()}
