"""Profiles in the folded format."""

from typing import NamedTuple


class Stack(NamedTuple):
    comm: str
    frames: tuple  # outermost first
    count: int

    @property
    def user(self):
        return tuple(frame for frame in self.frames if not frame.endswith("_[k]"))

    @property
    def kernel(self):
        return tuple(frame.removesuffix("_[k]") for frame in self.frames if frame.endswith("_[k]"))

    @property
    def truncated(self):
        return self.frames[:1] == ("[truncated]",)

    def has(self, *chain):
        """Whether these frames follow one another directly, outermost first."""
        return any(self.frames[i : i + len(chain)] == chain for i in range(len(self.frames)))


def parse_folded(text):
    stacks = []
    for line in filter(None, text.split("\n")):
        path, _, weight = line.rpartition(" ")
        comm, *frames = path.split(";")
        stacks.append(Stack(comm, tuple(frames), int(weight)))
    return stacks


def count(stacks, *chain):
    """The weight of the stacks that hold the chain of frames; with no chain, of them all."""
    return sum(stack.count for stack in stacks if not chain or stack.has(*chain))
