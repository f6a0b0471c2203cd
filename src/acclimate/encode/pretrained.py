"""Loading a pretrained network through transformers, so that no code of the network's own is run."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple

from acclimate.core.backend import torch
from acclimate.core.errors import AcclimateError, InputError
from acclimate.encode import hub


class Pretrained(NamedTuple):
    """A network's lasting name and exact revision, which a model file can hold."""

    name: str
    revision: str

    @classmethod
    def named(cls, given: Any) -> "Pretrained":
        return cls(*hub.resolve(str(given))[:2])

    @property
    def folder(self) -> Path:
        return hub.files_of(self.name, self.revision)

    def config(self) -> Any:
        with self.loading() as transformers:
            return transformers.AutoConfig.from_pretrained(self.folder, trust_remote_code=False)

    def tokenizer(self) -> Any:
        with self.loading() as transformers:
            return transformers.AutoTokenizer.from_pretrained(self.folder, trust_remote_code=False)

    def model(self, kind: str = "AutoModel", **options: Any) -> tuple[Any, list[str]]:
        """The network as the named class of transformers, and the weights that its files lack, which are random."""
        config = options.pop("config", None) or self.config()
        with self.loading() as transformers:
            # Left to the model's own settings, this could name a kernel to be fetched and run.
            has_sdpa = getattr(transformers.MODEL_MAPPING.get(type(config), None), "_supports_sdpa", False)
            model, report = getattr(transformers, kind).from_pretrained(
                self.folder,
                config=config,
                trust_remote_code=False,
                use_safetensors=True,
                attn_implementation=options.pop("attn_implementation", "sdpa" if has_sdpa else "eager"),
                dtype=torch.float32,
                output_loading_info=True,
                **options,
            )
        return model, sorted(report["missing_keys"])

    @contextmanager
    def loading(self) -> Iterator[Any]:
        """transformers, with its bars and reports kept off the terminal and its errors turned into one message."""
        import transformers

        logging = transformers.utils.logging
        level = logging.get_verbosity()
        hook = logging.set_tqdm_hook(lambda factory, args, options: factory(*args, **{**options, "disable": True}))
        logging.set_verbosity_error()
        try:
            yield transformers
        except (MemoryError, AcclimateError):
            raise
        except Exception as error:  # transformers reports unsuitable files with errors of every type.
            cause = "it needs code of its own, which is never run" if "trust_remote_code" in str(error) else error
            raise InputError(f"The network {self.name} cannot be used: {' '.join(str(cause).split())[:300]}") from error
        finally:
            logging.set_verbosity(level)
            logging.set_tqdm_hook(hook)
