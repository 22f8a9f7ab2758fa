# A B+ tree of score keys. Each branch keeps a Summary of each child, recomputed from the child
# after every change and never adjusted, so no rounding error builds up.

cdef enum:
    LEAF_SIZE = 32
    LEAF_FILL = 22
    BRANCH_SIZE = 16  # four times four: see summarise


cdef struct Entry:  # One class at one key. At equal keys the negatives come first.
    int64_t key
    int64_t rows  # below 0 for the negative class
    double weight
    double lost  # what rounding `weight` lost


cdef struct Summary:
    double pos
    double neg
    double pairs  # the weight of pairs in the right order, with ties at one half


cdef struct Leaf:
    int size
    Entry entries[LEAF_SIZE]


# Child i holds the keys from keys[i] up to keys[i + 1]. Unused places hold the highest key and an
# empty summary, so that loops have a fixed length, which the processor need not guess.
cdef struct Branch:
    int size
    int64_t keys[BRANCH_SIZE]
    Summary summaries[BRANCH_SIZE]
    void *children[BRANCH_SIZE]


cdef Leaf *new_leaf() except NULL:
    cdef Leaf *leaf = <Leaf *>allocate(NULL, sizeof(Leaf))
    leaf.size = 0
    return leaf


cdef Branch *new_branch() except NULL:
    cdef Branch *branch = <Branch *>allocate(NULL, sizeof(Branch))
    truncate(branch, 0)
    return branch


cdef void truncate(Branch *branch, int size) noexcept:
    cdef int i
    branch.size = size
    for i in range(size, BRANCH_SIZE):
        branch.keys[i] = INT64_MAX
        branch.summaries[i] = Summary(0, 0, 0)


cdef void free_node(void *node, int height) noexcept:
    cdef int i
    if height:
        for i in range((<Branch *>node).size):
            free_node((<Branch *>node).children[i], height - 1)
    PyMem_Free(node)


cdef inline int child_for(Branch *branch, int64_t key) noexcept:
    cdef int i, child = 0
    for i in range(1, BRANCH_SIZE):
        child += branch.keys[i] <= key
    return min(child, branch.size - 1)


cdef inline void fetch(void *node, int size) noexcept:
    """Ask for all of a node's memory at once."""
    cdef int offset
    for offset in range(0, size, 64):
        prefetch(<char *>node + offset)


cdef inline Summary joined(Summary low, Summary high) noexcept:
    cdef double pairs = low.pairs + high.pairs + high.pos * low.neg
    return Summary(low.pos + high.pos, low.neg + high.neg, pairs)


cdef inline Summary joined_four(Summary *parts) noexcept:
    return joined(joined(parts[0], parts[1]), joined(parts[2], parts[3]))


cdef inline Summary summarise(void *node, int height) noexcept:
    cdef double pos = 0, neg = 0, pairs = 0, tied
    cdef Entry *entries = (<Leaf *>node).entries
    cdef Summary quarters[4]
    cdef int i
    if height:
        for i in range(4):
            quarters[i] = joined_four(&(<Branch *>node).summaries[4 * i])
        return joined_four(quarters)
    for i in range((<Leaf *>node).size):
        if entries[i].rows < 0:
            neg += entries[i].weight
        else:
            tied = entries[i - 1].weight if i and entries[i - 1].key == entries[i].key else 0
            pairs += entries[i].weight * (neg - tied / 2)
            pos += entries[i].weight
    return Summary(pos, neg, pairs)


cdef int split_child(Branch *parent, int i, int height, bint appending) except -1:
    """Move the upper part of child i, of this height, to a new child after it."""
    cdef Leaf *leaf = <Leaf *>parent.children[i]
    cdef Branch *branch = <Branch *>parent.children[i]
    cdef Leaf *upper_leaf
    cdef Branch *upper
    cdef int kept, j
    if height:
        upper, kept = new_branch(), branch.size // 2
        for j in range(kept, branch.size):
            copy_child(upper, j - kept, branch, j)
        upper.size = branch.size - kept
        truncate(branch, kept)
        insert_child(parent, i + 1, upper.keys[0], upper, height)
    else:
        upper_leaf, kept = new_leaf(), LEAF_FILL if appending else leaf.size // 2
        kept += leaf.entries[kept - 1].key == leaf.entries[kept].key  # a tie stays in one leaf
        upper_leaf.size, leaf.size = leaf.size - kept, kept
        memcpy(upper_leaf.entries, &leaf.entries[kept], upper_leaf.size * sizeof(Entry))
        insert_child(parent, i + 1, upper_leaf.entries[0].key, upper_leaf, height)
    parent.summaries[i] = summarise(parent.children[i], height)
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
    memcpy(&lower.entries[lower.size], upper.entries, upper.size * sizeof(Entry))
    lower.size += upper.size
    PyMem_Free(upper)
    for j in range(i + 1, parent.size - 1):
        copy_child(parent, j, parent, j + 1)
    truncate(parent, parent.size - 1)
    return True


cdef inline void copy_child(Branch *target, int i, Branch *source, int j) noexcept:
    target.keys[i] = source.keys[j]
    target.summaries[i] = source.summaries[j]
    target.children[i] = source.children[j]


cdef void insert_child(Branch *parent, int i, int64_t key, void *child, int height) noexcept:
    cdef int j
    for j in range(parent.size, i, -1):
        copy_child(parent, j, parent, j - 1)
    parent.keys[i] = key
    parent.summaries[i] = summarise(child, height)
    parent.children[i] = child
    parent.size += 1


cdef void refresh(Branch *branch, int height) noexcept:
    """Recompute every summary under a branch."""
    cdef int i
    for i in range(branch.size):
        if height > 1:
            refresh(<Branch *>branch.children[i], height - 1)
        branch.summaries[i] = summarise(branch.children[i], height - 1)


cdef inline void accumulate(Entry *entry, double weight) noexcept:
    """Add to an entry's weight, keeping what the rounding loses."""
    cdef double total = entry.weight + weight
    cdef double part = total - entry.weight
    cdef double lost = (entry.weight - (total - part)) + (weight - part) + entry.lost
    entry.weight = total + lost
    entry.lost = lost - (entry.weight - total)


cdef double negatives_between(void *node, int height, int64_t low, int64_t high) noexcept:
    """The negative weight at keys from `low` up to, but without, `high`."""
    cdef Branch *branch = <Branch *>node
    cdef Entry *entries = (<Leaf *>node).entries
    cdef double total = 0
    cdef int i, first, last
    if height == 0:
        for i in range((<Leaf *>node).size):
            if entries[i].rows < 0 and low <= entries[i].key < high:
                total += entries[i].weight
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
