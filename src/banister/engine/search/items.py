"""The parser's half of a chart search: Earley's predictions and completions.

Each origin keeps both the items that wait for it and the tasks that have ended it, and pairs each
newcomer with the other list. So tasks may be done in any order, and a hole may lead to itself.
"""

from banister.engine.earley import columns
from banister.engine.earley.columns import Cont, Waiter, column_after, distance_of, next_bytes
from banister.engine.earley.dotted_rules import (
    UNCOUNTED,
    BagRule,
    Dotted,
    Edge,
    Phase,
    Role,
    Rule,
    advance,
    advance_bag,
    cost,
    edges_of,
    is_rule,
    requiring_only,
    unseen_dotted_bag,
)
from banister.engine.earley.linking import follow_of
from banister.engine.lexer.dfa import under_guard
from banister.engine.lexer.nodes import ALL, FIRST, SHORTEST, Flag, first_of, has, shortest_of
from banister.engine.runtime.bytesets import has_byte, overlap
from banister.engine.runtime.heap import FAR, allocate
from banister.engine.runtime.jit import Words, kernel
from banister.engine.runtime.tables import MISSING, recall, remember
from banister.engine.search.agenda import add_link, derive, new_task, offer, step_kind
from banister.engine.search.beam import REPEATED, admits, burden_of, keys_after
from banister.engine.search.layout import Label, Link, Origin, Relax, Search, Site, Sort, Step, Task


@kernel
def _may_come_next(m: Words, s: Words, site: int, first: int) -> bool:
    """Whether one of the bytes in `first` can come next."""
    if s[site + Site.FRONTIER] != 0:
        return overlap(m, first, first_of(m, s[site + Site.FRONTIER]))
    kind = step_kind(s, s[site + Site.STEP])
    return has_byte(m, first, kind) if kind < Step.HOLE else kind != Step.END


@kernel
def _can_follow(m: Words, s: Words, site: int, origin: int) -> bool:
    is_end = step_kind(s, s[site + Site.STEP]) == Step.END
    return is_end or _may_come_next(m, s, site, s[origin + Origin.FOLLOW])


@kernel
def _may_go_on(m: Words, s: Words, dotted: int, origin: int, site: int) -> bool:
    left = m[dotted + SHORTEST]
    can_end = (left == 0 or m[dotted + Dotted.FINAL] != 0) and _can_follow(m, s, site, origin)
    return left < FAR and (can_end or _may_come_next(m, s, site, m[dotted + FIRST]))


@kernel
def _offer_item(m: Words, s: Words, dotted: int, origin: int, site: int, spent: int) -> int:
    if m[dotted + Dotted.IN_BAG]:
        phase = m[dotted + Dotted.PHASE]
        if s[Search.RELAXED] == Relax.FORGETFUL:
            dotted = unseen_dotted_bag(m, m[dotted + Dotted.BAG], phase, UNCOUNTED)
        elif s[Search.SUSPECTS] != 0 and phase == Phase.OPENED:
            dotted = requiring_only(m, dotted, s[Search.SUSPECTS])
    if not _may_go_on(m, s, dotted, origin, site):
        return 0
    return offer(m, s, Sort.ITEM, dotted, origin, site, spent, m[dotted + SHORTEST])


@kernel
def _offer_next(
    m: Words, s: Words, item: int, after: int, site: int, spent: int, keys: int, burden: int
) -> int:
    """Offer the item at a later dotted rule. In a beam it has these keys, and this more burden."""
    origin = s[item + Task.ORIGIN]
    if s[Search.BEAM] == 0 or not m[after + Dotted.IN_BAG]:
        return _offer_item(m, s, after, origin, site, spent)
    burden = min(burden + s[item + Task.BURDEN], FAR)
    if not (
        _may_go_on(m, s, after, origin, site) and admits(m, s, after, origin, site, keys, burden)
    ):
        return 0
    moved = _offer_item(m, s, after, origin, site, spent)
    if moved != 0:
        s[moved + Task.KEYS], s[moved + Task.BURDEN] = keys, burden
    return moved


