"""Compares other engines' dialects with those engines, on random texts.

python -m benchmarks.conformance.dialects lark GUIDE.md ...   # the examples of llguidance's guides
python -m benchmarks.conformance.dialects tags                # random structural tags, by XGrammar
"""

import argparse
import json
import re
from collections import Counter
from collections.abc import Iterator
from itertools import product
from pathlib import Path
from random import Random
from typing import Any

import numpy as np

from banister import Grammar, GrammarError, Vocabulary

SPECIAL = ["<|python_tag|>", "<|eom_id|>", "<think>", "</think>", "<|end|>"]
WORDS = ["<function", "=foo>", "=bar>", "</function>", "<end>", "<think>", "\n\n", "AAA", '":', "é"]
TEXTS = [*(bytes([byte]) for byte in range(255)), *(word.encode() for word in WORDS)]
END = len(TEXTS) + len(SPECIAL) - 1
VOCABULARY = Vocabulary(
    [*TEXTS, *[None] * len(SPECIAL)], [END], dict(enumerate(SPECIAL, len(TEXTS)))
)
# The guide gives these forms only in its prose, with Llama's ids.
IN_PROSE = [f"<[{END - 1}]>", f"<[{END - 4}-{END - 3},{END - 1}]>+", f"<[^{END - 1}]>", "<[*]>"]
LONGEST = 40


class PeerTokenizer:
    """What llguidance asks of a tokenizer. Its special tokens start with the byte FF."""

    bos_token_id, eos_token_id = None, END
    tokens = (*TEXTS, *(b"\xff" + name.encode() for name in SPECIAL))
    special_token_ids = range(len(TEXTS), END + 1)

    def __call__(self, text: str | bytes) -> list[int]:
        return list(text.encode() if isinstance(text, str) else text)


def examples(guide: Path) -> Iterator[tuple[str, str]]:
    """Each example, or if it has no start, each of its definitions with those that it uses."""
    text = guide.read_text("utf-8")
    for block in re.finditer(r"^```lark\n(.*?)^```", text, re.MULTILINE | re.DOTALL):
        place = f"{guide.name}:{text.count(chr(10), 0, block.start()) + 1}"
        _, *split = re.split(r"^([\w-]+)(?=(?:\[.*\]|::_)? *:)", block[1], flags=re.MULTILINE)
        definitions = {
            name: name + body for name, body in zip(split[::2], split[1::2], strict=True)
        }
        if "start" in definitions:
            yield place, block[1]
            continue
        for name in definitions:
            used = [name]
            for each in used:
                words = re.findall(r"[\w-]+", definitions[each])
                used += [other for other in definitions if other in words and other not in used]
            yield (
                f"{place} {name}",
                f"start: {name}\n" + "".join(map(definitions.__getitem__, used)),
            )


def tokens_in(mask: Any) -> set[int]:
    return set(np.flatnonzero(np.unpackbits(mask.view(np.uint8), bitorder="little")).tolist())


def compare_walks(grammar: Grammar, new_peer: Any, walks: int, random: Random) -> Counter[str]:
    """Walks by tokens that either engine allows, and compares their masks and their verdicts."""
    counts: Counter[str] = Counter()
    mask = np.zeros(VOCABULARY.mask_words, np.int32)
    for _ in range(walks):
        matcher, peer, path = grammar.matcher(VOCABULARY), new_peer(), list[int]()
        while END not in path:
            matcher.fill_mask(mask)
            ours, theirs = (
                tokens_in(mask),
                tokens_in(np.frombuffer(peer.compute_bitmask(), np.int32)),
            )
            counts["masks"] += 1
            if ours != theirs:
                counts["masks differ"] += 1
                names = b"".join(map(VOCABULARY.name, sorted(ours ^ theirs)))
                counts[f"{'more' if ours > theirs else 'other'} here: {names[:12]!r}"] += 1
            either = sorted(ours | theirs)
            weights = [30 if token >= 255 or token in b'{}",: \n' else 1 for token in either]
            [token] = random.choices(either, weights)
            if len(path) >= LONGEST:
                token = [*(matcher.closing() or ()), END][0]
            if token not in ours & theirs:
                counts["texts differ"] += 1
                break
            path.append(token)
            assert matcher.advance(token) and peer.consume_token(token)
    return counts


