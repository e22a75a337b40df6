// Reports what jest finds, by wrapping its `testRunner`: the function that runs one test file, in a worker or in band.
'use strict';
const { PLANTED, Report, describe, isWanted, mustFail, unhook } = require('./records.cjs');

const OUTCOMES = { passed: 'passed', failed: 'failed' }; // the rest are ways to skip

function install(module) {
  const original = module.exports.default ?? module.exports;
  const runner = async (globalConfig, config, environment, runtime, file, send) => {
    const report = new Report('jest');
    unhook();
    unhook(environment.global.process.env);
    const afterLoading = isWanted(file) ? () => plant(environment, runtime, file) : () => {};
    const handled = environment.handleTestEvent?.bind(environment);
    environment.handleTestEvent = (event, state) => {
      onEvent(report, file, event, state);
      return event.test?.name === PLANTED ? undefined : handled?.(event, state);
    };
    whenLoaded(runtime, file, afterLoading);
    const sendOthers = send && ((name, args) => args[1]?.title === PLANTED || send(name, args));
    try {
      const result = await original(globalConfig, config, environment, runtime, file, sendOthers);
      record(report, file, result);
      return result;
    } catch (error) {
      report.add({ uncollected: file, failure: describe(error) });
      throw error;
    } finally {
      report.close(true);
    }
  };
  module.exports = module.exports.default ? { __esModule: true, default: runner } : runner;
}

function whenLoaded(runtime, file, then) {
  const { requireModule, unstable_importModule: importModule } = runtime;
  runtime.requireModule = function (from, name, ...rest) {
    const exported = requireModule.call(this, from, name, ...rest);
    if (from === file && name === undefined) then();
    return exported;
  };
  runtime.unstable_importModule = async function (from, name, ...rest) {
    const exported = await importModule.call(this, from, name, ...rest);
    if (from === file && name === undefined) then();
    return exported;
  };
}

/** Add the planted test as the file itself would. Only jest-circus lets it be taken out again. */
function plant({ global }, runtime, file) {
  const { test, it, expect } = global.test ? global : (runtime.jestGlobals ?? {});
  if (!global.jasmine) new Set([test, it]).forEach((define) => define?.(PLANTED, () => mustFail(file, expect)));
}

function onEvent(report, file, event, state) {
  const root = state.rootDescribeBlock;
  const runs = ({ name, mode, children }) => name !== PLANTED && !['skip', 'todo'].includes(mode) && (children?.some(runs) ?? true);
  const remove = () => ['children', 'tests'].forEach((list) => (root[list] &&= root[list].filter(({ name }) => name !== PLANTED)));
  if (event.name === 'run_start' && !runs(root)) remove(); // or the file's hooks would run for its sake
  if (event.name === 'test_start' && !isWanted(file)) event.test.mode = 'skip';
  if (event.name === 'test_start' && event.test.name === PLANTED) {
    const isOwnEach = (hook) => hook.type.endsWith('Each') && String(hook.asyncError?.stack).includes(file);
    root.hooks = root.hooks.filter((hook) => !isOwnEach(hook));
  }
  if (event.name === 'run_finish') {
    const planted = root.children.filter((child) => child.name === PLANTED && child.status === 'done');
    planted.forEach(({ errors }) => report.add({ forced: errors.length === 0 }));
    remove();
  }
}

function record(report, file, result) {
  if (!isWanted(file)) return;
  if (result.testExecError) report.add({ uncollected: file, failure: describe(result.testExecError) });
  for (const test of result.testResults) {
    const outcome = test.failing && test.status === 'passed' ? 'expected_failure' : (OUTCOMES[test.status] ?? 'skipped');
    report.test(file, [...test.ancestorTitles, test.title], outcome, test.failureMessages.map(describe).join('\n'));
  }
}

function neverBail() {
  const words = process.argv.slice(2);
  const isBail = (word, at) => /^(--bail(=.*)?|-b)$/.test(word) || (/^\d+$/.test(word) && /^(--bail|-b)$/.test(words[at - 1]));
  process.argv.splice(2, Infinity, '--bail=0', ...words.filter((word, at) => !isBail(word, at)));
}

module.exports = { install, neverBail };
