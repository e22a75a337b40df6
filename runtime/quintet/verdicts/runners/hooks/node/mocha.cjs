// Reports what mocha finds, by listening in on the events of its root suite and its runner.
'use strict';
const EventEmitter = require('node:events');
const { PLANTED, Report, describe, isWanted, mustFail, settings, unhook } = require('./records.cjs');

let installed = false;
let run = null; // from the loading of the first file to the runner's end

function install() {
  if (installed) return;
  installed = true;
  const emit = EventEmitter.prototype.emit;
  EventEmitter.prototype.emit = function (name, ...args) {
    if (name === 'pre-require' && this.root && args[1]) (run ??= new Run(this)).loads(this, args[1]);
    if (name === 'post-require' && this === run?.root) run.plant(...args);
    if (name === 'start' && this.suite === run?.root && this.runSuite) run.watch(this);
    return emit.call(this, name, ...args);
  };
  process.on('exit', (status) => {
    if (run?.loading && status) run.report.add({ uncollected: run.loading, failure: '' });
  });
}

class Run {
  constructor(root) {
    this.root = root;
    this.report = new Report('mocha');
    this.planted = [];
    this.results = new Map();
  }

  loads(root, file) {
    if (root === this.root) this.loading = file;
  }

  /** Make a test as the file just loaded would, and keep it out of the suite. */
  plant(context, file) {
    this.loading = null;
    const { tests } = this.root;
    const before = tests.length;
    (context.it ?? context.test)?.(PLANTED, () => mustFail(file));
    this.planted.push(...tests.splice(before));
  }

  watch(runner) {
    unhook();
    prepare(this.root);
    const note = (test, outcome, error) => {
      const key = test.retriedTest?.() ?? test;
      if (this.results.get(key)?.outcome !== 'failed') this.results.set(key, { outcome, error });
    };
    const hasOnly = this.root.hasOnly?.();
    const selected = (suite) => testsOf(suite).filter((test) => runner._grep.test(test.fullTitle()) !== !!runner._invert);
    const tests = selected(this.root);
    const bodies = new Map(tests.map((test) => [test, test.fn]));
    runner.prependListener('pass', (test) => {
      if ((bodies.get(test) ?? test.fn) !== test.fn || Object.hasOwn(test, 'run')) this.report.add({ forced: true });
      note(test, 'passed');
    });
    runner.prependListener('pending', (test) => note(test, 'skipped'));
    runner.prependListener('fail', (failed, error) => {
      if (failed.type === 'test') return note(failed, 'failed', error);
      const held = selected(failed.parent ?? this.root); // a hook stands for the tests that it kept from running
      const unrun = held.filter((test) => !this.results.has(test));
      return (unrun.length ? unrun : held).forEach((test) => note(test, 'failed', error));
    });
    const emit = runner.emit;
    runner.emit = (name, ...args) => {
      if (name !== 'end') return emit.call(runner, name, ...args);
      run = null;
      runner.emit = emit;
      this.record(tests);
      const complete = hasOnly || tests.every((test) => this.results.has(test) || test.isPending());
      this.runPlanted(runner, () => {
        this.report.close(complete);
        runner.emit('end', ...args);
      });
      return true;
    };
  }

  record(tests) {
    for (const test of tests) {
      const { outcome, error } = this.results.get(test) ?? { outcome: test.isPending() && 'skipped' };
      if (outcome) this.report.test(test.file ?? '', test.titlePath(), outcome, error ? describe(error) : '');
    }
  }

  runPlanted(runner, then) {
    if (!this.planted.length) return then();
    const suite = new this.root.constructor('', new this.root.ctx.constructor(), true);
    this.planted.forEach((test) => suite.addTest(test));
    const second = new runner.constructor(suite, {});
    return second.run((failures) => {
      this.report.add({ forced: failures < this.planted.length });
      second.dispose?.();
      then();
    });
  }
}

function prepare(suite) {
  if (settings.keep_going) suite.bail(false);
  suite.tests = suite.tests.filter((test) => !test.file || isWanted(test.file));
  suite.suites.forEach(prepare);
}

const testsOf = (suite) => [...suite.tests, ...suite.suites.flatMap(testsOf)];

module.exports = { install };
