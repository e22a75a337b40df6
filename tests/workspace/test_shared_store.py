"""Private copies write to their workspace's snapshots side by side."""

import threading
from contextlib import closing

from quintet.files.snapshots.journal import Author, Journal
from quintet.files.snapshots.object_store import ObjectStore


def test_a_look_that_found_no_edit_waits_for_another_writer(tmp_path):
    with closing(ObjectStore(tmp_path)) as one, closing(ObjectStore(tmp_path)) as other:
        record = (journal := Journal(one)).start("run", Author())
        one.commit()
        journal.add(record, [])
        one.mark("read")
        other.set_mark("other", 1)
        (later := threading.Timer(0.05, other.commit)).start()
        try:
            one.set_mark("one", 1)
            one.commit()
        finally:
            one.rollback()
            later.join()
        assert (other.mark("one"), one.mark("other")) == (1, 1)
