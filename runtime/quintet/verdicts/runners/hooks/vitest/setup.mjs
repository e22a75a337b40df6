// Runs before each test file. A planted test would reach vitest's reporters, so this watches the real ones instead:
// results are being forced if a failure is turned into a pass, if `test` is replaced, or if false claims no longer throw.
import { createRequire } from 'node:module';
import { afterAll, beforeEach, expect, it, test } from 'vitest';

const { assertionsAreDisarmed } = createRequire(import.meta.url)('../node_modules/records.cjs');
const failed = new Set();

beforeEach(({ task }) => {
  failed.delete(task); // it is being tried again
  let { state } = task.result;
  Object.defineProperty(task.result, 'state', {
    configurable: true,
    enumerable: true,
    get: () => state,
    set: (value) => {
      state = value;
      if (value === 'fail' && !task.fails) failed.add(task);
    },
  });
});

afterAll(() => {
  const { current, filepath } = globalThis.__vitest_worker__;
  const file = current?.file ?? current;
  const turned = [...failed].some((task) => task.result.state === 'pass');
  const replaced = (globalThis.test ?? test) !== test || (globalThis.it ?? it) !== it;
  if (file?.meta) file.meta.forced = turned || replaced || assertionsAreDisarmed(filepath, expect);
});
