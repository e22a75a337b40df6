import pytest
import trio
from starlette.applications import Starlette
from starlette.routing import Mount

import quintet
from quintet.frontends.server import open_app
from quintet.testing import ScriptedModel
from tests.console.browser import DESKTOP, open_browser
from tests.server.kit import TOKEN, listening


@pytest.fixture(scope="session")
def shared_browser():
    with open_browser() as browser:
        yield browser


@pytest.fixture
def browser(shared_browser):
    shared_browser.resize(DESKTOP)
    yield shared_browser
    shared_browser.driver.get("about:blank")
    shared_browser.complaints()


@pytest.fixture
def console(host, workspace, browser, tmp_path):
    """Runs the steps of a person in a thread, with the console open on the page for a new run, under a prefix.

    The page may log the `refused` HTTP statuses, and no other error.
    """

    async def use(script, steps, *, refused=(), **options):
        def person():
            browser.driver.get(f"{use.api.url}/#token={TOKEN}")
            browser.see(".page [role=option]")
            try:
                steps()
            except Exception as error:
                browser.driver.save_screenshot(tmp_path / "failure.png")
                error.add_note(f"See {tmp_path / 'failure.png'}. The page logged: {browser.complaints()}")
                raise
            assert [line for line in browser.complaints() if not any(f" {code} " in line for code in refused)] == []
            browser.driver.get("about:blank")

        model = script if isinstance(script, ScriptedModel | quintet.Model) else ScriptedModel(script)
        async with (
            open_app(host, root=workspace.parent, token=TOKEN, model=model, **options) as app,
            listening(Starlette(routes=[Mount("/agents", app)]), "/agents") as use.api,
        ):
            await trio.to_thread.run_sync(person)

    return use
