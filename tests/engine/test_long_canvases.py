"""Canvases long enough for leaps, walls and far entries, against a plain finite automaton."""

import json
from collections import defaultdict
from contextlib import suppress
from functools import cache, reduce
from itertools import count
from random import Random

from banister import Grammar, LimitExceeded, Unsatisfiable, Vocabulary
from banister.engine import regex as rx
from banister.engine.canvas import refutations, repair
from banister.engine.infill.abridging import Fragment
from banister.engine.lexer.workspace import Workspace
from banister.engine.parser import parser_for
from banister.engine.rules import Bag, Chain, Choice, Loop, Rules
from banister.engine.runtime.heap import STACK, Full, Header
from banister.engine.search.effort import Effort, Verdict
from tests.engine.random_rules import seeds

SIZES = [10, 14, 25, 60, 130, 320, 700]


class Automaton:
    """Thompson's construction, for a body that calls no rule."""

    def __init__(self, body):
        self.moves, self.numbers = defaultdict(list), count(1)
        self.final = self.add(body, 0)
        self.start = self.closed({0})
        self.read = cache(self.read)

    def link(self, state, byte=None, target=None):
        target = target or next(self.numbers)
        self.moves[state, byte].append(target)
        return target

    def add(self, body, state):
        """Add the body's paths from `state`, and return the state where they end."""
        end = next(self.numbers)
        match body:
            case rx.Literal(data):
                state = reduce(self.link, data, state)
            case rx.Concat(parts) | Chain(parts):
                state = reduce(lambda at, part: self.add(part, at), parts, state)
            case rx.Union(parts) | Choice(parts):
                for part in parts:
                    self.link(self.add(part, state), target=end)
                return end
            case rx.Repeat(inner, least, most) | Loop(inner, least, most):
                state = self.link(self.add(Chain([inner] * least), state))
                if most is None:
                    self.link(self.add(inner, state), target=state)
                for _ in range(least, most or 0):
                    self.link(state, target=end)
                    state = self.add(inner, state)
            case Bag():
                self.add_bag(body, state, end)
                return end
        return self.link(state, target=end)

    def add_bag(self, bag, start, end):
        states = {(frozenset(), 0): self.link(start)}  # By the members seen, and their count.
        pending = list(states)
        for seen, size in pending:
            state = states[seen, size]
            if size >= bag.least and seen >= set(bag.required):
                self.link(state, target=end)
            before = self.add(bag.separator, state) if size else state
            for member in [*bag.required, *bag.optional, bag.other] * (size != bag.most):
                if member is not None and member not in seen:
                    key = seen | {member} - {bag.other}, min(size + 1, bag.most or bag.least + 1)
                    if key not in states:
                        states[key] = next(self.numbers)
                        pending.append(key)
                    self.link(self.add(member, before), target=states[key])

    def closed(self, states):
        pending = list(states)
        for state in pending:
            new = set(self.moves.get((state, None), ())) - states
            states |= new
            pending += new
        return frozenset(states)

    def read(self, states, texts):
        """The states after any one of the texts."""
        reached = set()
        for text in texts:
            at = states
            for byte in text:
                at = self.closed({to for state in at for to in self.moves.get((state, byte), ())})
            reached |= at
        return frozenset(reached)


def words(*texts):
    return rx.Union([rx.Literal(text.encode()) for text in texts])


def random_body(random, depth, is_terminal=False):
    is_terminal = is_terminal or random.random() < 0.3
    chain, choice, loop = (rx.Concat, rx.Union, rx.Repeat) if is_terminal else (Chain, Choice, Loop)
    parts = [random_body(random, depth - 1, is_terminal) for _ in range(3 if depth else 0)]
    match depth and random.randint(1, 4):
        case 1:
            return chain(parts)
        case 2:
            return choice(parts[:2])
        case 3:
            return loop(parts[0], *random.choice([(0, None), (1, None), (2, 3), (0, 4)]))
        case 4:
            return chain([parts[0], loop(parts[1]), parts[2]])
    return words(*random.sample(["a", "b", "c", "ab", ",", "(", ")", "'"], random.randint(1, 2)))


