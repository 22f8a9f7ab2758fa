from streameval.sketch.kernel import MakeLog, MakeTree

NAME: str
Log: MakeLog
Tree: MakeTree
