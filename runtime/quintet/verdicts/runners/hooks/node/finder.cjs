// Hooks a test runner when that appears.
'use strict';
const EventEmitter = require('node:events');
const Module = require('node:module');
const { isMainThread } = require('node:worker_threads');
const { added, keep_going: keepGoing } = require('../settings.json');

// The stand-in for node has taken its folder off PATH, and the scripts that npm runs need it there.
if (process.env.PATH && !process.env.PATH.includes(added.PATH)) process.env.PATH = added.PATH + process.env.PATH;

// A stream is an emitter, and this is how the one that node:test reports to is found.
const init = EventEmitter.init;
EventEmitter.init = function (...args) {
  const result = init.apply(this, args);
  if (this.constructor?.name === 'TestsStream') require('./node_test.cjs').watch(this);
  return result;
};
if (process.env.NODE_TEST_CONTEXT && isMainThread) require('./node_test.cjs').begin();

const load = Module.prototype.load;
Module.prototype.load = function (file, ...rest) {
  const result = load.call(this, file, ...rest);
  if (/\/jest-(circus\/(build\/)?runner|jasmine2\/build\/index)\.js$/.test(file)) require('./jest.cjs').install(this);
  else if (file.includes('/node_modules/mocha/lib/')) require('./mocha.cjs').install();
  return result;
};

const program = isMainThread ? (process.argv[1] ?? '') : '';
if (/\/vitest(\.mjs)?$/.test(program)) require('./vitest.cjs').install();
if (/\/jest(\.js)?$/.test(program) && keepGoing) require('./jest.cjs').neverBail();
