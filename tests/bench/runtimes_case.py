"""What each runtime gives to runtimes.py."""

from collections import Counter
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import NamedTuple


class Reference(NamedTuple):
    """Another profiler's view."""

    tool: str
    functions: Counter[str]  # samples by innermost function, named as perfd names it
    microseconds: float | None = None  # of its CPU a sample, where perfd's is to be held against that
    remark: str = ""


class Case(NamedTuple):
    name: str
    command: Sequence[str | Path]  # runs until it is killed
    warm_up: float = 2  # seconds
    # Whether a native frame shows that managed code was running, so that the sample should have some.
    is_managed: Callable[[str], bool] = lambda frame: False
    # Names in brackets stand for code that has no name, but for these.
    labels: Sequence[str] = ()
    # Called with the pid and the seconds while perfd is being measured, or after that if it runs a copy.
    reference: Callable[[int, float], Reference] | None = None
    reference_runs_copy: bool = False
