from .results import Results as Results
from .runner import benchmark as benchmark
