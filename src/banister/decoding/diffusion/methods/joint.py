"""Joint decoding: the likeliest, or a sampled, valid assignment of all of a step's masks.

As in DINGO (arXiv 2505.23061), the slots are independent given the pass, so this is a shortest-path
problem over (slot, parser state). A regular constraint has few states and is solved exactly;
otherwise each slot keeps a beam of states, with those of a known valid filling always among them.
"""

from collections.abc import Hashable, Sequence
from typing import NamedTuple

import numpy as np

from banister.deadlines import check_deadline
from banister.decoding.diffusion.draft import Draft
from banister.decoding.diffusion.logits import Draw, Floats, Ids, Prediction
from banister.decoding.diffusion.problem import Problem
from banister.engine.canvas.board import Slot
from banister.engine.rules import Bag, Body, Call, Chain, Choice, Loop, Rules
from banister.errors import LimitExceeded

_MAX_STATES = 20_000
_MAX_GROUPED_TOKENS = 2**25
_MAX_RULES_WALKED = 10_000
# A beam is as wide as these allow: tokens scored for one slot, and states kept for all slots.
_BEAM_TOKENS = 2**21
_BEAM_STATES = 2**14

# A parser state, or its negative once the present hole has ended.
State = int


class _Groups(NamedTuple):
    """Tokens grouped by the state they lead to. States that group them alike share one."""

    tokens: Ids
    starts: Ids

    def members(self, group: int) -> Ids:
        stop = self.starts[group + 1] if group + 1 < len(self.starts) else None
        return self.tokens[self.starts[group] : stop]


class _Edges(NamedTuple):
    targets: list[State]
    weights: Floats
    groups: _Groups | None
    """None where the slot is filled already."""


