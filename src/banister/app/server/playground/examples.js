export const EXAMPLES = {
  "A record": {
    prompt: "Maria, 34, works as a computer programmer in Lisbon. Describe her in JSON.",
    notation: "schema",
    constraint: `{
  "type": "object",
  "properties": {
    "name": {"type": "string"},
    "age": {"type": "integer"},
    "job": {"enum": [
      "computer salesperson", "programmer",
      "nurse"
    ]}
  },
  "required": ["name", "age", "job"],
  "additionalProperties": false
}`,
  },
  "A choice": {
    prompt: "What is the capital of Australia? Answer with one word.",
    notation: "choices",
    constraint: "Cancun\nSydney\nOslo",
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
    int total =<|hole|>;
    for (<|hole|>) {
        total +=<|hole|>;
    }
    return total;
}
`,
  },
};
