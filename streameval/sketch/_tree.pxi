# The index that follows a log and answers for it.

cdef double WEIGHT_RANGE = limits.WEIGHT_RANGE, LEAST_SHARE = limits.LEAST_SHARE
cdef int64_t HALF = 0x3FE0000000000000, ONE = 0x3FF0000000000000

cdef enum:
    IN_CACHE = 20000  # so few entries stay near the processor
    UNREAD = 256  # changes for which even a small tree keeps a ranking or details that nobody reads


cdef inline int64_t bits_of(double value) noexcept:
    cdef int64_t bits = 0
    memcpy(&bits, &value, sizeof(bits))
    return bits


cdef inline int64_t score_key(double score, int level) noexcept:
    """As in keys.py, but an integer at level 0 too."""
    cdef int64_t key = bits_of(fabs(score))
    if score < 0:
        key = -key
    if level == 0:
        return key
    if score > 1:
        key = HALF + ((key - ONE) >> 1)
    elif score > 0.5:
        key = HALF - (bits_of(1 - score) >> 1)
    else:
        key >>= 1
    return key >> (level - 1)


@cython.final
cdef class Entries:
    """A tally's bins as entries, one at a time. After the last, the key is INT64_MAX."""

    cdef const double[:] low, high
    cdef const int64_t[:] rows
    cdef const double[:, :] weights, squares, money
    cdef int level, sign
    cdef Py_ssize_t index
    cdef Entry entry

    def __cinit__(self, tally, int sign):
        self.low, self.high, self.rows = tally.low, tally.high, tally.rows
        self.weights, self.squares, self.money = map(tally.sums.get, ("weight", "squares", "amount"))
        self.level, self.sign, self.index = tally.level, sign, -1
        self.advance()

    @cython.initializedcheck(False)
    cdef inline void advance(self) noexcept:
        cdef Py_ssize_t i = self.index + 1
        self.index, self.entry.key = i, INT64_MAX
        if i < self.low.shape[0]:
            self.entry.key = score_key(self.low[i], self.level)
            self.entry.rows, self.entry.weight = self.sign * self.rows[i], Pair(self.rows[i], 0)
            if self.weights is not None:
                self.entry.weight = Pair(self.weights[0, i], self.weights[1, i])

    @cython.initializedcheck(False)
    cdef inline EntryDetail detail(self) noexcept:
        cdef Py_ssize_t i = self.index
        cdef EntryDetail found = EntryDetail(Pair(0, 0), Pair(self.rows[i], 0), 0, 0)
        found.low, found.high = self.low[i], self.high[i]
        if self.money is not None:
            found.money = Pair(self.money[0, i], self.money[1, i])
        if self.squares is not None:
            found.squares = Pair(self.squares[0, i], self.squares[1, i])
        return found


