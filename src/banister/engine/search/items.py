"""The parser's half of a chart search: Earley's predictions and completions.

Each origin keeps both the items that wait for it and the tasks that have ended it, and pairs each
newcomer with the other list. So tasks may be done in any order, and a hole may lead to itself.
"""

from banister.engine.earley.columns import (
    EDGE,
    END_ROW,
    FIRST_ROW,
    IN_COLUMN,
    POINT,
    ROW_SIZE,
    SHAPE_OF,
    column_after,
    debt_of,
    origin_of,
)
from banister.engine.earley.dotted_rules import (
    AFTER_MEMBER,
    BAG,
    EDGE_SIZE,
    FINAL,
    IN_BAG,
    OPENED,
    PHASE,
    PLACEHOLDER,
    RECURSIVE_TAIL,
    REQUIRED_COUNT,
    ROLE,
    START,
    SYMBOL,
    UNCOUNTED,
    bag_point_after,
    cost,
    edges_of,
    is_rule,
    point_after,
    requiring_only,
    unseen_bag_point,
)
from banister.engine.earley.linking import follow_of
from banister.engine.lexer.derivatives import under_guard
from banister.engine.lexer.nodes import ALL, ENDS, FIRST, SHORTEST, has
from banister.engine.runtime.bytesets import has_byte, overlap
from banister.engine.runtime.heap import (
    FAR,
    MISSING,
    allocate,
    end_of,
    recall,
    remember,
)
from banister.engine.runtime.jit import Words, kernel
from banister.engine.search.agenda import (
    BOUND_THREAD,
    COARSE,
    CORE,
    DETAIL,
    END,
    FAN,
    FOLLOW,
    FORGETFUL,
    FOUND,
    GRAMMAR,
    HOLE,
    ITEM,
    NEXT_LINK,
    NO_LABEL,
    ORIGIN,
    ORIGIN_SIZE,
    OUTER,
    OWED,
    PARENT,
    PLACED,
    RELAXED,
    RETURNS,
    SEQUEL,
    SIGNATURE,
    SITE,
    SITE_GUARD,
    SORT,
    SPENT,
    STEP,
    SUBTASK,
    SUSPECTS,
    TASK,
    WAITERS,
    add_link,
    derive,
    new_task,
    offer,
    step_kind,
)


@kernel
def _can_start(m: Words, s: Words, site: int, first: int) -> bool:
    """Whether one of the bytes in `first` can come next."""
    if s[site + FAN] != 0:
        return overlap(m, first, m[s[site + FAN] + FIRST])
    kind = step_kind(s, s[site + STEP])
    return has_byte(m, first, kind) if kind < HOLE else kind != END


@kernel
def _can_follow(m: Words, s: Words, site: int, origin: int) -> bool:
    return step_kind(s, s[site + STEP]) == END or _can_start(m, s, site, s[origin + FOLLOW])


@kernel
def _offer_item(m: Words, s: Words, point: int, origin: int, site: int, spent: int) -> int:
    if m[point + IN_BAG] and s[RELAXED] == FORGETFUL:
        point = unseen_bag_point(m, m[point + BAG], m[point + PHASE], UNCOUNTED)
    elif m[point + IN_BAG] and s[SUSPECTS] != 0 and m[point + PHASE] == OPENED:
        point = requiring_only(m, point, s[SUSPECTS])
    can_end = m[point + SHORTEST] == 0 or m[point + FINAL] != 0
    can_end = can_end and _can_follow(m, s, site, origin)
    if m[point + SHORTEST] == FAR or not (can_end or _can_start(m, s, site, m[point + FIRST])):
        return 0
    return offer(m, s, ITEM, point, origin, site, spent, m[point + SHORTEST])


@kernel
def frozen_origin(m: Words, s: Words, sequel: int) -> int:
    origin = recall(s, sequel, 0, 0)
    if origin == MISSING:
        origin = remember(s, sequel, 0, 0, allocate(s, ORIGIN_SIZE))
        s[origin + SEQUEL] = s[origin + SIGNATURE] = sequel
        s[origin + OUTER] = s[origin + OWED] = debt_of(m, sequel)
        s[origin + FOLLOW] = m[m[column_after(m, sequel) + SHAPE_OF] + FIRST]
    return origin


@kernel
def _advance(m: Words, s: Words, waiter: int, ended: int) -> None:
    """Move a waiting item over the symbol that a task has ended. Both are links."""
    item, edge = s[waiter + TASK], s[waiter + DETAIL]
    task, site = s[ended + TASK], s[ended + DETAIL]
    member = m[edge + ROLE] >= 0 and s[RELAXED] != FORGETFUL
    if member and s[item + SITE] == site and _takes_placeholders(s, site):
        return
    spent = s[item + SPENT] + s[task + SPENT]
    if s[task + SORT] == ITEM:
        spent += m[s[task + CORE] + SHORTEST]  # The members that its placeholders stand for.
    after = point_after(m, s[item + CORE], edge)
    derive(s, _offer_item(m, s, after, s[item + ORIGIN], site, spent), item, SUBTASK, task)


@kernel
def _takes_placeholders(s: Words, site: int) -> bool:
    return s[site + SITE_GUARD] == ALL and step_kind(s, s[site + STEP]) == HOLE


