// Reports what vitest finds. Its reporters cannot be added to from outside, so its main class is hooked as it is loaded.
'use strict';
const Module = require('node:module');
const path = require('node:path');
const { pathToFileURL } = require('node:url');
const { Report, describe, isWanted, settings, unhook } = require('./records.cjs');

const SETUP = path.join(__dirname, '../vitest/setup.mjs');

/** A loaded module, with a call to `hook` added if it declares the class. */
function hooked(url, loaded) {
  if (!url.includes('/vitest/dist/') || !/^(class Vitest |var Vitest = class)/m.test(String(loaded.source))) return loaded;
  return { ...loaded, source: `${loaded.source}\n;globalThis[Symbol.for('quintet.vitest')](Vitest);` };
}

function install() {
  globalThis[Symbol.for('quintet.vitest')] = hook;
  if (Module.registerHooks) Module.registerHooks({ load: (url, context, next) => hooked(url, next(url, context)) });
  else Module.register?.(pathToFileURL(path.join(__dirname, 'vitest_loader.mjs')));
}

function hook({ prototype }) {
  const { runFiles } = prototype;
  prototype.runFiles = async function (all, ...rest) {
    const report = new Report('vitest');
    const specs = all.filter((spec) => isWanted(spec.moduleId ?? spec[1]));
    unhook();
    for (const { config } of new Set([this, ...this.projects])) {
      if (settings.keep_going) config.bail = 0;
      if (!config.browser?.enabled && !config.setupFiles.includes(SETUP)) config.setupFiles = [...config.setupFiles, SETUP];
    }
    const result = await runFiles.call(this, specs, ...rest);
    const files = this.state.getFiles();
    const ended = files.map((file) => record(report, file, file, file.projectName ? [`[${file.projectName}]`] : []));
    report.close(ended.every(Boolean) && files.length >= specs.length);
    return result;
  };
}

/** Record the tests under a task, and tell whether each has a result. */
function record(report, file, task, titles) {
  const state = task.result?.state ?? task.mode;
  const failure = (task.result?.errors ?? []).map((error) => `${describe(error)}\n${error.diff ?? ''}`).join('\n');
  if (task.tasks) {
    if (typeof task.meta?.forced === 'boolean') report.add({ forced: task.meta.forced });
    if (failure) report.add({ uncollected: file.filepath, failure });
    const ended = task.tasks.map((each) => record(report, file, each, [...titles, each.name]));
    return Boolean(failure) || (ended.every(Boolean) && state !== 'run' && state !== 'queued');
  }
  const passed = task.fails ? 'expected_failure' : 'passed';
  const outcome = { pass: passed, fail: 'failed', skip: 'skipped', todo: 'skipped' }[state];
  if (outcome) report.test(file.filepath, titles, outcome, outcome === 'failed' ? failure : '');
  return Boolean(outcome);
}

module.exports = { hooked, install };
