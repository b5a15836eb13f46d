"""A masked model extracting the fields of venues, after two examples.

python -m benchmarks.answers.diffusion_venues --data FOLDER --out venues.jsonl --dtype bfloat16

FOLDER holds venues.jsonl and venue_schema.json. Rows 0 and 2 are the examples, the other even rows
are for tuning, and the odd rows are reported. The score is F1 over pairs of a key and its value,
with a bootstrap interval over the cases. Answers are added to --out, so a stopped run resumes.
"""

import json
from pathlib import Path

import numpy as np

import banister
from benchmarks.answers.diffusion import common_options
from benchmarks.answers.tasks.venues import counts_of


def prompt_of(rows: list[dict], index: int) -> str:
    examples = (
        f"Text: {row['text']}\nJSON: {json.dumps(row['gold'], ensure_ascii=False)}\n"
        for row in (rows[0], rows[2])
    )
    return f"{''.join(examples)}Text: {rows[index]['text']}\nJSON:"


def report(answers: list[dict], rows: list[dict]) -> str:
    counts = np.array([counts_of(json.loads(a["text"]), rows[a["row"]]["gold"]) for a in answers])
    right, written, wanted, invented = counts.sum(0)
    samples = np.random.default_rng(0).choice(counts, (2000, len(counts))).sum(1)
    low, high = np.quantile(2 * samples[:, 0] / (samples[:, 1] + samples[:, 2]), [0.025, 0.975])
    return (
        f"{len(answers)} cases: F1 {2 * right / (written + wanted):.3f} ({low:.2f} to {high:.2f}); "
        f"{right} right and {invented} invented of {written} fields, {wanted} wanted; "
        f"{np.mean([each['passes'] for each in answers]):.1f} passes a case; "
        f"{sum(each['shortened'] for each in answers)} shortened"
    )


def main():
    parser = common_options(__doc__)
    parser.add_argument("--out", type=Path, required=True)
    parser.add_argument("--method", default="adaptive")
    parser.add_argument("--tuning", action="store_true", help="use the even rows")
    parser.set_defaults(problems=60, timeout=None)
    arguments = parser.parse_args()
    lines = (arguments.data / "venues.jsonl").read_text(encoding="utf-8").splitlines()
    rows = list(map(json.loads, lines))
    schema = json.loads((arguments.data / "venue_schema.json").read_text(encoding="utf-8"))
    cases = range(4 if arguments.tuning else 1, len(rows), 2)[: arguments.problems]
    setting = [arguments.model, arguments.dtype, arguments.method]
    arguments.out.touch()
    stored = map(json.loads, arguments.out.read_text(encoding="utf-8").splitlines())
    answers = {each["row"]: each for each in stored if each["setting"] == setting}
    if missing := [index for index in cases if index not in answers]:
        model = banister.load(arguments.model, dtype=arguments.dtype)
    for index in missing:
        options = {"method": arguments.method, "timeout": arguments.timeout}
        result = model.generate(prompt_of(rows, index), schema, max_tokens=72, steps=18, **options)
        answers[index] = {"row": index, "setting": setting}
        answers[index] |= {name: getattr(result, name) for name in ("text", "passes", "shortened")}
        with arguments.out.open("a", encoding="utf-8") as out:
            out.write(json.dumps(answers[index]) + "\n")
        if arguments.show:
            print(index, result.text, flush=True)
    print(report([answers[index] for index in cases], rows))


if __name__ == "__main__":
    main()
