import json
import os
import signal

import pytest

from banister import LimitExceeded
from banister.code import ToolError, typescript
from tests.code.support import ROOT, first_cut, needs_typescript, scripted

pytestmark = needs_typescript


@pytest.fixture
def rule():
    return typescript().rules[0]


@pytest.mark.parametrize(
    "prefix",
    [
        'const s = "a"; s.foo',
        'const s = "a"; s.len(',
        "Math.flor",
        "console.lg",
        "enum E { A }\nE.B",
        "interface P { x: number }\nfunction f(p: P) { p.y",
        "class A { private x = 1; y = 2 }\nnew A().x",
        "function f(s?: string) { return s.",
        "function f(s?: string) { return s?.si",
        "function f(xs: number[]) { return xs.map(x => x.len",
        "function f(s: string) { for (const c of s) { c.foo",
        "function f(s: string) { const a = []; a.app",
        'const n: number = "a";',
        'const n: number = "a"\nlet b = 1\n',
        "function f(x) {\n",
        "function f(x: number): number { if (x) { return 1; } }",
        "function f(s: string): number { if (s.size > 1) {\n",
        "function f(s: string): number { while (s) { return s;",
        "function f() { const b = 1; b = 2;",
        'later(); const n: number = "a";',
    ],
)
def test_what_cannot_be_mended_is_cut(rule, prefix):
    assert not rule.can_continue(prefix)


@pytest.mark.parametrize(
    "text",
    [
        "function f() { return g().a; }\nfunction g() { return { a: 1 }; }",
        "class A { f(o: A) { this.g(); return o.n; } g() {} n = 1 }",
        "const o = { f() { return this.n; }, n: 1 };",
        'const n: number = "a"\n  .length;',
        "const n = [1].reduce((a, x) => a.concat(x), [] as number[]);",
        "let b: string | null = null; for (;;) { if (b) { b.trim(); } b = 'a'; }",
        "let on = false; for (;;) { if (on === true) { break; } on = true; }",
        "let p; for (;;) { if (p) { p.trim(); } p = 'a'; }",
        "let o: { s: 1 | null } = { s: 1 }; o.s = null; for (;;) { o.s?.toFixed(); o.s = 1; }",
        "function f(v: {}) { if (s(v)) v.at(0); }\nfunction s(v: any): v is string { return v }",
        "function f(v?: string) { if (!v) die(); v.trim(); }\nfunction die(): never { throw 1 }",
        "function f(): number { die(); }\nfunction die(): never { throw 1 }",
        "const a: number[] = [1].map(g); a[0].toFixed();\nfunction g() { return 1 }",
        "function f() { return open(1, 2).z; function open(a: 1, b: 2) { return { z: 1 } } }",
        "const name = 'a'; name.trim(); class Map { q = 1 } new Map().q; export {};",
        "function f(m: Map<1, string[]>) { m.get(1)?.at(0)?.trim().length; m.get(1)!.pop(); }",
        "function f() {} f.n = 1; f.n.toFixed();",
        "function f(x: 1) { { const g = () => x.trim(); let x = ''; } }",
        "let p: string; function f() { if (!p) { p = 'a'; } }",
        "const r: Record<string, number> = {}; r.any = 1; let a: any; a.b.c;",
        "const c = 1 > 0 ?.5 : 1., xs = [...[c]]; // c.no;\n`c.no; ${c.toFixed()}`; /c.no;/;",
        "const f = <T extends { n: 1 }>(t: T, u: (v: T) => void) => t.n.toString();",
        "namespace N { export function f() { N.g(); } export function g() {} }",
        "// @ts-ignore\n'a'.no;",
        "const é = { größe: 1, __x: 2 }; é.größe; é.__x; é.\\u0067röße; é.toString();",
    ],
)
def test_no_prefix_of_a_valid_program_is_cut(rule, text):
    assert rule.explain(text) is None
    assert first_cut(rule, text) is None


def test_the_finished_text_passes_strict_checking(rule):
    text = 'const s = "😀"; missing(s);'
    assert rule.can_continue(text)
    assert rule.rejected_at(text) == text.index("missing")
    assert "Cannot find name 'missing'" in rule.explain(text)
    assert not rule.accepts("let s: string = null;")
    assert not rule.accepts('/// <reference types="absent" />\n')
    assert rule.accepts("\ufefflet s = 1\r\ns.toFixed()")


def test_a_declaration_that_breaks_the_library_is_refused_as_by_tsc():
    (rule,) = typescript(options={"lib": ["es5"]}).rules
    text = "let a = 1;\ninterface Error { [key: string]: 1 }"
    assert "in lib.es5.d.ts" in rule.explain(text)
    assert rule.rejected_at(text) == text.index("interface")
    assert rule.accepts(text + "\nexport {};")
    assert rule.accepts("interface Error { code?: number }")


def test_compiler_options():
    assert not typescript(options={"lib": ["es2020"]}).accepts("console.log(1);")
    with pytest.raises(ToolError, match="colour"):
        typescript(options={"colour": True})


def test_backtracking_reaches_a_member_that_exists():
    start = "function f(s: string): number { return "
    model = scripted({start + "¦s¦.¦s¦ize¦; }": 0.8, start + "¦s¦.¦length¦; }": 0.2})
    assert model.generate([], typescript(), prefix=start).text == start + "s.length; }"


def test_one_message_says_how_to_get_the_tools(tmp_path, monkeypatch):
    with pytest.raises(ToolError, match=r"npm install typescript.*none was found"):
        typescript(package=tmp_path)
    (tmp_path / "seven").mkdir()
    (tmp_path / "seven/index.js").write_text('exports.version = "7.0.2";')
    with pytest.raises(ToolError, match=r"7\.0\.2 will not do"):
        typescript(package=tmp_path / "seven")
    monkeypatch.setenv("PATH", str(tmp_path))
    with pytest.raises(ToolError, match=r"node was not found.*nodejs\.org"):
        typescript()


def test_the_package_is_found_by_the_setting_or_among_global_ones(tmp_path, monkeypatch):
    (tmp_path / "global/lib").mkdir(parents=True)
    (tmp_path / "global/lib/node_modules").symlink_to(ROOT / "node_modules")
    version = json.loads((ROOT / "node_modules/typescript/package.json").read_text())["version"]
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("npm_config_prefix", str(tmp_path / "global"))
    assert typescript(options={"lib": ["es5"]}).rules[0].version == version
    monkeypatch.setenv("BANISTER_TYPESCRIPT", str(tmp_path / "absent"))
    with pytest.raises(ToolError):
        typescript()


def test_a_service_that_dies_or_hangs_gives_an_error_and_then_restarts(rule, monkeypatch):
    assert rule.accepts("let first = 1;")
    rule._service._running[0].kill()
    with pytest.raises(ToolError, match="stopped"):
        rule.accepts("let second = 1;")
    assert rule.accepts("let second = 1;")
    process = rule._service._running[0]
    os.kill(process.pid, signal.SIGSTOP)
    monkeypatch.setattr(rule._service, "_timeout", 0.2)
    with pytest.raises(LimitExceeded):
        rule.accepts("let third = 1;")
    assert process.poll() is not None
