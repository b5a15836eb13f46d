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
  "An invoice": {
    prompt: "Invoice 4711 to Acme Ltd, dated March 5, 2024. Total: $1,249.50. It has been paid.",
    notation: "schema",
    constraint: `{
  "type": "object",
  "properties": {
    "number": {"type": "integer"},
    "customer": {"type": "string"},
    "date": {"type": "string", "format": "date"},
    "total": {"type": "number"},
    "paid": {"type": "boolean"}
  },
  "required": [
    "number", "customer", "date", "total", "paid"
  ]
}`,
  },
  "A choice": {
    prompt: "Which planet is the largest?",
    notation: "choices",
    constraint: "The Moon\nJupiter\nMars",
  },
  "A date": {
    prompt: "Apollo 11 landed on the Moon on July 20, 1969. Give that date as YYYY-MM-DD.",
    notation: "regex",
    constraint: "[0-9]{4}-(0[1-9]|1[0-2])-(0[1-9]|[12][0-9]|3[01])",
  },
  "C++ with holes": {
    notation: "language",
    constraint: "cpp",
    template: `// Returns the sum of the numbers.
int sum(const vector<int>& v) {
    int total =<|hole|>;
    for (<|hole|>) {
        total +=<|hole|>;
    }
    return total;
}
`,
  },
};
