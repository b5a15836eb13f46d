"""Joint decoding: the likeliest, or a sampled, valid assignment of all of a step's masks.

As in DINGO (arXiv 2505.23061), the slots are independent given the pass, so this is a shortest-path
problem over (slot, parser state). A regular constraint has few states and is solved exactly;
otherwise each slot keeps a beam of states, with those of a known valid filling always among them.
"""

from collections.abc import Hashable, Sequence
from typing import NamedTuple

import numpy as np

from banister.decoding.diffusion.board import Board
from banister.decoding.diffusion.job import Job
from banister.decoding.diffusion.layout import Slot
from banister.decoding.diffusion.rows import Draw, Floats, Ids, Prediction
from banister.engine.rules import Bag, Body, Call, Chain, Choice, Loop, Rules
from banister.errors import LimitExceeded

_MAX_STATES = 20_000
_MAX_GROUPED_TOKENS = 2**25
_MAX_RULES_WALKED = 10_000
# A beam is as wide as these allow: tokens scored for one slot, and states kept for all slots.
_BEAM_TOKENS = 2**21
_BEAM_STATES = 2**14
_NARROWEST_BEAM = 8

# A parser state, or its negative once the present hole has ended.
Node = int


class _Groups(NamedTuple):
    """Tokens grouped by the state they lead to. States that group them alike share one."""

    tokens: Ids
    starts: Ids

    def members(self, group: int) -> Ids:
        stop = self.starts[group + 1] if group + 1 < len(self.starts) else None
        return self.tokens[self.starts[group] : stop]


class _Edges(NamedTuple):
    targets: list[Node]
    weights: Floats
    groups: _Groups | None
    """None where the slot is filled already."""


class Joint:
    def __init__(self, job: Job) -> None:
        assert job.grammar is not None
        self._job = job
        self._alphabet = job.layout.alphabet
        self._beam = job.options.beam
        if self._beam is None and not _is_regular(job.grammar.rules):
            slots = max(1, len(job.layout.blank()))
            affordable = min(_BEAM_TOKENS // self._alphabet.width, _BEAM_STATES // slots)
            self._beam = max(_NARROWEST_BEAM, affordable)
        self._moves: dict[Node, tuple[list[Node], _Groups]] = {}
        self._groupings: dict[bytes, _Groups] = {}
        self.pruned = False

    def revise(self, board: Board, prediction: Prediction, random: np.random.Generator) -> None:
        """Replaces the prediction's draws by a valid assignment, unless they are one."""
        draws = list(prediction.draws.values())
        trial = board.fork()
        if trial.place(draws) and self._only_adds(board, trial, draws):
            return
        logs = prediction.rows.logs(range(len(prediction.positions)))
        rows = dict(zip(prediction.positions, logs, strict=True))
        tokens = self._solve(board, rows, None if prediction.greedy else random)
        for position, token in tokens.items():
            chance = float(np.exp(rows[position][token]))
            prediction.draws[position] = Draw(position, token, chance)
        if self._job.sampling.order not in ("left", "random"):
            prediction.priorities = np.array([draw.chance for draw in prediction.draws.values()])

    def _only_adds(self, board: Board, trial: Board, draws: list[Draw]) -> bool:
        kept = all(trial.slots[each.position] == each.token for each in (*board.drawn(), *draws))
        return kept and (trial.canvas is None or not trial.canvas.undecided)

    def _solve(
        self, board: Board, rows: dict[int, Floats], random: np.random.Generator | None
    ) -> dict[int, int]:
        layers = self._expand(board, rows, summed=random is not None)
        if not layers:
            return {}
        # values[i][node] weighs the ways to finish from `node` before slot i. Masks beyond the
        # step's block have no row, and only need some filling.
        last = {node for edges in layers[-1].values() for node in edges.targets}
        values = [{node: 0.0 for node in last if self._is_final(node)}]
        for position in reversed(range(len(layers))):
            combine = np.logaddexp.reduce if random and position in rows else np.max
            totals = {node: _totals(edges, values[0]) for node, edges in layers[position].items()}
            values.insert(0, {node: combine(each) for node, each in totals.items() if len(each)})
        node = self._job.start.state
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
        self, board: Board, rows: dict[int, Floats], summed: bool
    ) -> list[dict[Node, _Edges]]:
        """The edges out of each slot's nodes, or nothing if time runs out."""
        witness: Sequence[Slot] = (self._beam and board.witness()) or ()
        safe: Node | None = self._job.start.state
        scores = {self._job.start.state: 0.0}
        layers = []
        for position, slot in enumerate(board.slots):
            if self._job.task.out_of_time():
                return []
            layer = {}
            reached: dict[Node, float] = {}
            weighed: dict[int, Floats] = {}
            for node, score in scores.items():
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

    def _prune(self, scores: dict[Node, float], safe: Node | None) -> dict[Node, float]:
        if self._beam is None or len(scores) <= self._beam:
            return scores
        self.pruned = True
        best = sorted(scores, key=lambda node: (node != safe, -scores[node]))
        return {node: scores[node] for node in best[: self._beam + 1]}

    def _after(self, node: Node, slot: Slot) -> Node | None:
        if slot in self._alphabet.ends:
            return -abs(node) if self._may_end(abs(node)) else None
        if node < 0 and not isinstance(slot, bytes):
            return None
        matcher = self._job.start.moved_to(abs(node))
        return matcher.state if matcher.advance_bytes(self._job.layout.spell(slot)) else None

    def _may_end(self, state: int) -> bool:
        return self._job.layout.infilling or self._is_final(state)

    def _is_final(self, node: Node) -> bool:
        matcher = self._job.start.moved_to(abs(node))
        return matcher.advance_bytes(self._job.layout.given[-1]) and matcher.is_valid()

    def _moves_from(self, node: Node) -> tuple[list[Node], _Groups]:
        if node not in self._moves:
            self._make_space()
            after = np.zeros(self._alphabet.width, dtype=np.int64)
            if node > 0:
                after[:] = self._job.start.moved_to(node).successors()[: len(after)]
            after[self._alphabet.is_end] = -abs(node) if self._may_end(abs(node)) else 0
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
        grouped = len(self._groupings) * self._alphabet.width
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


def _totals(edges: _Edges, values: dict[Node, float]) -> Floats:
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
