// What the compiler's view of an unfinished file proves about every way to finish it.
//
// An error dooms the file only if it is of a lasting kind, the code that it lies in is finished,
// and all that this code depends on is settled. In every doubt the file may go on: the finished
// text is checked in full anyway.
"use strict";
const { Settledness } = require("./settled.cjs");

// A value that may be null, undefined or unknown is used as an object.
const NOT_AN_OBJECT = [2531, 2532, 2533, 2571, 18046, 18047, 18048, 18049];
const NOT_ASSIGNABLE = [2322, 2352, 2353, 2739, 2740, 2741];
// These follow from the flow of control, which a call that never returns would change.
const OF_FLOW = [2355, 2366];
// Missing names and modules are absent, since a later declaration supplies them.
const LASTING = new Set([
  ...NOT_AN_OBJECT,
  ...OF_FLOW,
  ...[1104, 1105, 1107, 1108, 1155], // misplaced jumps; const without a value
  ...[2300, 2393, 2403, 2448, 2451], // declared twice, or used too early
  ...NOT_ASSIGNABLE,
  ...[2339, 2341, 2445, 2493, 2538, 2550, 2551, 7015, 7053], // no such member or index
  ...[2345, 2348, 2349, 2351, 2554, 2555, 2769], // bad calls
  ...[2356, 2357, 2362, 2363, 2364, 2365, 2367, 2447], // bad operands
  ...[2461, 2488], // not iterable
  ...[2540, 2542, 2588], // read-only
  ...[7006, 7031], // parameters without a type
]);

/** Whether the file is `doomed`, and the place to `blame`; after a dot, the allowed `members`. */
function judgePrefix(ts, program, file) {
  const end = file.endOfFileToken.pos;
  // An error before the end means that the parser misread the start of some longer form.
  const misread = program.getSyntacticDiagnostics(file).some(({ start }) => start < end);
  if (misread || file.text.includes("@ts-")) return { doomed: false };

  const checker = program.getTypeChecker();
  const settledness = new Settledness(ts, checker, file);
  const errors = program.getSemanticDiagnostics(file).filter(({ code }) => LASTING.has(code));
  const fatal = errors.findLast((error) => {
    const unit = unitOf(ts, nodeAt(file, error.start), error.code);
    return (
      !(OF_FLOW.includes(error.code) && settledness.hasUnknownCall) &&
      settledness.isFinished(unit) &&
      settledness.isSettled(unit)
    );
  });
  if (fatal) return { doomed: true, blame: blameFor(ts, file, fatal) };

  const dot = nodeAt(file, end - 1);
  const access = ts.isPropertyAccessExpression(dot) ? dot : dot.parent;
  const atDot = access && ts.isPropertyAccessExpression(access) && access.name.pos === end;
  if (!atDot || !settledness.hasSettledMembers(access.expression)) return { doomed: false };
  const object = access.expression;
  const unusable = errors.some(
    ({ code, start, length }) =>
      NOT_AN_OBJECT.includes(code) && start === object.getStart() && start + length === object.end,
  );
  return { doomed: false, members: unusable ? [] : membersOf(ts, checker, access) };
}

/** Where to write something else. The compiler marks the target of a bad value, not the value. */
function blameFor(ts, file, error) {
  if (OF_FLOW.includes(error.code)) return null;
  const node = nodeAt(file, error.start);
  const { parent } = node;
  let value;
  if (ts.isReturnStatement(node)) value = node.expression;
  else if (NOT_ASSIGNABLE.includes(error.code) && parent.name === node) value = parent.initializer;
  else if (NOT_ASSIGNABLE.includes(error.code) && parent.left === node) value = parent.right;
  return [...file.text.slice(0, value?.getStart() ?? error.start)].length;
}

function nodeAt(node, offset) {
  const child = node.forEachChild((each) => each.pos <= offset && offset < each.end && each);
  return child ? nodeAt(child, offset) : node;
}

/** The smallest piece of code around `node` whose errors the code outside it cannot change. */
function unitOf(ts, node, code) {
  const { parent } = node;
  if (!parent) return node;
  if (ts.isPropertyAccessExpression(parent) && parent.name === node && code === 2339) return parent;
  if (ts.isParameter(node) && ts.isFunctionDeclaration(parent) && parent.body) return node;
  if (ts.isStatement(node) || ts.isClassElement(node)) return node;
  const isHeader =
    ts.isIfStatement(parent) || ts.isSwitchStatement(parent) || ts.isIterationStatement(parent);
  return isHeader && ts.isExpression(node) ? node : unitOf(ts, parent, code);
}

/** The names that may follow the dot, or undefined if any may. */
function membersOf(ts, checker, access) {
  const declared = checker.getTypeAtLocation(access.expression).getNonNullableType();
  const type = checker.getApparentType(declared);
  const takesAnyName = (part) =>
    part.flags & (ts.TypeFlags.Any | ts.TypeFlags.Never) ||
    checker.getIndexInfosOfType(part).some(({ keyType }) => !(keyType.flags & ts.TypeFlags.Number));
  const parts = (type.isUnion() ? type.types : [type]).map((part) => checker.getApparentType(part));
  if (parts.some(takesAnyName)) return undefined;
  const object = checker.resolveName("Object", undefined, ts.SymbolFlags.Type, false);
  const isHidden = ({ valueDeclaration }) =>
    valueDeclaration &&
    ts.getCombinedModifierFlags(valueDeclaration) &
      ts.ModifierFlags.NonPublicAccessibilityModifier &&
    !ts.findAncestor(access, ts.isClassLike);
  const names = [...parts, checker.getDeclaredTypeOfSymbol(object)]
    .flatMap((part) => part.getApparentProperties())
    .filter((member) => !member.name.startsWith("__@") && !isHidden(member))
    .map(({ name }) => name);
  return [...new Set(names)];
}

module.exports = { judgePrefix };
