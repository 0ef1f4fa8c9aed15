"""From Bazel's events to the three files."""

import html
import json
import os
from xml.etree import ElementTree

import pytest

from ipu_tensorflow_addons.pod import report, results, sweep_protocol
from ipu_tensorflow_addons.sdk import hardware
from tools.sweep import events

AWKWARD = "<script>alert('&')</script> ]]> {{ 1 + 1 }}"
LABEL = "//a:<b>_test"


@pytest.fixture
def attempt(tmp_path):
  def attempt(status, start=100, log=b"", timed_out=False, **more):
    directory = tmp_path / f"at {start}"
    directory.mkdir()
    held = {
      "pod": "host:pod",
      "pod_ipus": [0, 1, 2, 3],
      "simulated": True,
      "ipu_ids": [2, 3],
      "start": start,
      "end": start + 2,
      "timed_out": timed_out,
    }
    (directory / "test.log").write_bytes(log)
    (directory / "test.xml").write_text(
      '<testsuites><testsuite><properties><property name="reservation" '
      f'value="{html.escape(json.dumps(held))}"/></properties></testsuite>'
      "</testsuites>"
    )
    outputs = [{"name": f.name, "uri": f.as_uri()} for f in directory.iterdir()]
    return {
      "id": {"testResult": {"label": LABEL}},
      "testResult": {"status": status, "testActionOutput": outputs, **more},
    }

  return attempt


def summary(status):
  return {
    "id": {"testSummary": {"label": LABEL}},
    "testSummary": {"overallStatus": status},
  }


def result_of(*news):
  result = results.Result(LABEL, 2)
  for event in news:
    events.record(event, {LABEL: result})
  return result


def write(directory, *outcomes):
  facts = {"stack": "", "device": "", "simulated": False, "problem": ""}
  report.write(report.compose(outcomes, 100, 110, **facts), directory)
  return (
    json.loads((directory / "report.json").read_bytes()),
    ElementTree.parse(directory / "junit.xml").find("testsuite"),
    (directory / "index.html").read_text("utf-8"),
  )


def test_a_flaky_test_and_one_that_did_not_run(attempt, tmp_path):
  flaky = result_of(
    attempt("FAILED", 100, timed_out=True),
    attempt("PASSED", 105),
    summary("FLAKY"),
  )
  wide = results.Result("//a:wide_test", 8, results.NOT_RUN, "Too wide.")
  content, suite, page = write(tmp_path, flaky, wide)

  assert (flaky.seconds, flaky.longest) == (4, 2)
  assert (content["version"], content["simulated"]) == (1, True)
  assert content["utilisation"] == pytest.approx(2 * 2 * 2 / (4 * 10))
  keys = ("status", "reason", "start", "end", "ipu_ids")
  assert [[target[key] for key in keys] for target in content["targets"]] == [
    ["flaky", "1 of 2 attempts failed. It timed out.", 100, 107, [2, 3]],
    ["not run", "Too wide.", None, None, []],
  ]
  assert suite.get("name") == "sweep (simulated)"
  assert [case[0].tag for case in suite] == ["flakyFailure", "skipped"]
  assert "<h1>Simulated sweep</h1>" in page
  assert page.count("left: 50.000%; width: 20.000%") == 2


def test_names_and_logs_stay_text(attempt, tmp_path):
  log = b"\x1b[31m\0\xff" + AWKWARD.encode()
  failed = result_of(attempt("FAILED", log=log), summary("FAILED"))
  _, suite, page = write(tmp_path, failed)
  assert suite.find("testcase").get("name") == "<b>_test"
  assert suite.find("testcase/failure").text == "\ufffd\ufffd" + AWKWARD
  assert "<script" not in page and "<b>_test" not in page
  assert AWKWARD in html.unescape(page)


@pytest.mark.parametrize(
  ("cases", "status"),
  [
    ("<testcase><skipped/></testcase><testcase status='notrun'/>", "not run"),
    ("<testcase><skipped/></testcase><testcase/>", "passed"),
  ],
)
def test_a_pass_that_skipped_every_case_was_not_run(
  attempt, tmp_path, cases, status
):
  event = attempt("PASSED")
  xml = tmp_path / "at 100/test.xml"
  xml.write_text(f"<testsuite>{cases}</testsuite>")
  record = {"start": 0, "end": 1, "timed_out": False}
  sweep_protocol.write_record(xml, record, LABEL, passed=True)
  assert result_of(event, summary("PASSED")).status == status


@pytest.mark.parametrize(
  ("log", "status"),
  [
    (b"Ran 2 tests in 0.1s\n\nOK (skipped=2)\n", "not run"),
    (b"Ran 12 tests in 0.1s\n\nOK (skipped=2)\n", "passed"),
    (b"== 2 skipped, 1 warning in 0.1s ==", "not run"),
    (b"== 1 passed, 2 skipped in 0.1s ==", "passed"),
    (b"SKIPPED - Requested 8 IPUs, but only 6 are available.\nOK", "not run"),
  ],
)
def test_the_log_shows_the_skips_of_a_test_with_no_xml(
  attempt, tmp_path, log, status
):
  event = attempt("PASSED", log=log)
  (tmp_path / "at 100/test.xml").unlink()
  assert result_of(event, summary("PASSED")).status == status


def test_junit_lists_each_case_as_it_ended(attempt, tmp_path):
  tries = [attempt("FAILED", start=100), attempt("PASSED", start=110)]
  for start, flaky in [(100, "<failure message='Once.'/>"), (110, "")]:
    xml = tmp_path / f"at {start}/test.xml"
    xml.write_text(
      f"<testsuite><testcase classname='A' name='b' time='1.5'>{flaky}"
      "</testcase><testcase name='c' time='?'><skipped/></testcase></testsuite>"
    )
    record = {"start": start, "end": start + 2, "timed_out": False}
    sweep_protocol.write_record(xml, record, LABEL, passed=not flaky)
  draft = report.Draft(tmp_path, "a stack")
  draft.begin([result_of(*tries, summary("FLAKY"))], "a pod", True)
  cases = ElementTree.parse(tmp_path / "junit.xml").iter("testcase")
  assert [
    (case.get("name"), case.get("time"), case[0].tag)
    for case in cases
    if case.get("classname") == LABEL
  ] == [("A::b", "1.500", "flakyFailure"), ("c", "0.000", "skipped")]


def test_a_long_log_keeps_its_end(attempt):
  result = result_of(attempt("FAILED", log=b"x" * 300_000 + b"\nThe cause"))
  assert result.attempts[0].log.startswith("[200010 bytes are left out.]")
  result.give_up("Interrupted.")
  assert (result.status, result.reason) == ("failed", "The cause")


@pytest.mark.parametrize(
  "cached",
  [{"cachedLocally": True}, {"executionInfo": {"cachedRemotely": True}}],
)
def test_a_cached_result_is_no_new_run(attempt, cached):
  result = result_of(attempt("PASSED", **cached), summary("PASSED"))
  assert (result.status, result.attempts) == ("not run", [])


def test_xml_that_is_a_pipe_leaves_the_log_to_give_the_cause(attempt, tmp_path):
  event = attempt("FAILED", log=b"The cause")
  (xml,) = tmp_path.glob("*/test.xml")
  xml.unlink()
  os.mkfifo(xml)
  assert result_of(event, summary("FAILED")).reason == "The cause"


def test_neighbouring_ipus_are_named_as_ranges():
  assert hardware.name_ipus([0, 1, 2, 3, 6, 8, 9]) == "IPUs 0-3, 6, 8-9"
