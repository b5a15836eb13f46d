// Where in an editor's text the place lies that a message of the server's names.

const JSON_TOKEN = /"(?:[^"\\]|\\.)*"|[^\s"[\]{}:,]+|\S/g;

// The server counts whole characters, and a `hole` mark as one.
export function locate(message, text, hole) {
  const pointer = message.match(/^schema at #(.*?): /)?.[1];
  if (pointer !== undefined) return inJson(text, pointer, message.match(/'(.+?)'/)?.[1]);
  const [, line, column] = message.match(/^line (\d+), column (\d+): /) ?? [];
  if (!line) return null;
  const lines = text.split("\n");
  const characters = (lines[line - 1] ?? "").split(hole).flatMap((part) => [...part, hole]).slice(0, -1);
  const start = [...lines.slice(0, line - 1), characters.slice(0, column - 1).join("")].join("\n").length;
  return [start, start + (characters[column - 1]?.length ?? 0)];
}

// The `word` under the pointer if it is there, or else the key or the value that the pointer names.
function inJson(text, pointer, word) {
  const tokens = [...withPointers(text)].filter(({ at }) => `${at}/`.startsWith(`${pointer}/`));
  const { token } = tokens.find(({ token }) => token[0] === JSON.stringify(word)) ?? tokens[0] ?? {};
  return token ? [token.index, token.index + token[0].length] : null;
}

// The tokens of a JSON text, or of a grammar that holds some, each with its pointer.
export function* withPointers(text) {
  const path = [];
  const tokens = [...text.matchAll(JSON_TOKEN)];
  for (const [index, token] of tokens.entries()) {
    const isKey = token[0].startsWith('"') && tokens[index + 1]?.[0] === ":";
    if (isKey) {
      path[path.length - 1] = JSON.parse(token[0]).replaceAll("~", "~0").replaceAll("/", "~1");
    } else if (token[0] === "," && typeof path.at(-1) === "number") path[path.length - 1]++;
    else if ("]}".includes(token[0])) path.pop();
    yield { token, isKey, at: path.map((step) => `/${step}`).join("") };
    if ("[{".includes(token[0])) path.push(token[0] === "[" ? 0 : "");
  }
}
