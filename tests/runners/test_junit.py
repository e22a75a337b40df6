import pytest

from tests.runners.kit import failure_of, observe, outcomes

XML = """<?xml version="1.0"?>
<testsuites><testsuite name="all">
  <testcase classname="Calc" name="adds" file="./spec/calc_spec.rb"><failure message="wrong sum"/></testcase>
  <testcase classname="app.CalcTest$Inner" name="twice"/>
  <testcase classname="app.CalcTest$Inner" name="twice"><skipped/></testcase>
</testsuite></testsuites>
"""
WRITE = "sh -c 'mkdir out; cp made.txt out/report.xml'"


async def test_a_report_that_the_check_wrote_is_read(tmp_path):
    _, report = await observe(tmp_path, {"made.txt": XML, "src/app/CalcTest.kt": ""}, WRITE)
    assert outcomes(report) == {
        "spec/calc_spec.rb::Calc::adds": "failed",
        "src/app/CalcTest.kt::Inner::twice": "passed",
        "src/app/CalcTest.kt::Inner::twice #2": "skipped",
    }
    assert failure_of(report, "adds") == "wrong sum"


async def test_a_report_that_was_cut_short_is_not_complete(tmp_path):
    _, report = await observe(tmp_path, {"made.txt": XML[:150]}, WRITE)
    assert (report.tests, report.complete) == ((), False)


@pytest.mark.parametrize(("command", "is_read"), [("true", False), ("echo '> Task :test UP-TO-DATE'", True)])
async def test_an_older_report_counts_only_if_gradle_finds_it_up_to_date(tmp_path, command, is_read):
    await observe(tmp_path, {"build/test-results/test/TEST-a.xml": XML}, "sleep 0.05")
    _, report = await observe(tmp_path, {}, command)
    assert (report is not None) == is_read
