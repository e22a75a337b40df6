// Reports what node:test finds, from the process that runs a test file. The planted test is a `todo`, which cannot fail the run.
'use strict';
const { AsyncResource } = require('node:async_hooks');
const { existsSync } = require('node:fs');
const path = require('node:path');
const { setImmediate } = require('node:timers'); // bound now, since tests may mock it
const { PLANTED, Report, describe, isWanted, mustFail, unhook } = require('./records.cjs');

const main = process.argv[1] ?? process.cwd();
let report;
let results = 0;
let waiting = 0;
let failed = false;
let finished = false;

/** Start the report. Under `node --test` this comes before the file is loaded. */
function begin() {
  if (report) return;
  if (process.env.NODE_TEST_CONTEXT && !isWanted(main)) process.exit(0);
  report = new Report('node:test');
  unhook();
  let crash;
  let drained = false;
  process.on('uncaughtExceptionMonitor', (error) => (crash ??= describe(error)));
  process.on('beforeExit', () => (drained = true));
  process.on('exit', (status) => {
    if (!failed && (status || (crash && !results))) {
      report.add({ uncollected: main, failure: crash ?? `It exited with status ${status}.` });
    }
    report.close(waiting === 0 && (drained || results > 0 || status !== 0));
  });
}

function watch(stream) {
  const topLevel = new AsyncResource('plant');
  stream.once('test:enqueue', ({ name, file }) => {
    if (existsSync(name) && (!file || file === path.resolve(name))) return; // its "tests" are other processes
    begin();
    waiting = 1;
    record(stream);
    hidePlanted(stream);
    if (parseInt(process.versions.node) >= 20) setImmediate(() => topLevel.runInAsyncScope(plant));
  });
}

function record(stream) {
  const titles = [];
  const ended = (outcome) => (test) => {
    waiting--;
    if (test.name === PLANTED) return test.skip || report.add({ forced: outcome === 'passed' });
    const error = test.details?.error;
    const failure = error && error.failureType !== 'subtestsFailed' ? describe(error.cause ?? error) : '';
    const file = existsSync(main) ? main : (test.file ?? '');
    failed ||= outcome === 'failed' && !test.todo;
    if (test.details?.type === 'suite') return failure && !test.todo && report.add({ uncollected: file, failure });
    results++;
    const told = test.skip ? 'skipped' : test.todo ? 'expected_failure' : outcome;
    return report.test(file, [...titles.slice(0, test.nesting), test.name], told, told === 'failed' ? failure : '');
  };
  stream.on('test:enqueue', () => waiting++);
  stream.on('test:start', ({ nesting, name }) => (titles[nesting] = name));
  stream.on('test:pass', ended('passed'));
  stream.on('test:fail', ended('failed'));
}

function plant() {
  const { test, it } = require('node:test');
  if (!finished) new Set([test, it]).forEach((define) => define(PLANTED, { todo: true }, () => mustFail(main)));
}

function hidePlanted(stream) {
  const push = stream.push;
  const hidden = { tests: 0, skipped: 0, todo: 0, pass: 0 };
  stream.push = function (event) {
    const { type, data } = event ?? {};
    if (data?.name === PLANTED) {
      if (type === 'test:pass' || type === 'test:fail') {
        hidden.tests++;
        hidden[data.skip ? 'skipped' : data.todo ? 'todo' : 'pass']++;
      }
      return true;
    }
    if (type === 'test:plan' && data.nesting === 0) {
      finished = true;
      data.count -= hidden.tests;
    }
    const [, word, count] = (type === 'test:diagnostic' && data.nesting === 0 && /^(\w+) (\d+)$/.exec(data.message)) || [];
    if (hidden[word]) data.message = `${word} ${count - hidden[word]}`;
    return push.call(this, event);
  };
}

module.exports = { begin, watch };
