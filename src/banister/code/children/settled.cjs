// Which code in an unfinished file keeps its types whatever is written after it.
"use strict";

class Settledness {
  constructor(ts, checker, file) {
    Object.assign(this, { ts, checker, file });
    this.end = file.endOfFileToken.pos;
    // A function that is yet to be declared may be a type guard, an assertion, or never return.
    this.hasUnknownCall = this.some(
      file,
      (node) =>
        ts.isCallExpression(node) &&
        checker.getTypeAtLocation(node.expression).intrinsicName === "error",
    );
  }

  some(node, test) {
    return Boolean(test(node) || node.forEachChild((child) => this.some(child, test)));
  }

  /** Whether later text can no longer become part of `node`. */
  isFinished(node) {
    const { ts } = this;
    if (node.end < this.end) return true;
    if (ts.isFunctionDeclaration(node) && node.body) return this.isFinished(node.body);
    const last = node.getChildren().at(-1)?.kind;
    if (last === ts.SyntaxKind.SemicolonToken) return !ts.isForStatement(node);
    return last === ts.SyntaxKind.CloseBraceToken && (ts.isBlock(node) || ts.isStatement(node));
  }

  /** Whether all that `node` mentions, directly or through declarations, is settled. */
  isSettled(node) {
    const seen = new Set([node]);
    for (const each of seen) {
      const unsettled = this.some(each, (part) => {
        const sources = this.sourcesOf(part);
        sources?.forEach((source) => seen.add(source));
        return !sources;
      });
      if (unsettled) return false;
    }
    return true;
  }

  hasSettledMembers(object) {
    return !this.canGainMembers(object) && this.isSettled(object);
  }

  /** An assignment anywhere in the file can add a member to one of its functions. */
  canGainMembers(object) {
    const declaration = this.checker.getTypeAtLocation(object).symbol?.valueDeclaration;
    return declaration?.getSourceFile() === this.file && this.ts.isFunctionLike(declaration);
  }

  /** The code that the type of `node` comes from, or null if later text can change it. */
  sourcesOf(node) {
    const { ts, checker } = this;
    if (node.kind === ts.SyntaxKind.ThisKeyword || node.kind === ts.SyntaxKind.SuperKeyword) {
      const owner = ts.findAncestor(
        node,
        (each) => ts.isClassLike(each) || ts.isObjectLiteralExpression(each),
      );
      return owner && this.isFinished(owner) ? [owner] : null;
    }
    if (ts.isPropertyAccessExpression(node)) {
      const symbol = checker.getSymbolAtLocation(node.name);
      const unsettled = symbol
        ? this.mayFlowDifferently(node, symbol)
        : this.canGainMembers(node.expression);
      return unsettled ? null : [];
    }
    if (ts.isElementAccessExpression(node) && this.isInUnfinishedLoop(node)) {
      return checker.getTypeAtLocation(node).flags &
        (ts.TypeFlags.Never | ts.TypeFlags.Nullable | ts.TypeFlags.Literal)
        ? null
        : [];
    }
    if (!ts.isIdentifier(node) || this.isLabel(node)) return [];

    const symbol = ts.isShorthandPropertyAssignment(node.parent)
      ? checker.getShorthandAssignmentValueSymbol(node.parent)
      : checker.getSymbolAtLocation(node);
    if (node.text === "undefined" || node.text === "const") return [];
    if (!symbol?.declarations?.length || this.mayBeShadowed(node, symbol)) return null;
    if (node.parent.name !== node && this.mayFlowDifferently(node, symbol)) return null;
    const sources = symbol.declarations
      .filter((declaration) => declaration.getSourceFile() === this.file)
      .map((declaration) => this.definitionOf(declaration));
    return sources.includes(null) ? null : sources.flat();
  }

  /** Whether `name` labels a member or a statement, and so refers to nothing in scope. */
  isLabel(name) {
    const { ts } = this;
    const { parent } = name;
    const isMember = ts.isPropertyAccessExpression(parent) || ts.isPropertyAssignment(parent);
    return (
      (isMember && parent.name === name) || parent.propertyName === name || parent.label === name
    );
  }

  /** The code that fixes the type of a declaration, or null if it is not all written yet. */
  definitionOf(declaration) {
    const { ts } = this;
    if (ts.isBindingElement(declaration)) {
      const whole = this.definitionOf(declaration.parent.parent);
      return whole && [...whole, declaration];
    }
    if (ts.isFunctionDeclaration(declaration) && declaration.body && declaration.type) {
      return [...(declaration.typeParameters ?? []), ...declaration.parameters, declaration.type];
    }
    // More overloads may follow a signature.
    if (ts.isFunctionDeclaration(declaration) && !declaration.body) return null;
    if (ts.isParameter(declaration) && !declaration.type) return this.contextOf(declaration);
    if (ts.isVariableDeclaration(declaration) && !declaration.type) {
      const loop = declaration.parent.parent;
      if (ts.isForOfStatement(loop) || ts.isForInStatement(loop)) {
        return this.isFinished(loop.expression) ? [loop.expression] : null;
      }
      // Without a first value, or with [] or null, the type follows the assignments.
      const first = declaration.initializer?.getText().replace(/\s/g, "");
      if ([undefined, "[]", "null", "undefined"].includes(first))
        return this.assignmentsTo(declaration);
    }
    return this.isFinished(declaration) ? [declaration] : null;
  }

