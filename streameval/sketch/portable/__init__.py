"""The kernel in plain Python: the readable twin of the compiled one, and its stand-in."""

from streameval.sketch.portable.log import Log
from streameval.sketch.portable.tree import Tree

__all__ = ["NAME", "Log", "Tree"]

NAME = "python"