@kernel
def frozen_origin(m: Words, s: Words, cont: int) -> int:
    origin = recall(s, cont, 0, 0)
    if origin == MISSING:
        origin = remember(s, cont, 0, 0, allocate(s, Origin.SIZE))
        s[origin + Origin.CONT] = s[origin + Origin.SIGNATURE] = cont
        s[origin + Origin.OUTER] = s[origin + Origin.OWED] = distance_of(m, cont)
        s[origin + Origin.FOLLOW] = next_bytes(m, column_after(m, cont))
    return origin


@kernel
def _complete_item(m: Words, s: Words, waiter: int, ended: int) -> None:
    """Move a waiting item over the symbol that a task has ended. Both are links."""
    item, edge = s[waiter + Link.TASK], s[waiter + Link.DETAIL]
    task, site = s[ended + Link.TASK], s[ended + Link.DETAIL]
    member = m[edge + Edge.ROLE] >= 0 and s[Search.RELAXED] != Relax.FORGETFUL
    if member and s[item + Task.SITE] == site and _takes_placeholders(s, site):
        return
    spent = s[item + Task.SPENT] + s[task + Task.SPENT]
    if s[task + Task.SORT] == Sort.ITEM:
        spent += shortest_of(m, s[task + Task.CORE])  # The members that its placeholders stand for.
    keys, burden = s[item + Task.KEYS], 0
    if s[Search.BEAM] != 0 and m[edge + Edge.ROLE] > 0:
        burden = burden_of(m, s, m[edge + Edge.SYMBOL], s[site + Site.STEP])
    elif s[Search.BEAM] != 0 and m[edge + Edge.ROLE] == 0:
        keys = keys_after(s, item, task)
        burden = int(keys != s[item + Task.KEYS])
    if keys == REPEATED:
        s[Search.GAVE_UP] = 1
        return
    moved = _offer_next(
        m, s, item, advance(m, s[item + Task.CORE], edge), site, spent, keys, burden
    )
    derive(s, moved, item, Label.SUBTASK, task)


@kernel
def _takes_placeholders(s: Words, site: int) -> bool:
    return s[site + Site.GUARD] == ALL and step_kind(s, s[site + Site.STEP]) == Step.HOLE


@kernel
def end_symbol(m: Words, s: Words, task: int, site: int) -> None:
    origin = s[task + Task.ORIGIN]
    if recall(s, origin, site, -1) != MISSING:
        return
    remember(s, origin, site, -1, task)
    cont = s[origin + Origin.CONT]
    if cont != 0 and m[cont + Cont.COLUMN] == 0:
        at = s[site + Site.STEP]
        at += step_kind(s, at) == Step.HOLE and has(m, s[site + Site.GUARD], Flag.ENDS)
        if step_kind(s, at) == Step.END:
            s[Search.FOUND] = new_task(s, Sort.ITEM, 0, origin, site, 0)
            derive(s, s[Search.FOUND], 0, Label.SUBTASK, task)
    elif cont != 0 and s[origin + Origin.WAITERS] == 0:
        for waiter in columns.waiters_of(m, cont):
            earlier = frozen_origin(m, s, columns.origin_of(m, cont, waiter))
            item = new_task(s, Sort.ITEM, m[waiter + Waiter.DOTTED], earlier, 0, 0)
            add_link(s, origin + Origin.WAITERS, item, m[waiter + Waiter.EDGE])
    add_link(s, origin + Origin.RETURNS, task, site)
    waiter = s[origin + Origin.WAITERS]
    while waiter != 0:
        _complete_item(m, s, waiter, s[origin + Origin.RETURNS])
        waiter = s[waiter + Link.NEXT]


@kernel
def _is_blurred(m: Words, s: Words, edge: int) -> bool:
    """Whether any text at all passes for the edge's symbol."""
    return s[Search.RELAXED] == Relax.COARSE and m[edge + Edge.ROLE] == 0


@kernel
def _start_symbol(m: Words, s: Words, symbol: int, origin: int, site: int) -> None:
    if is_rule(m, symbol):
        _offer_item(m, s, m[symbol + Rule.START], origin, site, 0)
    else:
        state = under_guard(m, s[site + Site.GUARD], symbol)
        offer(m, s, Sort.BOUND_THREAD, state, origin, site, 0, cost(m, symbol))


