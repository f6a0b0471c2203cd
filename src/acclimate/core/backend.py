"""torch, imported when first used: deep methods are listed, opened and used to predict without it."""

from importlib import import_module
from typing import Any

from acclimate.core.errors import MissingExtraError


class _Deferred:
    def __init__(self, module: str) -> None:
        self._module = module

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):  # Tools that inspect a module's contents must not set off the import.
            raise AttributeError(name)
        try:
            module = import_module(self._module)
        except ImportError as error:
            raise MissingExtraError("Training a network", "deep") from error
        setattr(self, name, getattr(module, name))
        return getattr(module, name)


torch: Any = _Deferred("torch")
nn: Any = _Deferred("torch.nn")
F: Any = _Deferred("torch.nn.functional")


def best_device() -> Any:
    return torch.accelerator.current_accelerator() if torch.accelerator.is_available() else torch.device("cpu")


def has_bfloat16(device: Any) -> bool:
    """Whether the device computes in bfloat16 itself. Emulating it is several times slower than float32."""
    if device.type == "cpu":
        return bool(torch.cpu._is_avx512_bf16_supported())
    return device.type == "cuda" and torch.cuda.is_bf16_supported(including_emulation=False)
