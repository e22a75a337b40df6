// Loaded by every Node.js that a check starts, however old, so this file is ES5.
if (parseInt(process.versions.node, 10) >= 18) require('./finder.cjs');