@kernel
def _await_symbol(m: Words, s: Words, item: int, edge: int) -> None:
    symbol, site, caller = m[edge + Edge.SYMBOL], s[item + Task.SITE], s[item + Task.ORIGIN]
    after = advance(m, s[item + Task.CORE], edge)
    outer = min(s[caller + Origin.OUTER] + s[item + Task.SPENT] + m[after + SHORTEST], FAR)
    origin = recall(s, symbol, site, -2)
    if origin == MISSING:
        origin = remember(s, symbol, site, -2, allocate(s, Origin.SIZE))
        s[origin + Origin.OUTER] = FAR + 1
        s[origin + Origin.FOLLOW] = follow_of(m, s[Search.GRAMMAR], symbol)
    if outer < s[origin + Origin.OUTER]:
        s[origin + Origin.OUTER], s[origin + Origin.PARENT] = outer, item
        s[origin + Origin.OWED] = min(s[caller + Origin.OWED] + m[after + SHORTEST], FAR)
        s[origin + Origin.SIGNATURE] = (s[caller + Origin.SIGNATURE] * 1000003 + after) & 0x3FFFFFFF
        _start_symbol(m, s, symbol, origin, site)
    add_link(s, origin + Origin.WAITERS, item, edge)
    ended = s[origin + Origin.RETURNS]
    while ended != 0:
        _complete_item(m, s, s[origin + Origin.WAITERS], ended)
        ended = s[ended + Link.NEXT]


@kernel
def _await_coarsely(m: Words, s: Words, item: int, edge: int) -> None:
    """With little nesting left, stacks are fewer than sites, so the origin stands for a stack."""
    caller = s[item + Task.ORIGIN]
    origin = recall(s, edge, caller, -2)
    if origin == MISSING:
        origin = remember(s, edge, caller, -2, allocate(s, Origin.SIZE))
        s[origin + Origin.FOLLOW] = follow_of(m, s[Search.GRAMMAR], m[edge + Edge.SYMBOL])
        s[origin + Origin.SIGNATURE] = origin
        after = advance(m, s[item + Task.CORE], edge)
        s[origin + Origin.OUTER] = min(s[caller + Origin.OUTER] + m[after + SHORTEST], FAR)
        add_link(s, origin + Origin.WAITERS, item, edge)
    symbol = ALL if _is_blurred(m, s, edge) else m[edge + Edge.SYMBOL]
    _start_symbol(m, s, symbol, origin, s[item + Task.SITE])


@kernel
def do_item(m: Words, s: Words, item: int) -> None:
    dotted, origin = s[item + Task.CORE], s[item + Task.ORIGIN]
    site, spent = s[item + Task.SITE], s[item + Task.SPENT]
    edges, bag = edges_of(m, dotted), m[dotted + Dotted.BAG]
    for edge in edges:
        symbol = m[edge + Edge.SYMBOL]
        may_be_next = cost(m, symbol) == 0 or _may_come_next(m, s, site, m[symbol + FIRST])
        optional = m[edge + Edge.ROLE] > 0 and m[edge + Edge.ROLE] > m[bag + BagRule.REQUIRED]
        covered = optional and _is_blurred(m, s, edges.start)
        if covered or not (may_be_next or _is_blurred(m, s, edge)):
            continue
        if m[edge + Edge.ROLE] == Role.RECURSIVE_TAIL:
            # The callee takes over the caller's origin, so right recursion takes linear time.
            callee = _offer_item(m, s, m[symbol + Rule.START], origin, site, spent)
            derive(s, callee, item, Label.NONE, 0)
        elif s[Search.RELAXED] == Relax.COARSE:
            _await_coarsely(m, s, item, edge)
        else:
            _await_symbol(m, s, item, edge)
    wants_member = m[dotted + Dotted.IN_BAG] != 0 and m[dotted + Dotted.PHASE] != Phase.AFTER_MEMBER
    if wants_member and s[Search.RELAXED] != Relax.FORGETFUL and _takes_placeholders(s, site):
        after = advance_bag(m, dotted, Role.PLACEHOLDER)
        moved = _offer_next(m, s, item, after, site, spent, s[item + Task.KEYS], 1)
        derive(s, moved, item, Label.PLACED, 0)
    if m[dotted + Dotted.FINAL] and _can_follow(m, s, site, origin):
        end_symbol(m, s, item, site)
