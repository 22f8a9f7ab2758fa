from streameval.sketch.kernel import MakeLog, MakeTree, Sort

NAME: str
Log: MakeLog
Tree: MakeTree
sort: Sort
