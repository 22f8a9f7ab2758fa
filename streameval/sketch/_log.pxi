# The ring of rows, and the entry of one plainly valid row.

cdef double LARGEST = limits.LARGEST
cdef int64_t FIRST_TIME = limits.FIRST_TIME, LAST_TIME = limits.LAST_TIME
cdef int64_t MOST_DOUBLINGS = limits.MOST_DOUBLINGS
cdef frozenset PLAIN_NUMBERS = limits.PLAIN_NUMBERS


cdef packed struct Row:
    int64_t place
    double score
    double weight
    double amount
    uint8_t cell


cdef inline double plain(object value) except? -1:
    """A plain number as a double, and anything else as NaN."""
    if isinstance(value, float):
        return value
    try:
        return value if type(value) in PLAIN_NUMBERS else NAN
    except OverflowError:
        return NAN


@cython.final
cdef class Log:
    cdef object array
    cdef Row[::1] ring
    cdef public int64_t start, stop, room, floor, pushed, newest, window, half_life, origin
    cdef public dict classes
    cdef public double threshold
    cdef public bint needs_amount, timed
    cdef public object clock

    def __cinit__(self):
        self.rows = np.empty(0, limits.ROW)
        self.classes = {}

    @property
    def rows(self):
        return self.array

    @rows.setter
    def rows(self, array):
        self.ring = array
        self.array = array

    @cython.initializedcheck(False)
    cdef inline Row *at(self, int64_t index) noexcept:
        return &self.ring[index % self.ring.shape[0]]

    def push(self, y_true, score, weight, amount, time, decision, /):
        cdef Row row
        cdef int64_t start, age
        cdef double flagged
        try:
            label = self.classes.get(y_true)
        except TypeError:
            return False
        row.score = plain(score)
        row.weight = plain(weight)
        if label is None or not isfinite(row.score) or not 0 < row.weight <= LARGEST:
            return False

        row.amount = NAN
        if amount is not None or self.needs_amount:
            row.amount = plain(amount)
            if not fabs(row.amount * row.weight) <= LARGEST:
                return False

        flagged = row.score >= self.threshold if decision is None else plain(decision)
        if flagged != 0 and flagged != 1:
            return False
        row.cell = 2 * <int>label + <int>flagged

        if time is not None or self.timed:
            row.place = self.microseconds(time)
            if not FIRST_TIME <= row.place <= LAST_TIME:
                return False
        if not self.timed:
            row.place = self.newest + 1
        elif row.place < self.newest and self.window:
            return False

        if self.half_life:
            age = row.place - self.origin
            if age < 0 or age // self.half_life >= MOST_DOUBLINGS:
                return False
            row.weight *= exp2(<double>(age % self.half_life) / self.half_life)
            row.weight = ldexp(row.weight, age // self.half_life)

        start = self.start
        if self.ring.shape[0] == 0:
            return False
        while self.window and start < self.stop and self.at(start).place <= row.place - self.window:
            start += 1
        if self.stop - start >= self.room:
            return False
        self.at(self.stop)[0] = row
        self.start = start
        self.stop += 1
        self.pushed += 1
        self.newest = max(self.newest, row.place)
        return True

    cdef inline int64_t microseconds(self, time) except? -1:
        cdef double seconds
        if not isinstance(time, float) and type(time) is not int:
            return self.clock(time)
        seconds = plain(time)
        return <int64_t>rint(seconds * 1e6) if fabs(seconds) < 1e12 else INT64_MIN
