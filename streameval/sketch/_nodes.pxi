# A B+ tree of score keys, with the lowest on the left. A branch keeps a Summary of each child:
#
#                 [ pos 1, neg 2, pairs 1 | pos 2, neg 1, pairs 1.5 ]       a branch
#                   /                              \
#     [ 0.1 neg | 0.3 pos | 0.4 neg ]    [ 0.7 neg | 0.7 pos | 0.9 pos ]    its leaves
#
# Two neighbours combine without a look inside: every positive on the right outranks every negative
# on the left. Here that makes 1 + 1.5 + 2 * 2 = 6.5 pairs in order, of 3 * 3, which is the ROC-AUC.
#
# A change marks its path as stale, and `refresh` works those summaries out again from their parts.
# None is ever adjusted, so no rounding error builds up.
#
# The nodes of a *detailed* tree have prices, and end in an array of details for operating points.
# Other nodes are allocated without that array.

cdef enum:
    LEAF_SIZE = 32  # a multiple of four: see place_in
    LEAF_FILL = 22  # of a new tree, which leaves room for changes
    BRANCH_SIZE = 16  # four times four: see summarise


cdef struct Entry:  # One class at one key. At equal keys the negatives come first.
    int64_t key
    int64_t rows  # below 0 for the negative class
    Pair weight


cdef struct EntryDetail:
    Pair money
    Pair squares  # of the weights
    double low, high  # its scores, which differ only once the sketch is coarse


cdef struct Summary:
    double pos
    double neg
    double pairs  # the weight of pairs in the right order, with ties at one half


cdef struct Detail:
    double rows, pos_money, neg_money
    double flagged, passed  # the cost of flagging all of these rows, and of flagging none
    double least  # the cost at the best threshold for them
    double refunds  # the size of the costs that come from money below 0


cdef struct Leaf:
    int size
    Prices *prices
    Entry entries[LEAF_SIZE]
    EntryDetail details[LEAF_SIZE]


# Child i holds the keys from keys[i] up to keys[i + 1]. Unused places hold the highest key and an
# empty summary, so that loops have a fixed length, which the processor need not guess.
cdef struct Branch:
    int size
    unsigned stale  # a bit for each child
    Prices *prices
    int64_t keys[BRANCH_SIZE]
    Summary summaries[BRANCH_SIZE]
    void *children[BRANCH_SIZE]
    Detail details[BRANCH_SIZE]


cdef inline size_t leaf_bytes(bint detailed) noexcept:
    return sizeof(Leaf) - (0 if detailed else LEAF_SIZE * sizeof(EntryDetail))


cdef inline size_t branch_bytes(bint detailed) noexcept:
    return sizeof(Branch) - (0 if detailed else BRANCH_SIZE * sizeof(Detail))


cdef Leaf *new_leaf(Prices *prices) except NULL:
    cdef Leaf *leaf = <Leaf *>allocate(NULL, leaf_bytes(prices != NULL))
    leaf.size, leaf.prices = 0, prices
    return leaf


cdef Branch *new_branch(Prices *prices) except NULL:
    cdef Branch *branch = <Branch *>allocate(NULL, branch_bytes(prices != NULL))
    branch.stale, branch.prices = 0, prices
    truncate(branch, 0)
    return branch


cdef void free_node(void *node, int height) noexcept:
    cdef int i
    if height:
        for i in range((<Branch *>node).size):
            free_node((<Branch *>node).children[i], height - 1)
    PyMem_Free(node)


cdef inline int child_for(Branch *branch, int64_t key) noexcept:
    """Which quarter, and then which child in it."""
    cdef int64_t *keys = branch.keys
    cdef int i = 4 * ((keys[4] <= key) + (keys[8] <= key) + (keys[12] <= key))
    i += (keys[i + 1] <= key) + (keys[i + 2] <= key) + (keys[i + 3] <= key)
    return min(i, branch.size - 1)


cdef inline Leaf *leaf_for(void *node, int height, int64_t key) noexcept:
    for _ in range(height):
        node = (<Branch *>node).children[child_for(<Branch *>node, key)]
    return <Leaf *>node