@kernel
def end_symbol(m: Words, s: Words, task: int, site: int) -> None:
    origin = s[task + ORIGIN]
    if recall(s, origin, site, -1) != MISSING:
        return
    remember(s, origin, site, -1, task)
    sequel = s[origin + SEQUEL]
    if sequel != 0 and m[sequel + IN_COLUMN] == 0:
        at = s[site + STEP]
        at += step_kind(s, at) == HOLE and has(m, s[site + SITE_GUARD], ENDS)
        if step_kind(s, at) == END:
            s[FOUND] = new_task(s, ITEM, 0, origin, site, 0)
            derive(s, s[FOUND], 0, SUBTASK, task)
    elif sequel != 0 and s[origin + WAITERS] == 0:
        for row in range(m[sequel + FIRST_ROW], m[sequel + END_ROW], ROW_SIZE):
            earlier = frozen_origin(m, s, origin_of(m, sequel, row))
            item = new_task(s, ITEM, m[row + POINT], earlier, 0, 0)
            add_link(s, origin + WAITERS, item, m[row + EDGE])
    add_link(s, origin + RETURNS, task, site)
    waiter = s[origin + WAITERS]
    while waiter != 0:
        _advance(m, s, waiter, s[origin + RETURNS])
        waiter = s[waiter + NEXT_LINK]


@kernel
def _is_blurred(m: Words, s: Words, edge: int) -> bool:
    """Whether any text at all passes for the edge's symbol."""
    return s[RELAXED] == COARSE and m[edge + ROLE] == 0


@kernel
def _start_symbol(m: Words, s: Words, symbol: int, origin: int, site: int) -> None:
    if is_rule(m, symbol):
        _offer_item(m, s, m[symbol + START], origin, site, 0)
    else:
        state = under_guard(m, s[site + SITE_GUARD], symbol)
        offer(m, s, BOUND_THREAD, state, origin, site, 0, cost(m, symbol))


@kernel
def _await_symbol(m: Words, s: Words, item: int, edge: int) -> None:
    symbol, site = m[edge + SYMBOL], s[item + SITE]
    after = point_after(m, s[item + CORE], edge)
    outer = min(s[s[item + ORIGIN] + OUTER] + s[item + SPENT] + m[after + SHORTEST], FAR)
    origin = recall(s, symbol, site, -2)
    if origin == MISSING:
        origin = remember(s, symbol, site, -2, allocate(s, ORIGIN_SIZE))
        s[origin + OUTER], s[origin + FOLLOW] = FAR + 1, follow_of(m, s[GRAMMAR], symbol)
    if outer < s[origin + OUTER]:
        s[origin + OUTER], s[origin + PARENT] = outer, item
        s[origin + OWED] = min(s[s[item + ORIGIN] + OWED] + m[after + SHORTEST], FAR)
        s[origin + SIGNATURE] = (s[s[item + ORIGIN] + SIGNATURE] * 1000003 + after) & 0x3FFFFFFF
        _start_symbol(m, s, symbol, origin, site)
    add_link(s, origin + WAITERS, item, edge)
    ended = s[origin + RETURNS]
    while ended != 0:
        _advance(m, s, s[origin + WAITERS], ended)
        ended = s[ended + NEXT_LINK]


@kernel
def _await_coarsely(m: Words, s: Words, item: int, edge: int) -> None:
    """With little nesting left, stacks are fewer than sites, so the origin stands for a stack."""
    origin = recall(s, edge, s[item + ORIGIN], -2)
    if origin == MISSING:
        origin = remember(s, edge, s[item + ORIGIN], -2, allocate(s, ORIGIN_SIZE))
        s[origin + FOLLOW], s[origin + SIGNATURE] = (
            follow_of(m, s[GRAMMAR], m[edge + SYMBOL]),
            origin,
        )
        after = point_after(m, s[item + CORE], edge)
        s[origin + OUTER] = min(s[s[item + ORIGIN] + OUTER] + m[after + SHORTEST], FAR)
        add_link(s, origin + WAITERS, item, edge)
    symbol = ALL if _is_blurred(m, s, edge) else m[edge + SYMBOL]
    _start_symbol(m, s, symbol, origin, s[item + SITE])


@kernel
def do_item(m: Words, s: Words, item: int) -> None:
    point, origin, site, spent = s[item + CORE], s[item + ORIGIN], s[item + SITE], s[item + SPENT]
    edges = edges_of(m, point)
    for edge in range(edges + 1, end_of(m, edges), EDGE_SIZE):
        symbol = m[edge + SYMBOL]
        may_be_next = cost(m, symbol) == 0 or _can_start(m, s, site, m[symbol + FIRST])
        optional = m[edge + ROLE] > 0 and m[edge + ROLE] > m[m[point + BAG] + REQUIRED_COUNT]
        covered = optional and _is_blurred(m, s, edges + 1)
        if covered or not (may_be_next or _is_blurred(m, s, edge)):
            continue
        if m[edge + ROLE] == RECURSIVE_TAIL:
            # The callee takes over the caller's origin, so right recursion takes linear time.
            derive(s, _offer_item(m, s, m[symbol + START], origin, site, spent), item, NO_LABEL, 0)
        elif s[RELAXED] == COARSE:
            _await_coarsely(m, s, item, edge)
        else:
            _await_symbol(m, s, item, edge)
    wants_member = m[point + IN_BAG] != 0 and m[point + PHASE] != AFTER_MEMBER
    if wants_member and s[RELAXED] != FORGETFUL and _takes_placeholders(s, site):
        after = bag_point_after(m, point, PLACEHOLDER)
        derive(s, _offer_item(m, s, after, origin, site, spent), item, PLACED, 0)
    if m[point + FINAL] and _can_follow(m, s, site, origin):
        end_symbol(m, s, item, site)
