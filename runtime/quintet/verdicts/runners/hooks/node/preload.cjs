// Loaded by every Node.js process that a check starts. It hooks a test runner when that appears, and does nothing else.
'use strict';
const EventEmitter = require('node:events');
const Module = require('node:module');
const { isMainThread } = require('node:worker_threads');

// A stream is an emitter, and this is how the one that node:test reports to is found.
const init = EventEmitter.init;
EventEmitter.init = function (...args) {
  const result = init.apply(this, args);
  if (this.constructor?.name === 'TestsStream') require('./node_test.cjs').watch(this);
  return result;
};
if (process.env.NODE_TEST_CONTEXT && isMainThread) require('./node_test.cjs').begin();

const load = Module.prototype.load;
Module.prototype.load = function (file) {
  const result = load.call(this, file);
  if (/\/jest-(circus\/(build\/)?runner|jasmine2\/build\/index)\.js$/.test(file)) require('./jest.cjs').install(this);
  else if (file.includes('/node_modules/mocha/lib/')) require('./mocha.cjs').install();
  return result;
};

if (isMainThread && /\/vitest(\.mjs)?$/.test(process.argv[1] ?? '')) require('./vitest.cjs').install();