cdef inline int place_in(Leaf *leaf, int64_t key, bint positive) noexcept:
    """Where the entry of this key and class is, or would go: in which four, and where in them.

    The loops have a fixed length, so the processor need not guess. Unused places count for nothing.
    """
    cdef int j, i = 0, first = 0
    for j in range(3, LEAF_SIZE - 1, 4):
        first += 4 * ((j < leaf.size) & (leaf.entries[j].key < key))
    for j in range(4):
        i += (first + j < leaf.size) & (leaf.entries[first + j].key < key)
    i += first
    return i + (positive and is_at(leaf, i, key, False))


cdef inline bint is_at(Leaf *leaf, int i, int64_t key, bint positive) noexcept:
    return i < leaf.size and leaf.entries[i].key == key and (leaf.entries[i].rows > 0) == positive


cdef inline bint ends_bin(Leaf *leaf, int i) noexcept:
    """Whether a threshold can fall just above an entry. A tie always lies within one leaf."""
    return i + 1 == leaf.size or leaf.entries[i + 1].key != leaf.entries[i].key


cdef inline void fetch(void *node, size_t size) noexcept:
    """Ask for all of a node's memory at once."""
    cdef int offset
    for offset in range(0, <int>size, 64):
        prefetch(<char *>node + offset)


# Summaries


cdef void refresh(Branch *branch, int height) noexcept:
    """Work out the stale summaries under a branch."""
    cdef void *child
    cdef int i
    while branch.stale:
        i = lowest_bit(branch.stale)
        branch.stale &= branch.stale - 1
        child = branch.children[i]
        if height > 1:
            refresh(<Branch *>child, height - 1)
        branch.summaries[i] = summarise(<Branch *>child) if height > 1 else sum_up(<Leaf *>child)
        if branch.prices:
            branch.details[i] = detail(<Branch *>child) if height > 1 else price_up(<Leaf *>child)


cdef inline Summary joined(Summary low, Summary high) noexcept:
    cdef double pairs = low.pairs + high.pairs + high.pos * low.neg
    return Summary(low.pos + high.pos, low.neg + high.neg, pairs)


cdef inline Summary joined_four(Summary *parts) noexcept:
    return joined(joined(parts[0], parts[1]), joined(parts[2], parts[3]))


cdef inline Summary summarise(Branch *branch) noexcept:
    cdef Summary quarters[4]
    cdef int i
    for i in range(4):
        quarters[i] = joined_four(&branch.summaries[4 * i])
    return joined_four(quarters)


cdef inline Summary sum_up(Leaf *leaf) noexcept:
    cdef double pos = 0, neg = 0, pairs = 0, weight, tied
    cdef int i
    for i in range(leaf.size):
        weight = leaf.entries[i].weight.value
        if leaf.entries[i].rows < 0:
            neg += weight
        else:
            tied = leaf.entries[i - 1].weight.value if i and not ends_bin(leaf, i - 1) else 0
            pairs += weight * (neg - tied / 2)
            pos += weight
    return Summary(pos, neg, pairs)


cdef inline void put_above(Detail *low, Detail *high) noexcept:
    """Join higher scores to `low`. The best threshold lies in one of the two."""
    low.least = min(low.least + high.flagged, low.passed + high.least)
    low.rows += high.rows
    low.pos_money += high.pos_money
    low.neg_money += high.neg_money
    low.flagged += high.flagged
    low.passed += high.passed
    low.refunds += high.refunds


cdef Detail detail(Branch *branch) noexcept:
    cdef Detail total = branch.details[0]
    cdef int i
    for i in range(1, branch.size):
        put_above(&total, &branch.details[i])
    return total


cdef Detail price_up(Leaf *leaf) noexcept:
    cdef Detail total = Detail(0, 0, 0, 0, 0, 0, 0), one
    cdef int i
    for i in range(leaf.size):
        one = entry_detail(leaf, i)
        put_above(&total, &one)
    return total


cdef inline Detail entry_detail(Leaf *leaf, int i) noexcept:
    """An entry as a Detail. Its `least` stands for a threshold just above it, if one can be."""
    cdef int64_t rows = leaf.entries[i].rows
    cdef double weight = leaf.entries[i].weight.value, money = leaf.details[i].money.value
    cdef int passed = FN if rows > 0 else TN, flagged = passed + 1
    cdef double rates = fabs(leaf.prices.rate[passed]) + fabs(leaf.prices.rate[flagged])
    cdef double if_passed = price(leaf.prices, passed, weight, money)
    return Detail(
        rows=fabs(<double>rows),
        pos_money=money if rows > 0 else 0,
        neg_money=0 if rows > 0 else money,
        flagged=price(leaf.prices, flagged, weight, money),
        passed=if_passed,
        least=if_passed if ends_bin(leaf, i) else INFINITY,
        refunds=rates * max(-money, 0.0),
    )