def brackets(random):
    quoted = rx.Concat([words("'"), rx.Repeat(words(*"abc(),")), words("'")])
    body = atom = Choice([quoted, rx.Repeat(words("a"), 1, random.choice([3, None]))])
    for _ in range(random.randint(1, 3)):
        items = Loop(Chain([body, words(",")]))
        body = Choice([atom, Chain([words("("), items, words(")")])])
    return body


def far_apart(random):
    """The text's start decides its end, and what lies between is long."""
    middle = random.choice([rx.Repeat, Loop])(random.choice([words("c"), words("c", "cc,")]))
    pairs = [Chain([words(first), middle, words(last)]) for first, last in ["()", "ab", "''"]]
    return Chain([Loop(Choice(pairs), 1, random.choice([1, 2, None])), Loop(words(","), 0, 1)])


def bag(random):
    def member(key):
        return Chain([words(key), rx.Repeat(words("c"), 0, random.choice([2, None]))])

    keys = random.sample(["a", "ba", "bb", "'a", "''"], 4)
    split, other = random.randint(1, 3), random.choice([None, member(keys[3]), member(keys[3])])
    bounds = random.choice([(0, None), (0, None), (4, None), (2, 4)])
    required, optional = list(map(member, keys[:split])), list(map(member, keys[split:3]))
    return Chain([words("("), Bag(words(","), required, optional, other, *bounds), words(")")])


LANGUAGES = [lambda random: random_body(random, 3), brackets, far_apart, bag]


class Case:
    """A language, a vocabulary, and what stands around a canvas's slots."""

    def __init__(self, seed, sizes=SIZES):
        self.random = random = Random(seed)
        body = LANGUAGES[seed % len(LANGUAGES)](random)
        self.grammar, self.automaton = Grammar(Rules(body, {})), Automaton(body)
        longer = ["".join(random.choices("abc(),'", k=random.randint(2, 3))) for _ in range(5)]
        self.texts = tuple(text.encode() for text in [*"abc(),'", "cc", *longer])
        self.ends = [len(self.texts) + end for end in range(random.choice([0, 1, 1, 1, 2]))]
        self.vocabulary = Vocabulary([*self.texts, *[None] * len(self.ends)], self.ends)
        self.size, self.optional = random.choice(sizes), bool(self.ends) and random.random() < 0.2
        self.prefix, self.suffix = (random.choice([b"", b"", b"", mark]) for mark in (b"(", b")"))

    def fits(self, slots):
        """Whether the slots have a filling, by the states after each: of going and ended texts."""
        read = self.automaton.read
        going, ended = read(self.automaton.start, (self.prefix,)), frozenset()
        for slot in slots:
            may_end = slot in self.ends or (slot is None and bool(self.ends))
            if slot is None:
                texts = self.texts
            else:
                texts = () if may_end else (slot if isinstance(slot, bytes) else self.texts[slot],)
            if self.optional:
                going = read(going, (*texts, b"") if may_end else texts)
            else:
                going, ended = read(going, texts), going | ended if may_end else frozenset()
        return self.automaton.final in read(going | ended, (self.suffix,))

    def canvas(self):
        """A canvas with a few tokens and given texts, and an empty one if those do not fit."""
        slots = [None] * self.size
        for at in self.random.sample(range(self.size), self.random.choice([0, 0, 1, 3])):
            slots[at] = self.random.choice([b"", b"", b"c", b"a,", *range(len(self.vocabulary))])
        for tried in (slots, [None] * self.size):
            try:
                around = self.prefix, self.suffix, self.optional
                return self.grammar.canvas(self.vocabulary, tried, *around)
            except Unsatisfiable:
                assert not self.fits(tried), tried
        return None

    def move(self, slots, last):
        """A position, often beside the last one or at an edge, and a token for it."""
        random = self.random
        near = min(max(last + random.randint(-2, 2), 0), self.size - 1)
        at = random.choice([near, near, 0, self.size - 1, *random.choices(range(self.size), k=4)])
        if isinstance(slots[at], bytes):
            return self.move(slots, last)
        return at, random.choice([*range(7), *range(len(self.vocabulary))])


