from streameval.sketch.interface import (
    AddPairsAt,
    Halve,
    Interleave,
    MakeLog,
    MakeMatrix,
    MakeTree,
    Sort,
)

NAME: str
HAS_DETAILS: bool
Log: MakeLog
Matrix: MakeMatrix
Tree: MakeTree
sort: Sort
halve: Halve
interleave: Interleave
add_pairs_at: AddPairsAt