@cython.final
cdef class Tree:
    cdef Log log
    cdef Ring changes
    cdef int64_t followed  # the first change that is not counted
    cdef Branch *root
    cdef Branch *parent  # of the leaf of the last descent
    cdef int turn  # that leaf's place in it
    cdef int height, level
    cdef int64_t leaves, entries, positive_entries, bins, most_bins
    cdef double heaviest  # the heaviest row taken out
    cdef Ranking ranking  # None while average precision is not being read
    cdef Matrix matrix  # None unless the tree is detailed
    cdef int64_t ranking_read, details_read  # where `followed` then stood
    cdef bint is_blurred  # whether rounding may have spoiled an entry for operating points

    def __cinit__(self, Log log not None, negatives, positives, int64_t most_bins, Matrix matrix):
        cdef Entries neg = Entries(negatives, -1), pos = Entries(positives, 1), source
        cdef Prices *prices = NULL if matrix is None else &matrix.prices
        self.log, self.changes, self.matrix = log, log.changes, matrix
        self.followed = self.details_read = log.changes.stop
        self.level, self.most_bins = negatives.level, most_bins
        self.root = new_branch(prices)
        self.height = self.leaves = 1
        cdef Leaf *leaf = new_leaf(prices)
        insert_child(self.root, 0, INT64_MIN, leaf)
        while min(neg.entry.key, pos.entry.key) < INT64_MAX:
            source = neg if neg.entry.key <= pos.entry.key else pos
            if leaf.size == LEAF_SIZE:
                leaf = self.descend(source.entry.key, True)
            self.insert(leaf, leaf.size, source.entry)
            if prices:
                leaf.details[leaf.size - 1] = source.detail()
                self.is_blurred |= source.entry.weight.value <= 0
            source.advance()
        refresh(self.root, self.height)

    def __dealloc__(self):
        if self.root != NULL:
            free_node(self.root, self.height)

    # Reading

    def roc_auc(self):
        cdef Summary total
        if not self.ready(&total):
            return None
        if total.pos == 0 or total.neg == 0:
            return NAN
        return min(total.pairs / (total.pos * total.neg), 1.0)

    def average_precision(self, bint stepwise=False):
        cdef Summary total
        cdef Ranking ranking
        if not self.ready(&total):
            return None
        if self.ranking is None or not self.ranking.is_in_shape():
            self.ranking, ranking = None, Ranking(self.positive_entries)
            ranking.collect(self.root, self.height)
            self.ranking = ranking
        self.ranking_read = self.followed
        return self.ranking.average_precision(stepwise)

    def at_threshold(self, double threshold):
        cdef Summary total
        if not self.has_details(&total):
            return None
        cdef int64_t key = score_key(threshold, self.level)
        cdef Bin lowest = lowest_from(self.root, self.height, key, ROWS)
        if lowest.low >= threshold:
            return self.point(key, threshold)
        return self.point(key + 1, NAN if lowest.high >= threshold else threshold)

    def at_top(self, double rows):
        cdef Summary total
        return self.point(self.key_over(ROWS, rows) + 1) if self.has_details(&total) else None

    def at_fpr(self, double share):
        cdef Summary total
        if not self.has_details(&total):
            return None
        return self.most_recall(self.key_over(NEGATIVES, share * (1 + TIE) * total.neg) + 1)

    def at_recall(self, double share):
        cdef Summary total
        if not self.has_details(&total):
            return None
        if share == 1:
            return self.most_recall(EVERYTHING)
        cdef double needed = share * total.pos * (1 - TIE)
        return self.point(self.key_over(POSITIVES, nextafter(needed, 0)) if needed else NOTHING)

    def cheapest(self):
        cdef Summary total
        if not self.has_details(&total):
            return None
        return self.point(cheapest_cut(self.root, self.height))

    cdef inline bint ready(self, Summary *total) except -1:
        if not self.follow():
            return False
        total[0] = summarise(self.root)
        return (self.positive_entries == 0 or self.sound(total.pos)) and (
            self.positive_entries == self.entries or self.sound(total.neg)
        )

    cdef inline bint sound(self, double weight) noexcept:
        return max(1 / WEIGHT_RANGE, LEAST_SHARE * self.heaviest) < weight < WEIGHT_RANGE

    cdef bint has_details(self, Summary *total) except -1:
        self.details_read = self.changes.stop
        return self.matrix is not None and self.ready(total) and not self.is_blurred

    cdef inline int64_t key_over(self, Measure measure, double limit) noexcept:
        cdef double seen = 0
        return first_over(self.root, self.height, measure, limit, &seen)

    cdef tuple most_recall(self, int64_t cut):
        """The highest threshold that catches every positive which this cut catches."""
        return self.point(lowest_from(self.root, self.height, cut, POSITIVES).key)

    cdef tuple point(self, int64_t cut, double threshold=NAN):
        """A cut's point. Without a threshold, it has the lowest score that is flagged."""
        cdef Cells cells = cells_at(self.root, self.height, cut)
        cdef double fading = self.log.fading()
        cdef int cell
        for cell in range(4):
            cells.weight[cell] *= fading
            cells.money[cell] *= fading
        if isnan(threshold):
            threshold = lowest_from(self.root, self.height, cut, ROWS).low
        cdef double cost = total_price(&self.matrix.prices, &cells)
        return threshold, self.matrix.exported(&cells), cost, self.level == 0

    # Changing

    def revert(self, y_true, score, weight, amount, decision, /):
        """It needs only the leaves, so the summaries are left stale until a figure is read."""
        cdef Log log = self.log
        cdef Row row
        self.details_read = self.changes.stop
        if log.window or log.half_life or self.matrix is None:
            return False
        if not self.follow_in_leaves() or self.is_blurred:
            return False
        if not log.read(&row, y_true, score, weight, amount, None, decision):
            return False
        if row.weight == 0:
            return True
        cdef int64_t key = score_key(row.score, self.level)
        cdef Leaf *leaf = leaf_for(self.root, self.height, key)
        cdef int i = place_in(leaf, key, row.cell >= FN)
        if not (is_at(leaf, i, key, row.cell >= FN) and plainly_holds(leaf, i, &row)):
            return False
        if not self.sound(leaf.entries[i].weight.value):
            return False
        row.place, row.weight = 0, -row.weight
        if not (self.matrix.may_hold(&row) and log.take(&row)):
            return False
        log.reverted += 1
        return True

    cpdef bint follow(self) except -1:
        if not self.follow_in_leaves():
            return False
        refresh(self.root, self.height)
        return True

    cdef bint follow_in_leaves(self) except -1:
        cdef int64_t change, first = self.followed, stop = self.changes.stop
        if first < self.changes.start:
            return False
        # What nobody reads is kept up only for as long as making it anew would take.
        if self.matrix is not None:
            if stop - self.details_read > UNREAD + self.entries or not self.matrix.follow():
                return False
        if self.ranking is not None:
            if stop - self.ranking_read > UNREAD + min(self.entries // 128, self.ranking.size // 4):
                self.ranking = None
        self.followed = -1  # so that it declines for good, should memory run out half way
        for change in range(first, stop):
            if self.entries > IN_CACHE:
                self.look_ahead(change)
            self.count(self.changes.at(change))
        self.followed = stop
        # Branches are never joined, so drifting scores leave empty leaves behind, until it is rebuilt.
        return self.bins <= self.most_bins and self.leaves <= self.entries // 16 + 16

    cdef inline void look_ahead(self, int64_t change) noexcept:
        """Ask for the leaf of the change after this one: the next logged, or the next to leave."""
        cdef Ring held = self.log.held
        cdef double score
        if change + 1 < self.changes.stop:
            score = self.changes.at(change + 1).score
        elif self.log.window and held.start < held.stop:
            score = held.at(held.start).score
        else:
            return
        fetch(leaf_for(self.root, self.height, score_key(score, self.level)), leaf_bytes(False))

    cdef int count(self, Row *row) except -1:
        cdef int64_t key = score_key(row.score, self.level)
        cdef bint positive = row.cell >= FN
        cdef int64_t rows = 1 if (row.weight > 0) == positive else -1
        cdef Leaf *leaf = self.descend(key, False)
        cdef int i = place_in(leaf, key, positive)
        cdef Entry *entry = &leaf.entries[i]
        cdef double now = 0
        if not is_at(leaf, i, key, positive):
            self.insert(leaf, i, Entry(key, rows, Pair(row.weight, 0)))
            now = row.weight
            if leaf.prices:
                leaf.details[i] = EntryDetail(Pair(0, 0), Pair(0, 0), INFINITY, -INFINITY)
                self.count_details(leaf, i, row)
        elif entry.rows + rows:
            entry.rows += rows
            add_to_pair(&entry.weight, row.weight)
            now = entry.weight.value
            if leaf.prices:
                self.count_details(leaf, i, row)
        else:
            self.delete(leaf, i)
        self.heaviest = max(self.heaviest, -row.weight)
        if self.ranking is not None:
            refresh(self.root, self.height)
            self.ranking.change(self.root, self.height, key, positive, now)
        return 0

    cdef void count_details(self, Leaf *leaf, int i, Row *row) noexcept:
        cdef EntryDetail *kept = &leaf.details[i]
        cdef double money = money_of(row)
        add_to_pair(&kept.money, money)
        add_to_pair(&kept.squares, product(row.weight, fabs(row.weight)))
        kept.low, kept.high = min(kept.low, row.score + 0.0), max(kept.high, row.score)
        if row.weight < 0:
            self.is_blurred |= leaf.entries[i].weight.value < LEAST_SHARE * -row.weight
            self.is_blurred |= 0 < fabs(kept.money.value) < LEAST_SHARE * fabs(money)

    cdef Leaf *descend(self, int64_t key, bint appending) except NULL:
        """The leaf for a key, with its path marked stale. Full nodes are split, so it has room."""
        cdef Branch *branch = self.root
        cdef void *child
        cdef int height, i
        if branch.size == BRANCH_SIZE:
            branch = new_branch(branch.prices)
            insert_child(branch, 0, INT64_MIN, self.root)
            self.root = branch
            self.height += 1
        for height in range(self.height, 0, -1):
            i = child_for(branch, key)
            child = branch.children[i]
            if height <= 2 and self.entries > IN_CACHE:
                fetch(child, leaf_bytes(False) if height == 1 else branch_bytes(False))
            if (
                (<Leaf *>child).size == LEAF_SIZE
                if height == 1
                else (<Branch *>child).size == BRANCH_SIZE
            ):
                split_child(branch, i, height - 1, appending)
                self.leaves += height == 1
                i += branch.keys[i + 1] <= key
            branch.stale |= 1 << i
            self.parent, self.turn = branch, i
            branch = <Branch *>branch.children[i]
        return <Leaf *>branch

    cdef inline void insert(self, Leaf *leaf, int i, Entry entry) noexcept:
        move_entries(leaf, i + 1, leaf, i)
        leaf.entries[i] = entry
        self.note(leaf, i, 1)

    cdef inline void delete(self, Leaf *leaf, int i) noexcept:
        """Take an entry from the leaf of the last descent, which may then join one beside it."""
        self.note(leaf, i, -1)
        move_entries(leaf, i, leaf, i + 1)
        if leaf.size < LEAF_SIZE // 2:
            if join_leaves(self.parent, self.turn) or join_leaves(self.parent, self.turn - 1):
                self.leaves -= 1

    cdef inline void note(self, Leaf *leaf, int i, int change) noexcept:
        """Count an entry in or out. It is a bin of its own unless the other class shares its key."""
        cdef int other = i - 1 if leaf.entries[i].rows > 0 else i + 1
        self.entries += change
        self.positive_entries += change * (leaf.entries[i].rows > 0)
        if not (0 <= other < leaf.size and leaf.entries[other].key == leaf.entries[i].key):
            self.bins += change