def play(case, canvas, moves, may_be_undecided=False):
    """Change a canvas at random, and compare each answer with the automaton's."""
    random, at = case.random, 0
    for _ in range(moves if canvas else 0):
        slots, dice = canvas.slots, random.random()
        if dice < 0.15:
            at = at if dice < 0.1 and not isinstance(slots[at], bytes) else case.move(slots, at)[0]
            canvas.clear(at)
            slots[at] = None
        else:
            tokens = dict(case.move(slots, at) for _ in range(3 if dice < 0.3 else 1))
            at, changed = min(tokens), [tokens.get(i, slot) for i, slot in enumerate(slots)]
            placer = canvas.fork() if dice > 0.9 else canvas
            placed = placer.place_all(tokens)
            if placer.undecided:
                assert may_be_undecided and not placed, (tokens, slots)
            else:
                assert placed == case.fits(changed), (tokens, slots)
            slots = changed if placed and placer is canvas else slots
        assert canvas.slots == slots
        row = canvas.finish()
        assert all(slot in (None, token) for slot, token in zip(slots, row, strict=True)), slots
        assert None not in row and case.fits(row), (slots, row)


def put_first(monkeypatch, detours=()):
    """The first detour answers nearly everything, and so would hide the faults of the others."""

    def detour(board, slots, witness, at, reach, effort):
        lists = refutations.suspects_at(board, witness, at), 0
        if any(refutations.is_refuted_near(board, slots, at, n, 20_000) for n in range(4)):
            return Verdict.IMPOSSIBLE
        if any(refutations.lacks_room(board, slots, suspects, 20_000) for suspects in lists):
            return Verdict.IMPOSSIBLE
        for narrow in detours:
            found = usual(board, slots, witness, at, narrow, Effort(20_000))
            if found is not Verdict.UNDECIDED:
                return found
        return usual(board, slots, witness, at, reach, effort)

    usual = repair.detour
    monkeypatch.setattr(repair, "detour", detour)


def test_answers_as_an_automaton_does():
    for case in map(Case, seeds(32)):
        play(case, case.canvas(), 30, may_be_undecided=case.size > 200)


def test_refutations_and_narrow_detours_are_sound(monkeypatch):
    put_first(monkeypatch, detours=(0, 2, 9))
    for seed in seeds(100):
        case = Case(seed, SIZES[:4])
        play(case, case.canvas(), 30)


def test_a_canvas_can_be_finished_at_any_work_limit(monkeypatch):
    for seed in seeds(80):
        monkeypatch.delenv("BANISTER_WORK_LIMIT", raising=False)
        case = Case(seed, SIZES[:5])
        canvas = case.canvas()
        for limit in (case.random.choice([300, 3000]), 30_000, 5_000_000):
            monkeypatch.setenv("BANISTER_WORK_LIMIT", str(limit))
            play(case, canvas, 15, may_be_undecided=True)


