"""What a task asks the sampler to write, and what the model reads on the way."""

import codecs
from collections.abc import Callable, Sequence
from functools import cache, partial
from itertools import pairwise

from banister.decoding.budget import Refusal, first_route
from banister.decoding.causal.backend import EMPTY, Contexts
from banister.decoding.causal.course import Course
from banister.decoding.causal.cursors import Cursor, HealingCursor, TextCursor
from banister.decoding.causal.node import Node
from banister.decoding.causal.rows import Row
from banister.decoding.constraint import AllOf, Check
from banister.decoding.prompts import Prompter
from banister.decoding.task import Work
from banister.engine.masks.token_sets import TokenSet
from banister.errors import Unsatisfiable
from banister.grammar.grammar import Grammar


@cache
def any_text() -> Grammar:
    """Free text still has to be UTF-8."""
    return Grammar.from_regex(r"[\s\S]*")


class Plan:
    """One text after a prompt. `given[i]` stands before hole i; a plain answer is hole 0."""

    root: Node
    given: Sequence[str]
    budget: int
    """The most tokens that the model may write in all."""
    faithful = True
    """Whether the tree's weights are exactly the model's probabilities of whole texts."""

    def __init__(self, constraint: AllOf, prompter: Prompter, contexts: Contexts) -> None:
        self.constraint = constraint
        self.vocabulary = constraint.vocabulary_for(prompter.vocabulary)
        self.prompter = prompter.over(self.vocabulary)
        self.contexts = contexts
        self.grammars = constraint.grammars or (any_text(),)
        self._rules = tuple(each.for_tokens(self.vocabulary)[0] for each in self.grammars)
        self.certain = (
            not constraint.rules and len(self.grammars) == 1 and not self.grammars[0].rules.check
        )
        """Whether every cursor's closing is sure to give a valid text."""
        self.is_json = constraint.is_json
        self.has_prefix_rules = not all(isinstance(rule, Check) for rule in constraint.rules)

    def allowed(self, node: Node) -> TokenSet:
        return node.cursor.allowed()

    def course(self, path: Sequence[Node], allowed: TokenSet) -> Course:
        cursor, text = path[-1].cursor, partial(self._joined, path, self.vocabulary.join)
        pending = cursor.forced() if isinstance(cursor, HealingCursor) else b""
        return Course(self._rules, self.vocabulary.reserved, allowed, text, pending, cursor.left)

    def add_exits(self, node: Node, row: Row) -> None:
        """Adds the edges of a node that are not tokens."""

    def step(self, node: Node, token: int) -> Cursor | Refusal:
        return node.cursor.step(token)

    def step_along(self, path: Sequence[Node], token: int) -> Cursor | Refusal:
        """The step from the path's last node, for a plan that has to know the text."""
        return self.step(path[-1], token)

    def enter(self, path: Sequence[Node], child: Node) -> Work[None]:
        """Sets the context and the toll of a new `child` of the path's last node."""
        if child.token >= 0:
            child.context = self.contexts.child(path[-1].context, child.token)
        yield from ()

    def accepts(self, text: str) -> bool:
        """Whether a text that its cursor let end is valid."""
        return all(rule.accepts(text) for rule in self.constraint.rules)

    def written(self, path: Sequence[Node]) -> list[list[int]]:
        """The tokens in each hole that the path has reached."""
        holes: list[list[int]] = [[]]
        for parent, node in pairwise(path):
            holes[-1] += node.cursor.written
            if node.cursor.hole != parent.cursor.hole and not node.cursor.done:
                holes.append([])
        return holes

    def data(self, path: Sequence[Node]) -> bytes:
        """The whole text up to the path's end, given parts included."""
        return self._joined(path, self.vocabulary.spell)

    def _joined(self, path: Sequence[Node], spell: Callable[[list[int]], bytes]) -> bytes:
        holes = self.written(path)
        parts = zip(self.given, holes, strict=False)
        data = b"".join(given.encode() + spell(fill) for given, fill in parts)
        return data + "".join(self.given[len(holes) :]).encode() if path[-1].cursor.done else data

    def text(self, path: Sequence[Node]) -> str:
        return whole_characters(self.data(path))

    def _healed(self, tokens: Sequence[int], cursor: Cursor, most: int) -> tuple[int, Cursor]:
        """How many of `tokens` to read as they are, and the cursor that writes the others again."""
        count = self.prompter.unfinished(tokens[len(tokens) - most :])
        if count:
            cursor = HealingCursor(self.vocabulary.spell(tokens[-count:]), cursor, self.prompter)
        return len(tokens) - count, cursor


class AnswerPlan(Plan):
    def start(
        self,
        tokens: Sequence[int],
        prefix: str,
        budget: int,
        healable: int,
        limit: str = "max_tokens",
    ) -> None:
        """The answer starts with `prefix`, after `tokens`, which hold the prefix too."""
        matchers = [grammar.matcher(self.vocabulary) for grammar in self.grammars]
        closings = []
        for grammar, matcher in zip(self.grammars, matchers, strict=True):
            if not matcher.state:
                raise Unsatisfiable("no text meets the constraint")
            if prefix and not matcher.advance_bytes(prefix.encode()):
                why = grammar.explain([prefix, ""]) or "it is text, and so holds no special token"
                raise Unsatisfiable(f"the prefix cannot go on: {why}")
            closings.append(first_route(matcher, budget, limit))
        self.constraint.require_start(prefix, "the prefix")
        cursor: Cursor = TextCursor(matchers, self.vocabulary, budget, closings, {})
        read, cursor = self._healed(tokens, cursor, healable)
        self.root = Node(cursor, context=self.contexts.extend(EMPTY, tokens[:read]))
        self.given = [prefix]
        self.budget = budget


def whole_characters(data: bytes) -> str:
    """`data` without a last character that is still incomplete."""
    return codecs.getincrementaldecoder("utf-8")().decode(data)