cdef double negatives_between(void *node, int height, int64_t low, int64_t high) noexcept:
    """The negative weight at keys from `low` up to, but without, `high`."""
    cdef Branch *branch = <Branch *>node
    cdef Entry *entries = (<Leaf *>node).entries
    cdef double total = 0
    cdef int i, first, last
    if height == 0:
        for i in range((<Leaf *>node).size):
            if entries[i].rows < 0 and low <= entries[i].key < high:
                total += entries[i].weight.value
        return total
    first, last = child_for(branch, low), child_for(branch, high)
    for i in range(first, last + 1):
        if (i > first or low == INT64_MIN) and (i < last or high == INT64_MAX):
            total += branch.summaries[i].neg
        else:
            total += negatives_between(
                branch.children[i],
                height - 1,
                low if i == first else INT64_MIN,
                high if i == last else INT64_MAX,
            )
    return total


# Splitting and joining


cdef int split_child(Branch *parent, int i, int height, bint appending) except -1:
    """Move the upper part of child i, of this height, to a new child after it."""
    cdef Leaf *leaf = <Leaf *>parent.children[i]
    cdef Branch *branch = <Branch *>parent.children[i]
    cdef Leaf *upper_leaf
    cdef Branch *upper
    cdef int kept, j
    if height:
        upper, kept = new_branch(parent.prices), branch.size // 2
        for j in range(kept, branch.size):
            copy_child(upper, j - kept, branch, j)
        upper.size = branch.size - kept
        truncate(branch, kept)
        insert_child(parent, i + 1, upper.keys[0], upper)
    else:
        upper_leaf, kept = new_leaf(parent.prices), LEAF_FILL if appending else leaf.size // 2
        kept += not ends_bin(leaf, kept - 1)
        move_entries(upper_leaf, 0, leaf, kept)
        leaf.size = kept
        insert_child(parent, i + 1, upper_leaf.entries[0].key, upper_leaf)
    parent.stale |= 1 << i
    return 0


cdef bint join_leaves(Branch *parent, int i) noexcept:
    """Move leaf i + 1 into leaf i, if both exist and leave room to spare."""
    if not 0 <= i < parent.size - 1:
        return False
    cdef Leaf *lower = <Leaf *>parent.children[i]
    cdef Leaf *upper = <Leaf *>parent.children[i + 1]
    cdef int j
    if lower.size + upper.size > LEAF_SIZE - 3:
        return False
    move_entries(lower, lower.size, upper, 0)
    PyMem_Free(upper)
    for j in range(i + 1, parent.size - 1):
        copy_child(parent, j, parent, j + 1)
    truncate(parent, parent.size - 1)
    parent.stale |= 1 << i
    return True


cdef inline void move_entries(Leaf *target, int i, Leaf *source, int j) noexcept:
    """Make the source's entries from j on into the target's from i on. The two may be one leaf."""
    cdef int count = source.size - j
    memmove(&target.entries[i], &source.entries[j], count * sizeof(Entry))
    if target.prices:
        memmove(&target.details[i], &source.details[j], count * sizeof(EntryDetail))
    target.size = i + count


cdef inline void copy_child(Branch *target, int i, Branch *source, int j) noexcept:
    target.keys[i] = source.keys[j]
    target.summaries[i] = source.summaries[j]
    target.children[i] = source.children[j]
    target.stale = target.stale & ~(1u << i) | (source.stale >> j & 1) << i
    if target.prices:
        target.details[i] = source.details[j]


cdef void insert_child(Branch *parent, int i, int64_t key, void *child) noexcept:
    cdef int j
    for j in range(parent.size, i, -1):
        copy_child(parent, j, parent, j - 1)
    parent.keys[i], parent.children[i] = key, child
    parent.stale |= 1 << i
    parent.size += 1


cdef void truncate(Branch *branch, int size) noexcept:
    cdef int i
    branch.size = size
    branch.stale &= (1 << size) - 1
    for i in range(size, BRANCH_SIZE):
        branch.keys[i] = INT64_MAX
        branch.summaries[i] = Summary(0, 0, 0)
