# The distinct positive scores as one flat array, highest first: all that average precision needs.

cdef struct Step:
    int64_t key
    double pos
    double gap  # the negative weight from this key up to the step before


@cython.final
cdef class Ranking:
    cdef Step *steps
    cdef Py_ssize_t size, capacity
    cdef double gap  # while collecting: the negative weight since the last step

    def __dealloc__(self):
        PyMem_Free(self.steps)

    cdef int collect(self, void *node, int height) except -1:
        """Append the steps under a node, passing over the children that hold no positive."""
        cdef Branch *branch = <Branch *>node
        cdef Entry *entries = (<Leaf *>node).entries
        cdef int i
        if height:
            for i in range(branch.size - 1, -1, -1):
                if branch.summaries[i].pos > 0:
                    self.collect(branch.children[i], height - 1)
                else:
                    self.gap += branch.summaries[i].neg
            return 0
        for i in range((<Leaf *>node).size - 1, -1, -1):
            if entries[i].weight <= 0:  # lost in the rounding of far heavier rows that left
                continue
            if entries[i].rows > 0:
                self.insert(self.size, Step(entries[i].key, entries[i].weight, self.gap))
                self.gap = 0
            elif self.size and self.steps[self.size - 1].key == entries[i].key:
                self.steps[self.size - 1].gap += entries[i].weight
            else:
                self.gap += entries[i].weight
        return 0

    cdef int change(self, Branch *root, int height, int64_t key, bint positive, double now) except -1:
        """Follow a change at a key, where that class's weight is `now`."""
        cdef Py_ssize_t i = self.first_at_or_below(key)
        cdef bint there = i < self.size and self.steps[i].key == key
        if positive and there and now > 0:
            self.steps[i].pos = now
            return 0
        if positive and there:
            self.size -= 1
            memmove(&self.steps[i], &self.steps[i + 1], (self.size - i) * sizeof(Step))
        elif positive and now > 0:
            self.insert(i, Step(key, now, 0))
            self.measure_gap(root, height, i + 1)
        self.measure_gap(root, height, i)
        return 0

    cdef double average_precision(self) noexcept:
        cdef double tp = 0, fp = 0, total = 0
        cdef Py_ssize_t i
        for i in range(self.size):
            tp += self.steps[i].pos
            fp += self.steps[i].gap
            total += self.steps[i].pos * (tp / (tp + fp))
        return total / tp if self.size else NAN

    cdef inline Py_ssize_t first_at_or_below(self, int64_t key) noexcept:
        cdef Py_ssize_t low = 0, high = self.size, middle
        while low < high:
            middle = (low + high) // 2
            if self.steps[middle].key > key:
                low = middle + 1
            else:
                high = middle
        return low

    cdef inline void measure_gap(self, Branch *root, int height, Py_ssize_t i) noexcept:
        if i < self.size:
            self.steps[i].gap = negatives_between(
                root, height, self.steps[i].key, self.steps[i - 1].key if i else INT64_MAX
            )

    cdef int insert(self, Py_ssize_t i, Step step) except -1:
        cdef Py_ssize_t capacity = self.size + self.size // 8 + 16
        if self.size == self.capacity:
            self.steps = <Step *>allocate(self.steps, capacity * sizeof(Step))
            self.capacity = capacity
        memmove(&self.steps[i + 1], &self.steps[i], (self.size - i) * sizeof(Step))
        self.steps[i] = step
        self.size += 1
        return 0
