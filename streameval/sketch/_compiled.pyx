# cython: language_level=3, boundscheck=False, wraparound=False, cdivision=True, auto_pickle=False
# cython: binding=False, always_allow_keywords=False
"""The compiled kernel. interface.py says what it does, and portable/ does the same in Python.

Its parts, in the order to read them:

    _log.pxi       takes in one row, and records what comes and leaves
    _sums.pxi      adds and subtracts without residue
    _matrix.pxi    follows the log with the confusion matrix and its cost
    _nodes.pxi     the nodes of a B+ tree of scores, whose root gives ROC-AUC
    _ranking.pxi   average precision, from that tree
    _points.pxi    operating points, from that tree
    _tree.pxi      follows the log with that tree
    _sort.pxi      sorts batches
    _merge.pxi     joins sorted bins
"""

cimport cython
from cpython.mem cimport PyMem_Free, PyMem_Realloc
from libc.math cimport INFINITY, NAN, exp2, fabs, isfinite, isnan, ldexp, nextafter, rint, sqrt
from libc.stdint cimport INT64_MAX, INT64_MIN, int64_t, uint8_t, uint64_t
from libc.string cimport memcmp, memcpy, memmove, memset

cdef extern from *:
    """
    #if defined(__GNUC__)
    #define prefetch(address) __builtin_prefetch(address)
    #define lowest_bit(bits) __builtin_ctz(bits)
    #else
    #define prefetch(address)
    static int lowest_bit(unsigned bits) { return bits & 1 ? 0 : 1 + lowest_bit(bits >> 1); }
    #endif
    """
    void prefetch(const void *address) noexcept
    int lowest_bit(unsigned bits) noexcept

import numpy as np

from streameval.metrics import numeric
from streameval.sketch import packed as limits
from streameval.sketch.sums import as_parts

NAME = "compiled"
HAS_DETAILS = True


cdef void *allocate(void *old, size_t size) except NULL:
    cdef void *memory = PyMem_Realloc(old, size)
    if memory == NULL:
        raise MemoryError()
    return memory


include "_log.pxi"
include "_sums.pxi"
include "_matrix.pxi"
include "_nodes.pxi"
include "_ranking.pxi"
include "_points.pxi"
include "_tree.pxi"
include "_sort.pxi"
include "_merge.pxi"
