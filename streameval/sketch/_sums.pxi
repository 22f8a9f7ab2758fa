# Sums that survive subtraction: adding 1e17 and 1, then taking 1e17 back, leaves 1.

cdef enum:
    MOST_PARTS = 64  # any sum of doubles can be written in 41


cdef struct Pair:  # A sum to about 32 digits.
    double value
    double lost  # what rounding `value` lost


cdef struct Sum:  # An exact sum, as doubles of rising size whose digits do not overlap.
    int size
    double parts[MOST_PARTS]


cdef inline Pair two_sum(double a, double b) noexcept nogil:
    cdef double total = a + b, part = total - a
    return Pair(total, (a - (total - part)) + (b - part))


cdef inline double product(double a, double b) noexcept:
    """a * b, rounded as Python rounds it: the compiler may not fuse it with an addition."""
    cdef volatile double rounded = a * b
    return rounded


cdef inline void add_to_pair(Pair *pair, double value) noexcept:
    cdef Pair total = two_sum(pair.value, value)
    pair[0] = two_sum(total.value, total.lost + pair.lost)


cdef inline bint add_to_sum(Sum *total, double value) noexcept:
    """Carry the value up through the parts, keeping what each step loses. False if it is full."""
    cdef Pair step
    cdef int i, kept = 0
    if total.size == MOST_PARTS:
        return False
    for i in range(total.size):
        step = two_sum(value, total.parts[i])
        value, total.parts[kept] = step.value, step.lost
        kept += step.lost != 0
    total.parts[kept] = value
    total.size = kept + (value != 0)
    return True


cdef inline double nearest(Sum *total) noexcept:
    """The double nearest to a sum."""
    cdef Pair top = Pair(0, 0)
    cdef int left = total.size
    while left and top.lost == 0:
        left -= 1
        top = two_sum(top.value, total.parts[left])
    # What seems half way between two doubles is beyond it, if the next part leans the same way.
    if left and (top.lost < 0) == (total.parts[left - 1] < 0):
        if two_sum(top.value, 2 * top.lost).lost == 0:
            return top.value + 2 * top.lost
    return top.value
