// Runs the scene that its argument names, for ever. Each has a known chain of calls.
"use strict";

const crypto = require("crypto");
const fs = require("fs");
const vm = require("vm");
const { Worker } = require("worker_threads");

// Each turn waits for the one before, so it takes the same time wherever the loop is compiled to.
function heavy(n, x) {
  for (let i = 0; i < n; i++) x = (((x >> 3) ^ x) + i) & 0xfffff;
  return x;
}

function light(n, x) {
  for (let i = 0; i < n; i++) x = (((x >> 3) ^ x) + i) & 0xfffff;
  return x;
}

function middle(x) {
  return light(1000, heavy(3000, x));
}

function outer(x) {
  for (let i = 0; i < 20; i++) x = middle(x);
  return x;
}

// For these the engine's own functions are needed: --allow-natives-syntax.
function native(name) {
  return new Function("f", `%${name}(f)`);
}

function* ratio() {
  for (let x = 1; ; yield) x = outer(x);
}

// A new closure each time, so that the function of a live frame is moved while it runs.
function* churn() {
  const deoptimize = native("DeoptimizeFunction");
  let kept = [];

  for (let round = 1, x = 1; ; round++, yield) {
    const young = function young() {
      for (let i = 0; i < 2000; i++) kept[i] = { round, i };
      return outer(x);
    };
    x = young();
    if (round % 100 === 0) [outer, middle].forEach(deoptimize);
    if (round % 300 === 0) (kept = []), globalThis.gc();
  }
}

// Scripts of one shape come and go, so that each takes the addresses of those before it.
function* generations() {
  const gates = [0, 1, 2, 3, 4, 5, 6].map((n) => vm.runInThisContext(`(function gate_${n}(f) { f(); })`));

  for (let n = 1000; ; n++, yield) {
    const source = `(() => {
      function leaf_${n}(x) { for (let i = 0; i < 300; i++) x = (((x >> 3) ^ x) + i) & 0xfffff; return x; }
      function trunk_${n}(x) { return leaf_${n}(x) + 1; }
      return function root_${n}() { let x = 1; for (let i = 0; i < 30000; i++) x = trunk_${n}(x); return x; };
    })()`;
    gates[n % gates.length](vm.runInThisContext(source, { filename: `script_${n}.js` }));
    if (n % 8 === 0) globalThis.gc();
  }
}

// The code of abandoned() is thrown away while it waits for a call that it makes from an inlined function.
function* deoptimized() {
  const [prepare, optimize, deoptimize, keepApart] = [
    "PrepareFunctionForOptimization",
    "OptimizeFunctionOnNextCall",
    "DeoptimizeFunction",
    "NeverOptimizeFunction",
  ].map(native);

  function awaited(stay) {
    if (stay) for (deoptimize(abandoned); ; ) outer(1);
    return 1;
  }
  function before(stay) {
    return awaited(stay) + 1;
  }
  function after(stay) {
    return awaited(stay) + 2;
  }
  function abandoned(stay) {
    return before(stay) + after(false);
  }

  keepApart(awaited);
  [abandoned, before, after].forEach(prepare);
  for (let i = 0; i < 10; i++) abandoned(false);
  optimize(abandoned);
  yield abandoned(true);
}

// Without inlining, most of the time goes into making and leaving frames.
function* tiny() {
  const third = (x) => (x + 1) | 0;
  const second = (x) => third(x) ^ 1;
  const first = (x) => {
    for (let i = 0; i < 100000; i++) x = second(x);
    return x;
  };
  for (;;) yield first(1);
}

// (module (import "js" "f" (func (param i32) (result i32)))
//   (func (export "g") (param i32) (result i32) (call 0 (local.get 0))))
const WASM = "0061736d0100000001060160017f017f020801026a730166000003020100070501016700010a08010600200010000b";

function* mixed() {
  const zero = fs.openSync("/dev/zero");
  const buffer = Buffer.alloc(1 << 20);
  const text = "ab".repeat(2000);
  const called = (x) => heavy(300000, x);
  const wasm = new WebAssembly.Instance(new WebAssembly.Module(Buffer.from(WASM, "hex")), { js: { f: called } });
  const script = new vm.Script("(function inScript() { return globalThis.called(1); })()", "inner.js");
  const match = /(?:a|b)*c/;
  globalThis.called = called;

  const parts = {
    viaKernel() {
      for (let i = 0; i < 30; i++) fs.readSync(zero, buffer);
    },
    viaLibrary: () => crypto.pbkdf2Sync("a", "b", 2000, 32, "sha256"),
    viaBuiltin: () => [1].map(called),
    viaCxx: () => script.runInThisContext(),
    viaRegexp: () => match.test(text.slice(0, 800)),
    viaWasm: () => wasm.exports.g(1),
    viaConstructor: () =>
      new (class Größe𝒳 {
        constructor() {
          called(1);
        }
      })(),
    async viaAwait() {
      await null;
      called(1);
    },
  };
  for (;;) for (const part of Object.values(parts)) yield part();
}

// Each has its own heap, in which everything but the names is numbered alike.
function* workers() {
  for (const name of ["north", "south"]) {
    const source = `
      function ${name}Inner(x) { for (let i = 0; i < 1000; i++) x = (((x >> 3) ^ x) + i) & 0xfffff; return x; }
      function ${name}Outer() { for (let x = 1; ; ) x = ${name}Inner(x); }
      ${name}Outer();`;
    new Worker(source, { eval: true });
  }
  yield* [];
}

const scene = { ratio, churn, generations, deoptimized, tiny, mixed, workers }[process.argv[2]]();

setImmediate(function turn() {
  if (!scene.next().done) setImmediate(turn);
});
