#!/usr/bin/env node
import def, { a as b, type C } from "./one";
import * as all from './two'
import data from "./data.json" with { type: "json" };
import legacy = require("legacy");
export * as tools from "./tools";
export type { C };

declare module "plain";
declare global { interface Window { ready?: boolean } }
export const enum Colour { Red = 1 << 0, "Dark blue", }
namespace Outer.Inner { export let depth = 0x1f_ff, big = 10n; }

type Unwrap<T> = T extends Promise<infer U extends object> ? U : never;
type Getters<in out T = {}> = { -readonly [K in keyof T as `get${K & string}`]+?: () => T[K] };
type Shape =
  | { kind: "circle"; radius: number }
  | readonly [x: number, y?: -1, ...rest: string[]]
  | (abstract new (...args: any[]) => typeof all.value)
  | import("./three").Three<void>

interface Stack<T> extends Iterable<T>, all.Sized {
  readonly [index: number]: T
  (item: T): this;
  new <U>(item: U): Stack<U>,
  get top(): T
  delete?(item: T): boolean
}

@sealed
export default abstract class Base<const T> extends mix(Object)<T> implements Stack<T> {
  static #count = 0
  declare name: string;
  value!: Map<string, Array<T>>= new Map
  static { Base.#count++ }
  constructor(private readonly id: number, @inject("x") public other?: T) { super(); }
  abstract area(): number;
  get size() { return this.#count }
  async *[Symbol.asyncIterator]() { yield* this.items; yield }
}

function isText(this: void, x: unknown): x is string;
function isText(x: unknown): asserts x { if (!x) throw new Error(`no ${`${x}`} \${ $`) }

export async function main({ a, b: [c, , ...d] = [], ...e }: Options, größe = .5e-3) {
  outer: for await (const [key, value] of entries) {
    for (let i = 0, j = 9; i < j; i++, --j) continue outer
    for (key in value) if (key) break; else ;
  }
  do c **= 2; while (c < 1_000)
  switch (typeof a) {
    case "number": case 'it\'s': a ??= c >>> 1
    default: { debugger }
  }
  try { await using file = open() } catch { } finally { delete e?.["x"]!.y }
  const half = c / 2 / d.length, pattern = /[/\]]+\/(?<n>\d)/gu // a comment
  const pick = async <T,>(x: T): Promise<T> => x ? x : (y => ({ y, [a]: 1, m() {} }))(1..valueOf())
  const cast = <any>a as const satisfies object /* one
  more */ let made = new.target ?? parse<number[]>?.(import.meta.url, tag`x`, class {})
  return void (function* () {})()
}
