"""The `Examiner` port, made of the readers of test runners and the survey of the yardstick."""

import re
from collections.abc import Collection, Mapping, Sequence

import trio
from attrs import evolve

from quintet_actors.ports.environment import Environment
from quintet_actors.state.checks import Check
from quintet_actors.state.reports import TestResult
from quintet_actors.state.yardstick import Edit, Trial, Version, Yardstick

from ..util.terminal_text import as_displayed
from ..util.threads import Threads, preload
from . import runners
from .runners import summaries
from .runners.suite import find_suite
from .yardstick.edited import EditedFiles

# A survey waits for threads of the usual pool, so it cannot be in one.
_in_thread = Threads(8).run
_TELLS_OF_A_SUITE = re.compile(r"test|spec|makefile|\.(toml|json|ini|cfg|mod|xml|gradle|kts)$", re.IGNORECASE)


class ProjectExaminer:
    forces_green = staticmethod(runners.forces_green)

    async def run(
        self, environment: Environment, check: Check, *, keep_going: bool = False, only: Collection[TestResult] = ()
    ) -> Trial:
        ended, report = await runners.run_tests(environment, check, keep_going=keep_going, only=only)
        output = as_displayed(ended.output)
        return Trial(evolve(ended, output=output), report, summaries=await _in_thread(lambda: summaries.read(output)))

    async def find_suite(self, environment: Environment, snapshot: str, edits: Sequence[Edit]) -> Check | None:
        """Find the suite by the files as they were, so that a model cannot pick it or hide it."""
        telling = [edit for edit in edits if not edit.installed and _TELLS_OF_A_SUITE.search(edit.path)]
        if not (was := {edit.path: edit.trusted for edit in telling if edit.now != edit.trusted}):
            return await find_suite(environment.files)
        async with environment.view(snapshot, extra=was) as view:
            # Tests that earlier runs have added are a suite too, if they are all that there is.
            return await find_suite(view.files) or await find_suite(environment.files)

    async def survey(
        self, environment: Environment, check: Check, edits: Sequence[Edit], held: Collection[str] = ()
    ) -> Yardstick:
        await preload("quintet.verdicts.yardstick.survey")  # a run that has nothing to check never needs it
        from .yardstick.survey import Survey

        files = environment.files
        reader = await files.reader()

        def load(version: Version) -> bytes | None:
            return trio.from_thread.run(files.contents, version)

        return await _in_thread(lambda: Survey(check, EditedFiles(edits, reader, load), held).yardstick())

    async def digests(self, environment: Environment, paths: Collection[str]) -> Mapping[str, int]:
        files = EditedFiles((), await environment.files.reader(), lambda _: None)
        return await _in_thread(lambda: {path: hash(files.read(path)) for path in paths})