class JointSolver:
    """Keeps the moves between parser states, which all the steps and draws of a call share."""

    def __init__(self, problem: Problem) -> None:
        assert problem.grammar is not None
        self._problem = problem
        self._kinds = problem.layout.kinds
        self._beam = problem.options.beam
        if self._beam is None and not _is_regular(problem.grammar.rules):
            slots = max(1, len(problem.layout.blank()))
            self._beam = max(1, min(_BEAM_TOKENS // self._kinds.width, _BEAM_STATES // slots))
        self._moves: dict[State, tuple[list[State], _Groups]] = {}
        self._groupings: dict[bytes, _Groups] = {}
        self.pruned = False

    def revise(self, draft: Draft, prediction: Prediction, random: np.random.Generator) -> None:
        """Replaces the prediction's draws by a valid assignment, unless they are one."""
        draws = list(prediction.draws.values())
        trial = draft.fork()
        if trial.place(draws) and all(
            trial.slots[each.position] == each.token for each in (*draft.drawn(), *draws)
        ):
            return
        logs = prediction.rows.logs(range(len(prediction.positions)))
        rows = dict(zip(prediction.positions, logs, strict=True))
        tokens = self._solve(draft, rows, None if prediction.greedy else random)
        for position, token in tokens.items():
            probability = float(np.exp(rows[position][token]))
            prediction.draws[position] = Draw(position, token, probability)
        if self._problem.order not in ("left", "random"):
            prediction.priorities = np.array(
                [draw.probability for draw in prediction.draws.values()]
            )

    def _solve(
        self, draft: Draft, rows: dict[int, Floats], random: np.random.Generator | None
    ) -> dict[int, int]:
        layers = self._expand(draft, rows, summed=random is not None)
        if not layers:
            return {}
        # values[i][node] weighs the ways to finish from `node` before slot i. Masks beyond the
        # step's block have no row, and only need some filling.
        last = {node for edges in layers[-1].values() for node in edges.targets}
        values = [{node: 0.0 for node in last if self._is_final(node)}]
        for position in reversed(range(len(layers))):
            check_deadline()
            combine = np.logaddexp.reduce if random and position in rows else np.max
            totals = {node: _totals(edges, values[0]) for node, edges in layers[position].items()}
            values.insert(0, {node: combine(each) for node, each in totals.items() if len(each)})
        node = self._problem.start.state
        if values[0].get(node, -np.inf) == -np.inf:
            self.pruned = True
            return {}
        tokens = {}
        for position in range(max(rows) + 1):
            edges = layers[position][node]
            edge = _pick(_totals(edges, values[position + 1]), random)
            if edges.groups is not None and position in rows:
                members = edges.groups.members(edge)
                tokens[position] = int(members[_pick(rows[position][members], random)])
            node = edges.targets[edge]
        return tokens

    def _expand(
        self, draft: Draft, rows: dict[int, Floats], summed: bool
    ) -> list[dict[State, _Edges]]:
        """The edges out of each slot's nodes, or nothing if time runs out."""
        witness: Sequence[Slot] = (self._beam and draft.witness()) or ()
        safe: State | None = self._problem.start.state
        scores = {self._problem.start.state: 0.0}
        layers = []
        for position, slot in enumerate(draft.slots):
            if self._problem.task.out_of_time():
                return []
            layer = {}
            reached: dict[State, float] = {}
            weighed: dict[int, Floats] = {}
            for node, score in scores.items():
                check_deadline()
                if slot is None:
                    targets, groups = self._moves_from(node)
                    if id(groups) not in weighed:
                        weighed[id(groups)] = _weigh(groups, rows.get(position), summed)
                    edges = _Edges(targets, weighed[id(groups)], groups)
                else:
                    targets = [] if (target := self._after(node, slot)) is None else [target]
                    edges = _Edges(targets, np.zeros(len(targets)), None)
                layer[node] = edges
                for target, total in zip(targets, (edges.weights + score).tolist(), strict=True):
                    if total > reached.get(target, -np.inf):
                        reached[target] = total
            layers.append(layer)
            if witness and safe is not None:
                safe = self._after(safe, witness[position])
            scores = self._prune(reached, safe)
        return layers

    def _prune(self, scores: dict[State, float], safe: State | None) -> dict[State, float]:
        if self._beam is None or len(scores) <= self._beam:
            return scores
        self.pruned = True
        best = sorted(scores, key=lambda node: (node != safe, -scores[node]))
        return {node: scores[node] for node in best[: self._beam + 1]}

    def _after(self, node: State, slot: Slot) -> State | None:
        if slot in self._kinds.ends:
            return -abs(node) if self._may_end(abs(node)) else None
        if node < 0 and not isinstance(slot, bytes):
            return None
        matcher = self._problem.start.moved_to(abs(node))
        return matcher.state if matcher.advance_bytes(self._problem.layout.spell(slot)) else None

    def _may_end(self, state: int) -> bool:
        return self._problem.layout.infilling or self._is_final(state)

    def _is_final(self, node: State) -> bool:
        matcher = self._problem.start.moved_to(abs(node))
        return matcher.advance_bytes(self._problem.layout.given[-1]) and matcher.is_valid()

    def _moves_from(self, node: State) -> tuple[list[State], _Groups]:
        if node not in self._moves:
            self._make_space()
            after = np.zeros(self._kinds.width, dtype=np.int64)
            if node > 0:
                after[:] = self._problem.start.moved_to(node).successors()[: len(after)]
            after[self._kinds.is_end] = -abs(node) if self._may_end(abs(node)) else 0
            tokens = np.flatnonzero(after)
            targets, firsts, labels = np.unique(
                after[tokens], return_index=True, return_inverse=True
            )
            # Naming each group by its first token makes the grouping independent of state numbers.
            names = firsts[labels].astype(np.int32)
            key = np.packbits(after != 0).tobytes() + names.tobytes()
            if key not in self._groupings:
                order = np.argsort(names, kind="stable")
                starts = np.flatnonzero(np.diff(names[order], prepend=-1))
                self._groupings[key] = _Groups(tokens[order], starts)
            self._moves[node] = targets[np.argsort(firsts)].tolist(), self._groupings[key]
        return self._moves[node]

    def _make_space(self) -> None:
        grouped = len(self._groupings) * self._kinds.width
        if len(self._moves) < _MAX_STATES and grouped < _MAX_GROUPED_TOKENS:
            return
        if self._beam is None:
            raise LimitExceeded(
                f"exact joint decoding met its limit at {len(self._moves)} states of the "
                "constraint: pass beam= to keep only the likeliest, or use the default method"
            )
        self._moves.clear()
        self._groupings.clear()


def _weigh(groups: _Groups, row: Floats | None, summed: bool) -> Floats:
    """The log-weight of each group: of its likeliest token, or of all of them."""
    if row is None or not len(groups.starts):
        return np.zeros(len(groups.starts))
    logs = row[groups.tokens]
    peaks: Floats = np.maximum.reduceat(logs, groups.starts)
    if summed:
        logs -= np.repeat(peaks, np.diff(groups.starts, append=len(logs)))
        peaks += np.log(np.add.reduceat(np.exp(logs), groups.starts))
    return peaks


def _totals(edges: _Edges, values: dict[State, float]) -> Floats:
    return np.add(edges.weights, [values.get(target, -np.inf) for target in edges.targets])


def _pick(logs: Floats, random: np.random.Generator | None) -> int:
    return int((logs if random is None else logs + random.gumbel(size=len(logs))).argmax())


def _is_regular(rules: Rules) -> bool:
    """Whether the rules plainly have few states: no rule reaches itself, and none is a bag."""
    finished: set[Hashable] = set()
    entered: set[Hashable] = set()
    stack: list[tuple[Body, bool]] = [(rules.start, False)]
    while stack:
        body, leaving = stack.pop()
        if isinstance(body, Bag) or len(entered) > _MAX_RULES_WALKED:
            return False
        if isinstance(body, Chain | Choice):
            stack += [(part, False) for part in body.parts]
        elif isinstance(body, Loop):
            stack.append((body.body, False))
        elif isinstance(body, Call) and body.rule not in finished:
            if leaving:
                finished.add(body.rule)
            elif body.rule in entered:
                return False
            else:
                entered.add(body.rule)
                stack += [(body, True), (rules.bodies[body.rule], False)]
    return True
