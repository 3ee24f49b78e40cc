from twoviews.core.findings import CAUTION, GOOD, HARM, Check, Findings


def test_the_worst_check_leads_and_the_head_has_five_lines():
    findings = Findings([Check(f"fine {i}", GOOD, f"Fine {i}.") for i in range(6)])
    assert (findings.status, findings.verdict) == (GOOD, "Fine 0.")
    findings.add(Check("doubt", CAUTION, "Doubt.", "Why."), None, Check("loss", HARM, "Loss.", "Remedy.", 0.5))
    assert (findings.status, findings.verdict) == (HARM, "Loss.")
    assert findings.reasons == ["Remedy.", "Doubt. Why.", "Fine 0.", "Fine 1."]
    assert [check.name for check in findings.rest] == ["fine 2", "fine 3", "fine 4", "fine 5"]
    assert Findings.stored(findings.summary()) == findings


def test_a_detail_reaches_the_head_only_if_it_is_not_good():
    findings = Findings.of("Done.")
    findings.add(Check("scale", GOOD, "Logarithms.", detail=True))
    assert findings.reasons == []
    findings.add(Check("drift", CAUTION, "Drift stays.", detail=True))
    assert (findings.verdict, findings.reasons) == ("Drift stays.", ["Done."])
