# The two loops by which tally.py joins sorted bins.

ctypedef fused Key:
    double
    int64_t


def interleave(const Key[:] first, const Key[:] second):
    """Each key is written its place whether or not it is next, so the processor need not guess."""
    cdef Py_ssize_t m = first.shape[0], n = second.shape[0], i = 0, j = 0, place = 0
    cdef bint is_first_next
    places = np.empty(m + n, np.intp)
    cdef Py_ssize_t[::1] at = places
    with nogil:
        while i < m and j < n:
            at[i] = at[m + j] = place
            is_first_next = first[i] <= second[j]
            j += second[j] <= first[i]
            i += is_first_next
            place += 1
        for i in range(i, m):
            at[i], place = place, place + 1
        for j in range(j, n):
            at[m + j], place = place, place + 1
    return places[:m], places[m:], place


def add_pairs_at(double[:, ::1] sums, const Py_ssize_t[::1] places, const double[:, :] pairs):
    cdef Py_ssize_t i, place
    cdef Pair total
    with nogil:
        for i in range(places.shape[0]):
            place = places[i]
            total = two_sum(sums[0, place], pairs[0, i])
            total = two_sum(total.value, total.lost + sums[1, place] + pairs[1, i])
            sums[0, place], sums[1, place] = total.value, total.lost