def test_a_search_that_ran_out_of_room_can_be_repeated(fresh_arena, monkeypatch):
    """Both heaps get so little room at a time that `Full` is raised at all sorts of places."""
    random, call = Random(0), Workspace.call

    def cramped_call(workspace, entry, *arguments):
        heaps = [workspace.words, *(each for each in arguments[:1] if type(each) is memoryview)]
        ends, room = [m[Header.STACK_BASE] for m in heaps], 0
        try:
            while True:
                room += random.randint(1, 20 + room // 8)
                for m, top in zip(heaps, (heaps[0][Header.TOP], 1 << 14), strict=False):
                    m[STACK] = m[Header.STACK_BASE] = top + room
                with suppress(Full):
                    return call(workspace, lambda m: stop_when_full(entry, m, arguments))
        finally:
            for m, end in zip(heaps, ends, strict=False):
                m[STACK] = m[Header.STACK_BASE] = end

    def stop_when_full(entry, m, arguments):
        try:
            return entry(m, *arguments)
        finally:
            m[Header.EXHAUSTED] = 0

    monkeypatch.setattr(Workspace, "call", cramped_call)
    for seed in seeds(40):
        case = Case(seed, SIZES[:4])
        play(case, case.canvas(), 20)


def random_document(random, depth):
    """A schema with required keys, and a value that meets it."""
    if depth == 0:
        return random.choice([({"type": "integer"}, 7), ({"maxLength": 3}, "a,"), ({}, [1, {}])])
    keys = random.sample(["a", "b", "ab", "ba", "c"], random.randint(1, 4))
    parts = {key: random_document(random, random.randrange(depth)) for key in keys}
    value = {key: parts[key][1] for key in keys[: random.randint(1, 4)]}
    required, is_open = sorted(value)[: random.randint(1, 4)], random.random() < 0.7
    value |= {"cc": 1} if is_open and random.random() < 0.3 else {}
    counts = [("minProperties", len(value)), ("maxProperties", len(value))]
    return {
        "type": "object",
        "properties": {key: parts[key][0] for key in sorted(parts)},
        "required": required,
        "additionalProperties": is_open,
        **dict(random.sample(counts, random.randint(0, 2))),
    }, value


def test_a_valid_document_is_never_refused(monkeypatch):
    put_first(monkeypatch)
    texts = [*'{}[]",: abc17', '{"', '":', '",', ',"', '":{"', "},", "ab", '"a', "}}"]
    vocabulary = Vocabulary([*map(str.encode, texts), None], [len(texts)])
    for random in map(Random, seeds(8)):
        schema, value = random_document(random, 2)
        grammar, text = Grammar.from_json_schema(schema), json.dumps(value, separators=(",", ":"))
        row = []
        while text:
            row.append(random.choice([i for i, t in enumerate(texts) if text.startswith(t)]))
            text = text.removeprefix(texts[row[-1]])
        row += vocabulary.end_tokens * random.choice([0, 0, 2, 30])
        canvas = grammar.canvas(vocabulary, [None] * len(row))
        for at in random.sample(range(len(row)), len(row)):
            if random.random() < 0.2 and canvas.place(at, random.randrange(len(texts))):
                with suppress(LimitExceeded):  # The wrong token may force a key to stand twice.
                    assert grammar.accepts(vocabulary.spell(canvas.finish()))
            assert canvas.place(at, row[at]), (schema, row, canvas.slots)
        assert canvas.finish() == row


def test_the_text_may_end_in_a_run_that_a_refutation_cuts(monkeypatch):
    put_first(monkeypatch)
    vocabulary = Vocabulary([b"a", b"b", None], [2])
    canvas = Grammar.from_regex("a*b").canvas(vocabulary, [None] * 8)
    assert canvas.place(3, 1)
    assert canvas.finish() == [0, 0, 0, 1, 2, 2, 2, 2]


def test_a_member_that_is_no_suspect_may_start_unlike_the_repeatable_one(monkeypatch):
    put_first(monkeypatch)
    members = Bag(words(","), [words("a"), words("b")], other=words("c"))
    grammar = Grammar(Rules(Chain([words("("), members]), {}))
    vocabulary = Vocabulary([b"a", b"b", b"c", b",", b"("], [])
    for at, token in [(3, 1), (3, 2), (5, 1), (5, 2)]:
        assert grammar.canvas(vocabulary, [None, 0, *[None] * 4]).place(at, token)


def test_taking_a_token_back_keeps_the_only_witness(monkeypatch):
    monkeypatch.setenv("BANISTER_WORK_LIMIT", "8")
    canvas = Grammar.from_regex("a*b").canvas(Vocabulary([b"a", b"b"], []), [None] * 20)
    monkeypatch.delenv("BANISTER_WORK_LIMIT")
    assert canvas.undecided and canvas.place(3, 0) and not canvas.undecided
    canvas.clear(3)
    assert not canvas.undecided


def test_a_fragment_reads_as_its_bytes_do_from_any_state():
    parser = parser_for(Grammar.from_regex("a{0,20}b(ab)*|(cab|c|a)*").rules)
    for text in [b"", b"a" * 8 + b"b", b"a" * 18 + b"bab", b"ab" * 40, b"a" * 30 + b"cab" * 9]:
        fragment = Fragment(text)
        for head in [b"", b"a", b"aaa", b"a" * 8, b"b", b"c", b"ca", b"bb"] * 2:
            state = parser.read(parser.start, head)
            assert fragment.read(parser, state) == parser.read(state, text), (head, text)
