import numpy as np
import pytest

from acclimate.core.errors import InputError
from acclimate.encode.pretrained import Pretrained
from acclimate.encode.tokens import by_length
from acclimate.tasks import language
from acclimate.tasks.checks import checked_texts, place_in
from acclimate.tasks.language import TopLayers, sharing_frozen_states

torch = pytest.importorskip("torch")
transformers = pytest.importorskip("transformers")

ROWS = [[5, 6, 7], [8, 9, 10, 11, 12, 13], [5, 6, 7], [14]]
NAMED = Pretrained("tiny", "1")


def encoder(kind="bert", **more):
    torch.manual_seed(0)
    sizes = {"hidden_size": 16, "num_hidden_layers": 3, "num_attention_heads": 2, "intermediate_size": 16}
    config = transformers.AutoConfig.for_model(kind, vocab_size=20, pad_token_id=0, **sizes, **more)
    return transformers.AutoModel.from_config(config).eval()


def passes_of(layer):
    """The number of rows in each pass through the layer, from now on."""
    seen = []
    layer.register_forward_hook(lambda module, inputs, output: seen.append(len(inputs[0])))
    return seen


@pytest.mark.parametrize("layers", [0, 1, 5])
@pytest.mark.parametrize("kind", ["bert", "distilbert", "roberta", "modernbert"])
def test_the_cut_network_gives_each_row_what_the_whole_one_gives_it_alone(kind, layers):
    model = encoder(kind)
    top = TopLayers(model, layers, NAMED)
    for _ in ("worked out", "kept"):
        states, real = top(ROWS)
        assert real.sum(1).tolist() == [3, 6, 3, 1]
        for row, found in zip(ROWS, states, strict=True):
            alone = model(input_ids=torch.tensor([row])).last_hidden_state[0]
            torch.testing.assert_close(found[: len(row)], alone, atol=1e-4, rtol=0)


def test_token_types_are_read_and_tell_rows_apart():
    states = TopLayers(encoder(), 1, NAMED).states([[5, 6], [5, 6]], [[0, 0], [0, 1]])
    assert not torch.allclose(*states, atol=1e-3)


def test_only_the_top_layers_get_a_gradient():
    model = encoder()
    TopLayers(model, 1, NAMED)(ROWS)[0][..., 0].sum().backward()
    reached = [name for name, values in model.named_parameters() if values.grad is not None]
    assert reached
    assert all(name.startswith("encoder.layer.2.") for name in reached)


def test_a_text_passes_the_frozen_layers_once_unless_there_is_no_room(monkeypatch):
    model = encoder()
    top, other = TopLayers(model, 1, NAMED), TopLayers(model, 1, NAMED)
    seen = passes_of(model.encoder.layer[0])
    top(ROWS), top(ROWS)
    assert sum(seen) == 3
    with sharing_frozen_states():
        top(ROWS), other(ROWS)
    assert sum(seen) == 6
    monkeypatch.setattr(language, "KEPT_BYTES", 0)
    other(ROWS), other(ROWS)
    assert sum(seen) == 12


def test_a_translator_is_no_encoder():
    with pytest.raises(InputError, match="no text encoder"):
        TopLayers(encoder("t5", d_ff=16, d_kv=8), 1, NAMED)


def test_batches_hold_every_row_once():
    for seed in range(20):
        lengths = np.random.default_rng(seed).integers(1, 2000, seed).tolist()
        assert sorted(at for batch in by_length(lengths, 1) for at in batch) == list(range(seed))


def test_texts_keep_their_length_and_bad_ones_are_named():
    assert checked_texts([" a\ud800b", None], place_in("X"), may_be_empty=True) == [" a\ufffdb", ""]
    with pytest.raises(InputError, match=r"X\[1\]: the text is empty"):
        checked_texts(["a", " "], place_in("X"))
    with pytest.raises(InputError, match=r"X\[0\]: the text must be a string, not int"):
        checked_texts([3], place_in("X"))
