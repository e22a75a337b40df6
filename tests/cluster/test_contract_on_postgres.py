"""The store's contract, with this folder's `location`."""

from tests.store.test_contract import *  # noqa: F403
from tests.store.test_remote import *  # noqa: F403
from tests.store.test_search import *  # noqa: F403
