"""BLEU and chrF, as sacreBLEU gives them."""

import re
from collections.abc import Sequence

_CHINESE_OR_JAPANESE = re.compile("[\u3040-\u30ff\u3400-\u9fff]")


def translation_scores(translations: Sequence[str], references: Sequence[str]) -> dict[str, tuple[float, str]]:
    """Each metric's score over all the sentences, from 0 to 100, and its signature."""
    import sacrebleu

    text = "".join(references)
    is_unspaced = len(_CHINESE_OR_JAPANESE.findall(text)) > len(text) / 2
    metrics = {"BLEU": sacrebleu.BLEU(tokenize="zh" if is_unspaced else "13a", force=True), "chrF": sacrebleu.CHRF()}
    return {
        name: (metric.corpus_score(list(translations), [list(references)]).score, str(metric.get_signature()))
        for name, metric in metrics.items()
    }
