"""A pretrained network as a model file records it, and its embeddings by way of the cache."""

import hashlib
import json
import re
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import cached_property
from pathlib import Path
from typing import Any, Literal

import joblib

from acclimate.core.errors import InputError, MissingExtraError
from acclimate.core.progress import announce
from acclimate.core.records import record
from acclimate.core.types import Array
from acclimate.encode import hub
from acclimate.encode.cache import EmbeddingCache
from acclimate.io.images import content_key

Modality = Literal["text", "image"]
#: "own" is an image network's summary. The rest say which of a text's tokens stand for it.
Pooling = Literal["own", "mean", "first", "last", "max"]

MAX_TOKENS = 512
#: Raise this when the same network and content would give another embedding, so that old caches are not read.
RECIPE = 1
_POOLINGS: dict[str, Pooling] = {"mean": "mean", "cls": "first", "lasttoken": "last", "max": "max"}


@record("tuning")
class Tuning:
    """The weights that fine-tuning left, by their names in the network."""

    weights: dict[str, Array]

    @cached_property
    def digest(self) -> str:
        return joblib.hash(self.weights, "sha1")

    def __hash__(self) -> int:
        return hash(self.digest)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Tuning) and self.digest == other.digest


@record("network")
class Network:
    #: On the Hugging Face hub, or a folder.
    name: str
    #: The hub's commit, or a digest of the folder's files.
    revision: str
    modality: Modality
    pooling: Pooling = "own"
    #: For text: what goes before it, and the tokens that are read.
    prefix: str = ""
    tokens: int = 0
    tuning: Tuning | None = None

    @classmethod
    def named(cls, given: str) -> "Network":
        if not hub.has_extra():
            raise MissingExtraError(f"The encoder {given}", "pretrained")
        name, revision, folder = hub.resolve(given)
        if (folder / "preprocessor_config.json").exists():
            return cls(name, revision, "image")
        if not (folder / "tokenizer_config.json").exists() and not (folder / "tokenizer.json").exists():
            raise InputError(f"{given} has neither an image processor nor a tokenizer, so it cannot be an encoder.")
        tokens = _settings(folder, "sentence_bert_config.json").get("max_seq_length") or MAX_TOKENS
        return cls(name, revision, "text", _pooling(folder), _prefix(name, folder), min(tokens, MAX_TOKENS))

    @property
    def title(self) -> str:
        return Path(self.name).name

    @property
    def cache(self) -> EmbeddingCache:
        recipe = repr((RECIPE, self.revision, self.modality, self.pooling, self.prefix, self.tokens))
        recipe += self.tuning.digest if self.tuning else ""
        return EmbeddingCache(hashlib.sha256(recipe.encode()).hexdigest()[:32])

    def embed(self, cells: Sequence[Any]) -> list[Array | None]:
        """A vector a cell, or None for an unreadable image. The network is loaded only if the cache lacks one."""
        if not len(cells):
            return []
        keys, cache = self._keys(cells), self.cache
        distinct = {key: cell for key, cell in zip(keys, cells, strict=True) if key}
        found = cache.get(list(distinct))
        if new := [key for key in distinct if key not in found]:
            if not hub.has_extra():
                raise MissingExtraError(f"This model's encoder, {self.title},", "pretrained")
            announce(f"Loading {self.title}")
            from acclimate.encode.forward import batches_through

            for positions, vectors in batches_through(self, [distinct[key] for key in new]):
                done = [new[position] for position in positions]
                cache.put(done, vectors)
                found.update(zip(done, vectors, strict=True))
                announce(f"Encoding {self.modality}s with {self.title}", len(found), len(distinct))
        return [found.get(key) if key else None for key in keys]

    def _keys(self, cells: Sequence[Any]) -> list[bytes | None]:
        if self.modality == "text":
            return [hashlib.sha256(text.encode()).digest() for text in cells]
        with ThreadPoolExecutor(4) as pool:
            return list(pool.map(content_key, cells))


def _settings(folder: Path, name: str) -> dict[str, Any]:
    try:
        return dict(json.loads((folder / name).read_bytes())) if (folder / name).exists() else {}
    except (TypeError, ValueError) as error:
        raise InputError(f"{folder / name} is damaged: {error}.") from None


def _pooling(folder: Path) -> Pooling:
    """As the model's sentence-transformers settings say, in their old form or their new. Otherwise the mean."""
    settings = _settings(folder, "1_Pooling/config.json")
    chosen = [str(settings.get("pooling_mode")), *(key for key, value in settings.items() if value is True)]
    return next(
        (pooling for word, pooling in _POOLINGS.items() if word in re.split(r"[\W_]", "_".join(chosen))), "mean"
    )


def _prefix(name: str, folder: Path) -> str:
    settings = _settings(folder, "config_sentence_transformers.json")
    prompts = {key.lower(): prompt for key, prompt in (settings.get("prompts") or {}).items()}
    if prompt := prompts.get("classification") or prompts.get(str(settings.get("default_prompt_name")).lower()):
        return str(prompt)
    # The E5 family's model cards ask for this whenever embeddings serve as features, but their files do not say so.
    return "query: " if re.search(r"(^|[_-])e5[_-]", Path(name).name.lower()) else ""