def lark(guides: list[Path], walks: int) -> None:
    import llguidance

    tokenizer = llguidance.LLTokenizer(llguidance.TokenizerWrapper(PeerTokenizer()))
    sources = [each for guide in guides for each in examples(guide)]
    totals: Counter[str] = Counter()
    for place, source in [*sources, *((form, f"start: {form}") for form in IN_PROSE)]:
        # Otherwise llguidance allows only the usual tokenisation of forced text.
        theirs = '%llguidance {"no_forcing": true}\n' + source
        peer_refuses = llguidance.LLMatcher.validate_grammar(theirs, tokenizer)
        try:
            # llguidance's layout of JSON.
            layout: dict[str, Any] = {"ordered": True, "extra_keys": True, "max_blanks": "any"}
            grammar = Grammar.from_lark(source).for_writing(**layout)
            grammar.matcher(VOCABULARY)
        except GrammarError as error:
            verdict = "refused by both" if peer_refuses else "refused"
            detail = str(error).splitlines()[0]
        else:
            verdict, detail = "refused by llguidance", peer_refuses[:80]
            if not peer_refuses:
                first = llguidance.LLMatcher(tokenizer, theirs)
                counts = compare_walks(grammar, first.deep_copy, walks, Random(0))
                verdict, detail = (
                    "differs" if counts["masks differ"] else "agrees",
                    str(dict(counts)),
                )
        totals[verdict] += 1
        print(f"{place:36} {verdict}: {detail}")
    print(dict(totals))


def random_format(random: Random, depth: int) -> dict[str, Any]:
    def word(least: int = 1) -> str:
        return "".join(random.choices("abc", k=random.randint(least, 2)))

    def inner() -> dict[str, Any]:
        return random_format(random, depth - 1)

    def tag(start: str = "") -> dict[str, Any]:
        return {"type": "tag", "begin": start + word(0), "content": inner(), "end": word()}

    def flags() -> dict[str, bool]:
        return {name: random.random() < 0.3 for name in ("at_least_one", "stop_after_first")}

    trigger = word()
    fields: dict[str, Any] = {
        "const_string": lambda: {"value": word()},
        "any_text": lambda: {"excludes": [word()][: random.randint(0, 1)]},
        "regex": lambda: {"pattern": f"{word()}+"},
        "grammar": lambda: {"grammar": f'root ::= "{word()}" root? "c"'},
        "sequence": lambda: {"elements": [inner(), inner()]},
        "or": lambda: {"elements": [inner(), inner()]},
        "optional": lambda: {"content": inner()},
        "star": lambda: {"content": inner()},
        "repeat": lambda: {"content": inner(), "min": 1, "max": random.choice([-1, 2])},
        "tag": tag,
        "tags_with_separator": lambda: {"tags": [tag(), tag()], "separator": word(), **flags()},
        "triggered_tags": lambda: {"tags": [tag(trigger)], "triggers": [trigger], **flags()},
        "dispatch": lambda: {"rules": [[trigger, inner()]], "loop": random.random() < 0.5},
    }
    kind = random.choice(list(fields)[4:] if depth else list(fields)[:4])
    return {"type": kind, **fields[kind]()}


def tags(count: int) -> None:
    import xgrammar

    compiler = xgrammar.GrammarCompiler(xgrammar.TokenizerInfo([]), max_threads=1)
    texts = ["".join(each) for size in range(7) for each in product("abc", repeat=size)]
    totals: Counter[str] = Counter()
    for seed in range(count):
        tag = {"type": "structural_tag", "format": random_format(Random(seed), 1 + seed % 2)}
        grammar = Grammar.from_structural_tag(tag)
        compiled = compiler.compile_structural_tag(json.dumps(tag))
        peer, differing = xgrammar.GrammarMatcher(compiled, terminate_without_stop_token=True), []
        for text in texts:
            peer.reset()
            if grammar.accepts(text) != (peer.accept_string(text) and peer.is_terminated()):
                differing.append((text, grammar.accepts(text)))
        totals["differ" if differing else "agree"] += 1
        if differing:
            print(json.dumps(tag["format"]), len(differing), differing[:3])
    print(f"{dict(totals)}, on {len(texts)} texts each")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("dialect", choices=["lark", "tags"])
    parser.add_argument("guides", type=Path, nargs="*")
    parser.add_argument("--count", type=int, default=100, help="walks for each example, or tags")
    arguments = parser.parse_args()
    if arguments.dialect == "lark":
        lark(arguments.guides, arguments.count)
    else:
        tags(arguments.count)


if __name__ == "__main__":
    main()
