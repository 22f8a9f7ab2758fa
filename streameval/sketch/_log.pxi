# The rings of rows, and the entry of one plainly valid row.

cdef double SMALLEST = limits.SMALLEST, LARGEST = limits.LARGEST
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
cdef class Ring:
    cdef object array
    cdef Row[::1] view
    cdef public int64_t start, stop
    cdef int64_t lap  # a multiple of the size near the rows last used, which spares a division

    def __cinit__(self):
        self.rows = np.empty(0, limits.ROW)

    def __len__(self):
        return self.stop - self.start

    @property
    def rows(self):
        return self.array

    @rows.setter
    def rows(self, array):
        self.view = array
        self.array, self.lap = array, 0

    @cython.initializedcheck(False)
    cdef inline Row *at(self, int64_t index) noexcept:
        cdef int64_t size = self.view.shape[0], place = index - self.lap
        if not 0 <= place < 2 * size:
            self.lap = (index // size - 1) * size
            place = index - self.lap
        return &self.view[place - size if place >= size else place]

    cdef inline void write(self, Row *row, int sign) noexcept:
        """Add a row at the end. If the ring is full, the oldest gives way."""
        cdef Row *last = self.at(self.stop)
        last[0] = row[0]
        last.weight *= sign
        self.stop += 1
        self.start = max(self.start, self.stop - self.view.shape[0])


@cython.final
cdef class Log:
    cdef readonly Ring held, changes
    cdef public int64_t pushed, newest, window, half_life, origin
    cdef public dict classes
    cdef public double threshold
    cdef public bint needs_amount, timed
    cdef public object clock

    def __cinit__(self):
        self.held, self.changes, self.classes = Ring(), Ring(), {}

    def push(self, y_true, score, weight, amount, time, decision, /):
        cdef Row row
        cdef int64_t age
        cdef double flagged
        try:
            label = self.classes.get(y_true)
        except TypeError:
            return False
        row.score = plain(score)
        row.weight = plain(weight)
        if label is None or not isfinite(row.score) or not SMALLEST <= row.weight <= LARGEST:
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
        elif self.window and row.place <= self.newest - self.window:
            return False

        if self.half_life:
            age = row.place - self.origin
            if age < 0 or age // self.half_life >= MOST_DOUBLINGS:
                return False
            row.weight *= exp2(<double>(age % self.half_life) / self.half_life)
            row.weight = ldexp(row.weight, age // self.half_life)

        return self.take(&row)

    cdef inline bint take(self, Row *row) noexcept:
        cdef Ring held = self.held
        cdef int64_t i = held.stop, edge = row.place - self.window
        if self.changes.view.shape[0] == 0:
            return False
        while self.window and held.start < held.stop and held.at(held.start).place <= edge:
            self.changes.write(held.at(held.start), -1)
            held.start += 1
        if held.stop - held.start >= held.view.shape[0]:  # and so no row has left
            return False
        if self.window and row.place < self.newest:
            while i > held.start and held.at(i - 1).place > row.place:
                held.at(i)[0] = held.at(i - 1)[0]
                i -= 1
        held.at(i)[0] = row[0]
        held.stop += 1
        self.changes.write(row, 1)
        self.pushed += 1
        self.newest = max(self.newest, row.place)
        return True

    cdef inline int64_t microseconds(self, time) except? -1:
        cdef double seconds
        if not isinstance(time, float) and type(time) is not int:
            return self.clock(time)
        seconds = plain(time)
        return <int64_t>rint(seconds * 1e6) if fabs(seconds) < 1e12 else INT64_MIN
