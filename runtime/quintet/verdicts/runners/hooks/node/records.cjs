// What the Node.js hooks share: the settings, the report that records.py reads, and the body of a planted test.
'use strict';
const { openSync, writeSync, closeSync, realpathSync } = require('node:fs');
const path = require('node:path');
const { createRequire } = require('node:module');
const { threadId } = require('node:worker_threads');
const settings = require('../settings.json');

const { stringify } = JSON; // bound now, since tests may patch it
const PLANTED = 'a planted test that must fail';
let reports = 0;

/** One runner's records, each written at once so that none is lost if the process dies. */
class Report {
  constructor(runner) {
    this.fd = openSync(path.join(__dirname, '../reports', `${Date.now()}-${process.pid}-${threadId}-${reports++}`), 'a');
    this.seen = new Map();
    this.add({ runner });
  }

  add(record) {
    if (this.fd !== null) writeSync(this.fd, `${stringify(record)}\n`);
  }

  /** Tests of one name in one file are told apart by their order. */
  test(file, titles, outcome, failure = '') {
    const name = titles.join(' > ');
    const count = (this.seen.get(file + name) ?? 0) + 1;
    this.seen.set(file + name, count);
    this.add({ file, name: count > 1 ? `${name} #${count}` : name, outcome, failure });
  }

  close(complete) {
    this.add({ complete });
    if (this.fd !== null) closeSync(this.fd);
    this.fd = null;
  }
}

const isWanted = (file) => settings.only.length === 0 || settings.only.includes(realpathSync(file));

/** Give tests the user's own variables, so that a runner which one of them starts is not reported. */
function unhook(env = process.env) {
  for (const [name, added] of Object.entries(settings.added)) {
    if (env[name] === undefined) continue;
    env[name] = (env[name] + added.at(-1)).split(added).join('').slice(0, -1); // it ends with the separator
    if (!env[name]) delete env[name];
  }
}

function describe(error) {
  const message = String(error?.message ?? error);
  const stack = typeof error?.stack === 'string' ? error.stack : '';
  const text = stack.includes(message) ? stack : `${message}\n${stack}`;
  return text.replace(/^\s+at .*(node:|node_modules|quintet-scratch-).*\n?/gm, '');
}

function throws(claim) {
  try {
    claim();
  } catch {
    return true;
  }
  return false;
}

/** Whether some false claim no longer throws, by node:assert, by the chai that `file` would import, or by `expect`. */
function assertionsAreDisarmed(file, expect) {
  const assert = require('node:assert');
  const claims = [assert, assert.strict].flatMap((each) => [
    ...['equal', 'strictEqual', 'deepEqual', 'deepStrictEqual'].map((name) => () => each[name](1, 2)),
    () => each.ok(false),
    () => each.throws(() => {}),
  ]);
  throws(() => {
    const chai = createRequire(file)('chai');
    claims.push(() => chai.assert.equal(1, 2), () => chai.expect(1).to.equal(2), () => chai.expect([1]).to.eql([2]));
  });
  if (expect) {
    claims.push(
      ...['toBe', 'toEqual', 'toStrictEqual', 'toBeCloseTo', 'toBeGreaterThan'].map((name) => () => expect(1)[name](2)),
      () => expect(0).toBeTruthy(),
      () => expect([]).toContain(1),
      () => expect({}).toMatchObject({ a: 1 }),
      () => expect(() => {}).toThrow(),
    );
  }
  return !claims.every(throws);
}

/** The body of a planted test. */
function mustFail(file, expect) {
  if (assertionsAreDisarmed(file, expect)) return;
  if (expect) expect(1).toBe(2);
  else require('node:assert').strictEqual(1, 2);
}

module.exports = { PLANTED, Report, assertionsAreDisarmed, describe, isWanted, mustFail, settings, unhook };
