export const EXAMPLES = {
  "A record": {
    prompt: "Ada Lovelace was born in London in 1815 and worked as a mathematician. Describe her.",
    notation: "schema",
    constraint: `{
  "type": "object",
  "properties": {
    "name": {"type": "string"},
    "born": {"type": "integer"},
    "field": {"enum": ["science", "art"]}
  },
  "required": ["name", "born", "field"],
  "additionalProperties": false
}`,
  },
  "A misleading start": {
    prompt: "Which black and white bear eats bamboo? Answer with one word.",
    notation: "choices",
    constraint: "Panel\nBear",
  },
  "A date": {
    prompt: "When did the first people land on the Moon? Answer with the date.",
    notation: "regex",
    constraint: "[0-9]{4}-[01][0-9]-[0-3][0-9]",
  },
  "C++ with holes": {
    notation: "language",
    constraint: "cpp",
    template: `int sum(const vector<int>& v) {
    int total = <|hole|>;
    for (<|hole|>) {
        total += <|hole|>;
    }
    return total;
}
`,
  },
};
