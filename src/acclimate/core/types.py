"""Type names used throughout."""

from typing import Any, Literal, TypeAlias

from numpy.typing import NDArray

Array: TypeAlias = NDArray[Any]
#: A 2-D NumPy array or a SciPy CSR array.
Matrix: TypeAlias = Any
#: A checked input: a pandas DataFrame or a Matrix.
Rows: TypeAlias = Any
#: A NumPy array or a torch tensor, for code written against the array API.
Tensor: TypeAlias = Any

#: A torch.nn.Module.
Module: TypeAlias = Any

Task: TypeAlias = Literal["classification", "regression"]
ColumnKind: TypeAlias = Literal["number", "date", "category", "text", "image"]
