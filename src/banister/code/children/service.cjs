// TypeScript's language service over one file held in memory. Each line of input is a question
// in JSON, and each line of output its answer. The first argument holds the settings.
"use strict";
const { execSync } = require("node:child_process");
const path = require("node:path");
const readline = require("node:readline");
const { judgePrefix } = require("./prefix.cjs");

const settings = JSON.parse(process.argv[2]);
const fileName = path.join(settings.folder, "banister-candidate.ts").replaceAll(path.sep, "/");

/** The first package that has a language service, or else the first that was found. */
function findCompiler() {
  let unfit = { version: "" };
  for (const [name, from] of places()) {
    let found;
    try {
      found = require(require.resolve(name, { paths: [from] }));
    } catch {
      continue;
    }
    if (found.createLanguageService && parseInt(found.version) >= 5) return found;
    if (!unfit.version) unfit = { version: String(found.version ?? "") };
  }
  return unfit;
}

function* places() {
  if (settings.package) {
    yield [settings.package, settings.folder];
    yield ["typescript", settings.package];
    return;
  }
  const names = ["typescript", "@typescript/typescript6"];
  for (const name of names) yield [name, settings.folder];
  let globalRoot;
  try {
    globalRoot = execSync("npm root --global", { encoding: "utf8", stdio: "pipe" }).trim();
  } catch {
    return;
  }
  for (const name of names) yield [path.join(globalRoot, name), settings.folder];
}

const ts = findCompiler();
let service;
let text = "";
let version = 0;

function startService() {
  const { options, errors } = ts.convertCompilerOptionsFromJson(
    { strict: true, target: "es2022", module: "preserve", types: [], ...settings.options },
    settings.folder,
  );
  service = ts.createLanguageService({
    ...ts.sys,
    useCaseSensitiveFileNames: () => ts.sys.useCaseSensitiveFileNames,
    getCurrentDirectory: () => settings.folder,
    getCompilationSettings: () => options,
    getDefaultLibFileName: ts.getDefaultLibFilePath,
    getProjectVersion: () => String(version),
    getScriptFileNames: () => [fileName],
    getScriptVersion: (name) => (name === fileName ? String(version) : "0"),
    getScriptSnapshot(name) {
      const content = name === fileName ? text : ts.sys.readFile(name);
      return content === undefined ? undefined : ts.ScriptSnapshot.fromString(content);
    },
  });
  const [error] = [...errors, ...service.getCompilerOptionsDiagnostics()];
  if (error) {
    service = undefined;
    throw new Error(`bad compiler options: ${describe(error)}`);
  }
}

function describe(error) {
  return `${ts.flattenDiagnosticMessageText(error.messageText, "\n")} (TS${error.code})`;
}

function compile(source) {
  if (source !== text) [text, version] = [source, version + 1];
  const program = service.getProgram();
  return { program, file: program.getSourceFile(fileName) };
}

/** A statement that adds to a global type, and so can break the library's own declarations. */
function extensionOfLibrary(program, file) {
  const checker = program.getTypeChecker();
  const merges = (statement) =>
    statement.flags & ts.NodeFlags.GlobalAugmentation ||
    (statement.name &&
      checker
        .getSymbolAtLocation(statement.name)
        ?.declarations?.some((each) => each.getSourceFile() !== file));
  return file.statements.find(merges);
}

/** The errors in the order of their cost: the library alone takes seconds. */
function* errorsOf(program, file) {
  yield* program.getSyntacticDiagnostics(file);
  yield* program.getSemanticDiagnostics(file);
  // A reference directive or an import can fail outside the file's own diagnostics.
  yield* program.getOptionsDiagnostics();
  yield* program.getGlobalDiagnostics();
  const withLibrary = extensionOfLibrary(program, file);
  for (const other of program.getSourceFiles()) {
    if (other === file || (other.isDeclarationFile && !withLibrary)) continue;
    yield* program.getSyntacticDiagnostics(other);
    yield* program.getSemanticDiagnostics(other);
  }
}

const answers = {
  version() {
    if (ts.createLanguageService && !service) startService();
    return ts.version;
  },

  prefix(source) {
    const { program, file } = compile(source);
    return judgePrefix(ts, program, file);
  },

  /** The first error as [offset in code points, message], or null. */
  text(source) {
    const { program, file } = compile(source);
    for (const error of errorsOf(program, file)) {
      if (error.category !== ts.DiagnosticCategory.Error) continue;
      const offset = (start) => start && [...source.slice(0, start)].length;
      if (error.file === file) return [offset(error.start), describe(error)];
      const cause = error.file?.isDeclarationFile ? extensionOfLibrary(program, file) : undefined;
      const place = error.file ? `in ${path.basename(error.file.fileName)}: ` : "";
      return [offset(cause?.getStart() ?? null), place + describe(error)];
    }
    return null;
  },
};

readline.createInterface({ input: process.stdin }).on("line", (line) => {
  const question = JSON.parse(line);
  let answer;
  try {
    if (!service && question.about !== "version") startService();
    answer = { value: answers[question.about](question.text) };
  } catch (error) {
    answer = { error: `the TypeScript service failed: ${error.message}` };
  }
  process.stdout.write(JSON.stringify(answer) + "\n");
});
