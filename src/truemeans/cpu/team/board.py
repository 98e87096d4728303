"""How a team shares out steps, with no lock and no GIL.

The *leader*, which is the caller's thread, deals each thread a stretch of a step's units. A thread
takes spans from the front of its own stretch, which is the same on each sweep and so stays in its
cache, and then from the back of the others'. Nobody waits for a thread that has taken nothing, so
one that has no core costs nothing.
"""

from truemeans.cpu.jit import as_int, inline, invoke, kernel
from truemeans.cpu.jit.intrinsics import call_at
from truemeans.cpu.jit.signatures import I64, I64x2
from truemeans.cpu.simd.atomics import add_to, exchange, replace_if, shared

MOST_TASKS = 4
# A step of a program starts with its tasks. With none, the work is in Python.
FIRST, COUNT, UNIT, MOST_UNITS, THREADS, UNIT_COST, FIELDS = range(MOST_TASKS, MOST_TASKS + 7)

# The board has a line for each thing that some thread writes often.
LINE = 16
STEP, EPOCH, UNITS_LEFT, NEXT_STEP, YIELD, MEMBERS = range(0, 6 * LINE, LINE)
ACQUIRE, RELEASE = YIELD + 1, YIELD + 2  # With YIELD, the addresses of C functions.
# Within each member's part.
STRETCH, IS_BUSY, IS_ASLEEP, BELL, MEMBER = 0, 1, LINE, LINE + 1, 2 * LINE
MOST_THREADS = 1024

# A stretch is one number: the step's thread count, its end, and its start.
UNIT_BITS = 24
UNIT_MASK = 2**UNIT_BITS - 1
SHARE_TAKEN = 3  # A span is at most this part of what is left of a stretch.
# A thread looks so many times, then offers its core so many times, and then sleeps.
LOOKS, OFFERS = 4000, 400
NONE_LEFT, PAUSED, WAITING, FINISHED = -1, -2, -3, -4  # In place of the start of a span.


@inline
def _take(board: I64, worker: int, owner: int) -> tuple[int, int]:
    """A span of units from the owner's stretch, which may be empty."""
    at = MEMBERS + owner * MEMBER + STRETCH
    while True:
        stretch = shared(board, at)
        start, end = stretch & UNIT_MASK, stretch >> UNIT_BITS & UNIT_MASK
        threads = stretch >> 2 * UNIT_BITS
        if start == end or worker >= threads:
            return start, start
        size = (end - start + SHARE_TAKEN - 1) // SHARE_TAKEN if threads > 1 else end - start
        # A later step's stretch may look the same, so its limit is checked again in `_work`.
        size = min(size, shared(board, STEP + MOST_UNITS))
        if replace_if(
            board, at, stretch, stretch + (size if worker == owner else -size << UNIT_BITS)
        ):
            return (start, start + size) if worker == owner else (end - size, end)


@inline
def _work(board: I64, worker: int, budget: int) -> tuple[int, int, int]:
    """Run spans until none is left, the budget is spent, or one is for Python.

    Gives that span's units, and the budget that remains.
    """
    threads, done, visited = shared(board, STEP + THREADS), 0, 0
    first = last = as_int(NONE_LEFT)
    while visited < threads and budget > 0:
        first, last = _take(board, worker, (worker + visited) % threads)
        if first == last:
            first, visited = as_int(NONE_LEFT), visited + 1
            continue
        # The step cannot change while these units are unfinished.
        if not board[STEP]:
            break
        unit, most = board[STEP + UNIT], board[STEP + MOST_UNITS]
        for at in range(first, last, most):
            stop = min(min(at + most, last) * unit, board[STEP + COUNT])
            span = (board[STEP + FIRST] + at * unit, board[STEP + FIRST] + stop)
            for place in range(MOST_TASKS):
                if board[STEP + place]:
                    invoke(board[STEP + place], worker, span)
        done, budget = done + last - first, budget - (last - first) * board[STEP + UNIT_COST]
        first = as_int(PAUSED)
    if done:
        add_to(board, UNITS_LEFT, -done)
    return first, last, budget


@inline
def _wake_two(board: I64, worker: int) -> None:
    for other in range(2 * worker + 1, min(2 * worker + 3, shared(board, STEP + THREADS))):
        member = MEMBERS + other * MEMBER
        if shared(board, member + IS_ASLEEP) and exchange(board, member + IS_ASLEEP, 0):
            call_at(board[RELEASE], board[member + BELL], 0, 0, 0)


@inline
def _deal(board: I64, program: I64x2, step: int) -> None:
    for field in range(FIELDS):
        board[STEP + field] = program[step, field]
    threads, unit = program[step, THREADS], program[step, UNIT]
    units = (program[step, COUNT] + unit - 1) // unit
    exchange(board, UNITS_LEFT, units)
    for worker in range(threads):
        start, end = units * worker // threads, units * (worker + 1) // threads
        stretch = (threads << UNIT_BITS | end) << UNIT_BITS | start
        exchange(board, MEMBERS + worker * MEMBER + STRETCH, stretch)
    if threads > 1:
        add_to(board, EPOCH, 1)
        _wake_two(board, as_int(0))


@kernel
def take_part(
    board: I64, worker: int, finished: int, program: I64x2, halt: I64, budget: int
) -> tuple[int, int]:
    """Go on after finishing so many units in Python. Gives the next span of those.

    The leader also returns when it has spent its budget, and when the program has ended. That is
    after its last step; or if `halt` has a cell, after any step that sets it.
    """
    if finished:
        add_to(board, UNITS_LEFT, -finished)
    member, waited = MEMBERS + worker * MEMBER, 0
    while True:
        epoch = shared(board, EPOCH)
        if 0 < worker < shared(board, STEP + THREADS):
            _wake_two(board, worker)
            waited = 0
        exchange(board, member + IS_BUSY, 1)
        first, last, left = _work(board, worker, budget)
        if first != NONE_LEFT:
            return first, last
        exchange(board, member + IS_BUSY, 0)
        if worker == 0:
            while shared(board, UNITS_LEFT):
                waited += 1
                if waited > LOOKS:
                    call_at(board[YIELD], 0, 0, 0, 0)
                if waited > LOOKS + OFFERS:
                    return as_int(WAITING), last
            step, waited, budget = board[NEXT_STEP], 0, left
            if halt[0] if halt.size else step == len(program):
                return as_int(FINISHED), last
            board[NEXT_STEP] = step % len(program) + 1
            _deal(board, program, step % len(program))
        while worker and shared(board, EPOCH) == epoch:
            waited += 1
            if waited > LOOKS + OFFERS:
                exchange(board, member + IS_ASLEEP, 1)
                # Whoever clears that flag for us also rings the bell.
                if shared(board, EPOCH) == epoch or not exchange(board, member + IS_ASLEEP, 0):
                    call_at(board[ACQUIRE], board[member + BELL], 1, 0, 0)
            elif waited > LOOKS:
                call_at(board[YIELD], 0, 0, 0, 0)
