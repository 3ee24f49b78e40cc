import numpy as np

import twoviews as tv

MARKUP = "<script>document.title='ran'</script><img src=x>$\\frac{$"


def test_the_table_sorts_and_only_our_script_runs(browser_page):
    assay = tv.simulate.assay(2).iloc[:, :17].rename(columns={"m02": MARKUP})
    assay["group"] = assay["group"].replace("treated", MARKUP)
    assay.loc[assay["group"] == "control", "m12"] = np.nan
    run = tv.compare(assay, group="group", batch_key="batch", order="order", qc="kind=qc", features="m01:m12")
    intruder = "<script>document.title = 'ran'</script></body>"
    browser_page.set_content(run.report().replace("</body>", intruder))
    assert browser_page.title() != "ran"
    assert MARKUP in browser_page.locator("h1").inner_text()

    names = browser_page.locator("table.sortable td:first-child")
    for heading, column in (("log2 fold change", "effect"), ("p", "p")):
        for ascending in (True, False):
            browser_page.get_by_role("button", name=heading).first.click()
            assert names.all_inner_texts() == run.results.sort_values(column, ascending=ascending)["feature"].tolist()
