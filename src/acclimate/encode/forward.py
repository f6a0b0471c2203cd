"""Running a pretrained network over texts or images."""

import os
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from functools import lru_cache
from itertools import groupby, islice
from typing import Any, TypeAlias

import numpy as np
import torch
import transformers

from acclimate.core.backend import best_device
from acclimate.core.errors import InputError
from acclimate.core.types import Array
from acclimate.encode.networks import Network, Pooling, Tuning
from acclimate.encode.pretrained import Pretrained
from acclimate.encode.tokens import GPU_FACTOR, PADDING, by_length, padded
from acclimate.io.images import open_picture

#: The positions of some cells, and their embeddings.
Batch: TypeAlias = tuple[list[int], Array]

#: A CPU is fastest while a batch's activations fit its cache.
CPU_IMAGES = 2
#: Texts are sorted by length in runs of this many, so that batches need next to no padding.
SORTED_TEXTS = 8192
#: Large images are shrunk cheaply to no less than this, and by the network's own processor from there.
DECODED_SIDE = 512


def batches_through(network: Network, cells: Sequence[Any]) -> Iterator[Batch]:
    """Every cell once, in any order, except for images that cannot be read."""
    return loaded(network).batches(cells)


@lru_cache(maxsize=4)
def loaded(network: Network) -> "TextRunner | ImageRunner":
    files = Pretrained(network.name, network.revision)
    with files.loading():
        return TextRunner(network, files) if network.modality == "text" else ImageRunner(network, files)


class _Runner:
    """`inputs` and `embeddings` also serve fine-tuning, which runs them with gradients on a copy of `model`."""

    def __init__(self, files: Pretrained) -> None:
        model, lacking = files.model()
        # Missing weights are filled at random. A classifier's checkpoint lacks only the pooler, which can be skipped.
        if missing := [key for key in lacking if "pooler" not in key and "mask_token" not in key]:
            raise ValueError(f"its files lack some weights, such as {missing[0]}")
        self.has_pooler = not any("pooler" in key for key in lacking)
        self.device = best_device()
        self.scale = 1 if self.device.type == "cpu" else GPU_FACTOR
        self.model = model.to(self.device).eval()

    def embeddings(self, model: Any, inputs: Any) -> Any:
        raise NotImplementedError

    def _tune(self, tuning: Tuning | None) -> None:
        if tuning:
            self.model.load_state_dict({name: torch.tensor(values) for name, values in tuning.weights.items()})

    def _forward(self, inputs: Array) -> Array:
        with torch.inference_mode():
            return self.embeddings(self.model, torch.from_numpy(inputs).to(self.device)).cpu().numpy().copy()


class TextRunner(_Runner):
    def __init__(self, network: Network, files: Pretrained) -> None:
        super().__init__(files)
        self.network = network
        self.tokenizer = files.tokenizer()
        positions = getattr(self.model.config, "max_position_embeddings", network.tokens)
        self.tokens = min(network.tokens, self.tokenizer.model_max_length, positions)
        if self.model.config.is_encoder_decoder:
            self.model = self.model.get_encoder()
        self._tune(network.tuning)

    def batches(self, texts: Sequence[str]) -> Iterator[Batch]:
        for start in range(0, len(texts), SORTED_TEXTS):
            ids = self._tokens(texts[start : start + SORTED_TEXTS])
            for rows in by_length(list(map(len, ids)), self.scale):
                yield [start + row for row in rows], self._forward(padded([ids[row] for row in rows]))

    def _tokens(self, texts: Sequence[str]) -> list[list[int]]:
        texts = [self.network.prefix + text for text in texts]
        return [ids or [0] for ids in self.tokenizer(texts, truncation=True, max_length=self.tokens)["input_ids"]]

    def inputs(self, texts: Sequence[str]) -> Array:
        return padded(self._tokens(texts))

    def embeddings(self, model: Any, inputs: Any) -> Any:
        real = inputs != PADDING
        tokens = inputs.where(real, self.tokenizer.pad_token_id or 0)
        states = model(input_ids=tokens, attention_mask=real.long()).last_hidden_state
        return torch.nn.functional.normalize(_pooled(states, real, self.network.pooling))


def _pooled(states: Any, real: Any, pooling: Pooling) -> Any:
    if pooling == "first":
        return states[:, 0]
    if pooling == "last":
        return states[torch.arange(len(states), device=states.device), real.sum(1) - 1]
    if pooling == "max":
        return states.masked_fill(~real[..., None], -torch.inf).amax(1)
    return (states * real[..., None]).sum(1) / real.sum(1, keepdim=True)


class ImageRunner(_Runner):
    def __init__(self, network: Network, files: Pretrained) -> None:
        super().__init__(files)
        self.processor = transformers.AutoImageProcessor.from_pretrained(
            files.folder, backend="pil", trust_remote_code=False
        )
        self.model = getattr(self.model, "vision_model", self.model)  # The image half of CLIP and its kin.
        if self.model.main_input_name != "pixel_values":
            raise ValueError("it reads neither text nor images")
        self._tune(network.tuning)

    def batches(self, cells: Sequence[Any]) -> Iterator[Batch]:
        size = self.scale * CPU_IMAGES
        prepared = enumerate(_ahead(self.pixels, cells, 2 * size))
        readable = ((row, pixels) for row, pixels in prepared if pixels is not None)
        for _, alike in groupby(readable, lambda pair: pair[1].shape):
            while batch := list(islice(alike, size)):
                yield [row for row, _ in batch], self._forward(np.stack([pixels for _, pixels in batch]))

    def pixels(self, cell: Any) -> Array | None:
        if (picture := open_picture(cell, DECODED_SIDE)) is None:
            return None
        # As an array with a stated layout, since an image three pixels high could be taken for three channels.
        return self.processor(np.asarray(picture), input_data_format="channels_last")["pixel_values"][0]

    def inputs(self, cells: Sequence[Any]) -> Array:
        images = list(_ahead(self.pixels, cells, len(cells)))
        if len({getattr(pixels, "shape", None) for pixels in images}) > 1:
            raise InputError("Fine-tuning needs images that stay readable, and a processor that gives them one size.")
        return np.array(images)

    def embeddings(self, model: Any, inputs: Any) -> Any:
        output = model(pixel_values=inputs.float())
        summary = getattr(output, "pooler_output", None) if self.has_pooler else None
        if summary is None:
            states = output.last_hidden_state
            summary = states[:, 0] if states.ndim == 3 else states.mean((2, 3))
        return summary.flatten(1)


def _ahead(work: Callable[[Any], Array | None], cells: Sequence[Any], lead: int) -> Iterator[Array | None]:
    """`work` on each cell in order, on threads that stay up to `lead` cells ahead of the reader."""
    with ThreadPoolExecutor(min(lead, os.cpu_count() or 1)) as pool:
        started: deque[Future[Array | None]] = deque()
        for cell in cells:
            started.append(pool.submit(work, cell))
            if len(started) > lead:
                yield started.popleft().result()
        yield from (future.result() for future in started)
