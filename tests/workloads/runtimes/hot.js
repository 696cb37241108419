// Spins in outer(), middle() and inner().
"use strict";

function inner(n) {
  let sum = 0;
  for (let i = 0; i < n; i++) sum = (sum * 31 + i) | 0;
  return sum;
}

function middle() {
  return inner(100000) + 1;
}

function outer() {
  for (let i = 0; i < 100; i++) middle();
  // V8 holds a jitdump back in a large buffer, which new code fills.
  if (process.argv[2] === "compile") for (let i = 0; i < 500; i++) new Function(`return /${Math.random()}/.test("x")`)();
  setImmediate(outer);
}

outer();
