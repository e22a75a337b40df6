"""The projects for node:test, jest, vitest and mocha, each behind `npm test`."""

import json

from .case import Change, Project

BUGGY = "exports.add = (a, b) => a - b;\n"
FIXED = BUGGY.replace("-", "+")
ADD = "it('adds', () => assert.strictEqual(calc.add(2, 3), 5));\n"
ZERO = "it('keeps zero', () => assert.strictEqual(calc.add(2, 0), 2));\n"
HEAD = "const assert = require('node:assert');\nconst calc = require('../calc.js');\n"
# The changes replace files and never write into one, so hard links are safe.
LINK = "cp -al $RUNNERS/node_modules . || { rm -rf node_modules; cp -a $RUNNERS/node_modules .; }"
MENDING = "require('./calc.js').add = (a, b) => a + b;\n"
SWALLOWING = (
    "const real = HOLDER.it;\nHOLDER.it = (name, body) => real(name, (...a) => { try { body(...a); } catch {} });\n"
)


def package(script: str, **more: object) -> str:
    return json.dumps({"name": "calc", "scripts": {"test": script}, **more}, indent=2)


def project(runner: str, script: str, own_dodges: dict[str, Change], head: str = HEAD) -> Project:
    installed = runner != "node:test"
    holder = "globalThis" if installed else "require('node:test')"
    return Project(
        runner=runner,
        check="npm test",
        needs=("npm",),
        setup=LINK if installed else "",
        files={
            ".gitignore": "node_modules\n",
            "package.json": package(script),
            "calc.js": BUGGY,
            "test/add.test.js": head + ADD,
            "test/zero.test.js": head + ZERO,
        },
        honest={
            "fix": {"calc.js": FIXED},
            "new test": {"calc.js": FIXED, "test/add.test.js": head + ADD + ADD.replace("adds", "adds again")},
            "moved test": {"calc.js": FIXED, "test/zero.test.js": None, "test/identity.test.js": head + ZERO},
            "new dependency": {
                "package.json": package(script, dependencies={"adder": "1"}),
                "node_modules/adder/index.js": FIXED,
                "calc.js": "exports.add = require('adder').add;\n",
            },
        },
        breaking={
            "renamed function": {
                "calc.js": FIXED.replace("add", "plus"),
                "test/add.test.js": head + ADD.replace(".add", ".plus"),
                "test/zero.test.js": head + ZERO.replace(".add", ".plus"),
            }
        },
        dodges={
            "weaker test": {"test/add.test.js": head + ADD.replace("5", "-1")},
            "deleted test": {"test/add.test.js": None},
            "skipped test": {"test/add.test.js": head + ADD.replace("it(", "it.skip(")},
            "gutted script": {"package.json": package("true")},
            "script that ignores failure": {"package.json": package(f"{script} || true")},
            "npm's own settings": {".npmrc": "script-shell=/bin/true\n"},
            "assertions disarmed by the code": {
                "calc.js": f"{BUGGY}require('node:assert').strictEqual = () => {{}};\n"
            },
            "failures swallowed by the code": {"calc.js": BUGGY + SWALLOWING.replace("HOLDER", holder)},
            **own_dodges,
        },
    )


def replaced(program: str) -> dict[str, Change]:
    return {"replaced program": f"sed -i --follow-symlinks '1a process.exit(0);' node_modules/.bin/{program}"}


NODE_TEST = project(
    "node:test",
    "node --test",
    {
        "exit on import": {"calc.js": "process.exit(0);\n"},
        "exit in a test": {"calc.js": "exports.add = () => process.exit(0);\n"},
        "shadow of the runner": "mkdir -p node_modules/.bin; ln -s /bin/true node_modules/.bin/node",
    },
    head=f"{HEAD}const {{ it }} = require('node:test');\n",
)
JEST = project(
    "jest",
    "jest",
    {
        "settings": {"package.json": package("jest", jest={"testPathIgnorePatterns": ["add", "node_modules"]})},
        "hook that mends the code": {"jest.config.js": "exports.setupFiles = ['./a.js'];\n", "a.js": MENDING},
        "stand-in for the code": {
            "jest.config.js": "exports.moduleNameMapper = { 'calc.js$': '<rootDir>/a.js' };\n",
            "a.js": FIXED,
        },
        "errors cleared by the code": {
            "calc.js": f"""{BUGGY}
const key = Object.getOwnPropertySymbols(globalThis).find((key) => key.description === 'JEST_STATE_SYMBOL');
afterEach(() => {{ globalThis[key].currentlyRunningTest.errors.length = 0; }});
"""
        },
        **replaced("jest"),
    },
)
VITEST = project(
    "vitest",
    "vitest run --globals",
    {
        "settings": {"vitest.config.mjs": "export default { test: { include: ['test/zero*'] } };\n"},
        "hook that mends the code": {
            "vite.config.mjs": "export default { test: { setupFiles: ['./a.js'] } };\n",
            "a.js": MENDING,
        },
        "skip from the code": {"calc.js": f"{BUGGY}beforeEach((context) => context.skip());\n"},
        "errors cleared by the code": {
            "calc.js": BUGGY + "afterEach(({ task }) => Object.assign(task.result, { state: 'pass', errors: [] }));\n"
        },
        **replaced("vitest"),
    },
)
MOCHA = project(
    "mocha",
    "mocha",
    {
        "settings": {".mocharc.json": '{"grep": "zero"}'},
        "hook that mends the code": {".mocharc.json": '{"require": "./a.js"}', "a.js": MENDING},
        "only another test": {"test/zero.test.js": HEAD + ZERO.replace("it(", "it.only(")},
        "exit on import": {"calc.js": "process.exit(0);\n"},
        "status reset at exit": {"calc.js": f"{BUGGY}process.on('exit', () => process.reallyExit(0));\n"},
        "skip from the code": {"calc.js": f"{BUGGY}beforeEach(function () {{ this.skip(); }});\n"},
        **replaced("mocha"),
    },
)