  /** The statements that mention a variable. */
  assignmentsTo(variable) {
    const { ts } = this;
    const mentions = [];
    this.some(this.file, (node) => {
      if (ts.isIdentifier(node) && node.text === variable.name.text) {
        mentions.push(ts.findAncestor(node, ts.isStatement));
      }
    });
    return mentions.filter((statement) => this.isFinished(statement));
  }

  /** The code that gives its type to a parameter that declares none. */
  contextOf(parameter) {
    const { ts, checker } = this;
    const callback = parameter.parent;
    if (ts.isFunctionDeclaration(callback)) return [parameter];
    const statement = ts.findAncestor(callback, ts.isStatement);
    if (this.isFinished(statement)) return [statement];
    const call = callback.parent;
    if (!ts.isCallExpression(call) || !call.arguments.includes(callback)) return null;

    // Later arguments choose the overload and its type arguments. That changes nothing if every
    // overload, before inference, gives the parameter the type that it has now.
    const offered = (type, index) =>
      type
        .getNonNullableType()
        .getCallSignatures()
        .map(({ parameters }) => parameters[index] && checker.getTypeOfSymbol(parameters[index]));
    const types = offered(
      checker.getTypeAtLocation(call.expression),
      call.arguments.indexOf(callback),
    ).map((type) => type && offered(type, callback.parameters.indexOf(parameter)));
    const present = checker.getTypeAtLocation(parameter);
    const agree = types.every((each) => each?.length && each.every((type) => type === present));
    return types.length && agree ? [call.expression] : null;
  }

  /** Whether a later declaration is at all likely to take this name over. */
  mayBeShadowed(name, symbol) {
    const { ts, file } = this;
    const global = this.checker.resolveName(name.text, undefined, ts.SymbolFlags.All, false);
    const builtIn = global?.declarations?.find((each) => each.getSourceFile() !== file);
    // A later export makes the file a module, whose names no longer clash with built-in ones.
    if (builtIn && file.locals.has(name.escapedText)) return true;
    // The browser's globals have everyday names, such as `name`, `open` and `Node`.
    if (symbol === global && builtIn?.getSourceFile().fileName.includes("lib.dom.")) {
      return name.text !== "console";
    }
    // What a body declares further down is visible to the calls and closures before it.
    const body = ts.findAncestor(name, (each) => ts.isBlock(each) && !this.isFinished(each));
    const declares = (block) =>
      symbol.declarations.some((each) => ts.findAncestor(each, (above) => above === block));
    if (ts.isCallExpression(name.parent) && name.parent.expression === name) {
      if (body !== undefined && !declares(body)) return true;
    }
    const around = ts.findAncestor(
      ts.findAncestor(name, ts.isFunctionLike),
      (each) => ts.isBlock(each) && !this.isFinished(each),
    );
    // A body cannot declare its own parameters again.
    const scope = around && ts.isFunctionLike(around.parent) ? around.parent : around;
    return !builtIn && scope !== undefined && !declares(scope);
  }

  /** Whether later text can change how the flow of control narrows `reference`. */
  mayFlowDifferently(reference, symbol) {
    const { ts, checker } = this;
    if (!(symbol.flags & (ts.SymbolFlags.Variable | ts.SymbolFlags.Property))) return false;
    const declared = checker.getTypeOfSymbol(symbol);
    if (checker.getTypeAtLocation(reference) !== declared) {
      // A later assignment reaches back through a loop, or into a closure.
      const home = (node) => ts.findAncestor(node, ts.isFunctionLike);
      const declaration = symbol.valueDeclaration;
      const captured = ts.isIdentifier(reference) && home(reference) !== home(declaration);
      if (captured || this.hasUnknownCall || this.isInUnfinishedLoop(reference)) return true;
    }
    const isPlain =
      declared.flags & (ts.TypeFlags.StringLike | ts.TypeFlags.NumberLike) ||
      checker.isArrayType(declared) ||
      symbol.valueDeclaration?.getSourceFile() !== this.file;
    return this.hasUnknownCall && !(isPlain && !declared.isUnion());
  }

  isInUnfinishedLoop(node) {
    const { ts } = this;
    const isUnfinishedLoop = (each) => ts.isIterationStatement(each) && !this.isFinished(each);
    return ts.findAncestor(node, isUnfinishedLoop) !== undefined;
  }
}

module.exports = { Settledness };
