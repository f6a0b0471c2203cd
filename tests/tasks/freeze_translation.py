"""Made the tiny translator and the model file that later releases must still open. It replaces neither."""

import json
import os
from pathlib import Path

FOLDER = Path(__file__).parents[1] / "data" / "format-1" / "tasks"
NETWORK, MODEL = FOLDER / "tiny-translator", FOLDER / "TranslationAdapter.acclimate"
GENERAL = {"money": "argent", "bank": "banque", "loan": "prêt", "big": "grand"}
RIVER = {"water": "eau", "bank": "rive", "boat": "bateau", "big": "grand"}
PROMPTS = {"translation_en_to_fr": "translate English to French: ", "translation_en_to_de": "English to German: "}


def pairs(words):
    """Every sentence of one word or of two, and its translation word for word."""
    sentences = [*words, *(f"{first} {second}" for first in words for second in words if first != second)]
    return sentences, [" ".join(words[word] for word in sentence.split()) for sentence in sentences]


def save_tokenizer(folder):
    import tokenizers
    import transformers

    words = ["<pad>", "</s>", "<unk>", "translate", "English", "to", "French:", *GENERAL, *RIVER]
    vocabulary = {word: at for at, word in enumerate(dict.fromkeys([*words, *GENERAL.values(), *RIVER.values()]))}
    tokenizer = tokenizers.Tokenizer(tokenizers.models.WordLevel(vocabulary, "<unk>"))
    tokenizer.pre_tokenizer = tokenizers.pre_tokenizers.WhitespaceSplit()
    tokenizer.post_processor = tokenizers.processors.TemplateProcessing("$A </s>", special_tokens=[("</s>", 1)])
    special = {"pad_token": "<pad>", "eos_token": "</s>", "unk_token": "<unk>", "model_max_length": 40}
    transformers.PreTrainedTokenizerFast(tokenizer_object=tokenizer, **special).save_pretrained(folder)
    return len(vocabulary)


if __name__ == "__main__":
    import torch
    import transformers

    from acclimate.tasks import TranslationAdapter

    if not NETWORK.exists():
        torch.manual_seed(0)
        config = transformers.T5Config(
            vocab_size=save_tokenizer(NETWORK),
            **{"d_model": 32, "d_kv": 8, "d_ff": 32, "num_layers": 1, "num_heads": 4, "decoder_start_token_id": 0},
            task_specific_params={task: {"prefix": prompt} for task, prompt in PROMPTS.items()},
        )
        transformers.T5ForConditionalGeneration(config).save_pretrained(NETWORK)
    if not MODEL.exists():
        os.chdir(FOLDER)
        model = TranslationAdapter(network=NETWORK.name, languages="en-fr", learning_rate=0.08, epochs=70)
        sentences, translations = pairs(RIVER)
        model.set_params(repeats=70, random_state=0).fit(*pairs(GENERAL), X_target=sentences, y_target=translations)
        model.state_["network"] = NETWORK.name, model.state_["network"][1]
        model.save(MODEL)
        expected = {domain: model.predict(["big bank", "bank"], domain=domain) for domain in ("target", "general")}
        MODEL.with_suffix(".json").write_text(json.dumps(expected) + "\n")
