"""Work packed for another process, so that its result is what it would have been here.

Large arrays and tables travel apart from the parcel, so that many parcels can share one copy. What cannot change is
not sent back: the result refers to the sender's own object, since equal work in a blend is recognised by identity.
"""

import io
import pickle
from collections.abc import Callable, Sequence
from typing import Any

import cloudpickle
import numpy as np
import pandas as pd

from acclimate.core.errors import InputError

LARGE_BYTES = 2**16


class Parcel:
    def __init__(self, work: Callable[[Any], object], item: object) -> None:
        self.large: list[object] = []
        places: dict[int, int] = {}
        frozen: dict[int, object] = {}

        def set_aside(value: object) -> int | None:
            if _is_frozen(value):
                frozen[id(value)] = value
            elif id(value) not in places and _is_large(value):
                places[id(value)] = len(self.large)
                self.large.append(value)
            return places.get(id(value))

        pickler = _Pickler(stream := io.BytesIO(), set_aside)
        try:
            pickler.dump((work, item))
        except (TypeError, pickle.PicklingError) as error:
            raise InputError(f"The work cannot be sent to another process: {error}.") from error
        # The pickler has seen these, so the list only points at them.
        pickler.dump(listed := list(frozen.values()))
        self.packed = stream.getvalue()
        self._unchanging = [*self.large, *listed]

    def result(self, answer: bytes) -> Any:
        return _Unpickler(answer, self._unchanging).load()


def answered(packed: bytes, large: Sequence[object]) -> bytes:
    """Do a parcel's work, in the process that it was sent to."""
    unpickler = _Unpickler(packed, large)
    work, item = unpickler.load()
    unchanging = [*large, *unpickler.load()]
    places = {id(value): place for place, value in enumerate(unchanging)}
    _Pickler(stream := io.BytesIO(), lambda value: places.get(id(value))).dump(work(item))
    return stream.getvalue()


def _is_frozen(value: object) -> bool:
    return getattr(getattr(type(value), "__dataclass_params__", None), "frozen", False)


def _is_large(value: object) -> bool:
    if isinstance(value, pd.DataFrame):
        return 8 * value.size >= LARGE_BYTES
    return isinstance(value, np.ndarray) and value.nbytes >= LARGE_BYTES


class _Pickler(cloudpickle.Pickler):
    def __init__(self, stream: io.BytesIO, place_of: Callable[[object], int | None]) -> None:
        super().__init__(stream)
        self._place_of = place_of

    def persistent_id(self, value: object) -> int | None:
        return self._place_of(value)


class _Unpickler(pickle.Unpickler):
    def __init__(self, packed: bytes, known: Sequence[object]) -> None:
        super().__init__(io.BytesIO(packed))
        self._known = known

    def persistent_load(self, place: int) -> object:
        return self._known[place]
