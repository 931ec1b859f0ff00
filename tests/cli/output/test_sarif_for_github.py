"""The properties that GitHub's page "SARIF support for code scanning" marks as required, and its limits."""

import json

import pytest
from inplacefix.analysis.rules import RULES
from inplacefix.cli.commands.explain import page, summary
from inplacefix.cli.output.formats import _sarif_rule

from tests.helpers.sample_programs import BROKEN, INDEXED, lay_out, notebook


@pytest.mark.parametrize("rule", RULES)
def test_each_rule_has_its_descriptions_and_help(rule):
    described = _sarif_rule(rule)
    short, full = (described[key]["text"] for key in ("shortDescription", "fullDescription"))
    assert short == summary(rule) != full
    assert all(text.endswith(".") and text[0] != "#" and len(text) <= 1024 for text in (short, full))
    assert described["help"]["markdown"] == page(rule) and short in described["help"]["text"]


def test_a_log_has_what_is_required(cli):
    lay_out({"net.py": BROKEN, "n.ipynb": notebook(INDEXED)})
    log = json.loads(cli("check", "--format", "sarif").text)
    (run,) = log["runs"]
    assert log["$schema"] and log["version"] == "2.1.0" and run["tool"]["driver"]["name"]
    assert len(run["results"]) == 2
    for result in run["results"]:
        rule = run["tool"]["driver"]["rules"][result["ruleIndex"]]
        assert rule["id"] == result["ruleId"] and result["message"]["text"]
        assert all(rule[key]["text"] for key in ("shortDescription", "fullDescription", "help"))
        for location in (*result["locations"], *result["relatedLocations"]):
            physical = location["physicalLocation"]
            assert physical["artifactLocation"]["uri"] in ("net.py", "n.ipynb")
            assert physical["region"].keys() == {"startLine", "startColumn", "endLine", "endColumn"}
