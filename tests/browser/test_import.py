import re

from playwright.sync_api import expect

from tests.browser.accessibility import assert_accessible
from tests.browser.steps import choose, upload, wait_for_result

# Markup, and too long for a phone.
METER = "<b>meter</b>" + "_of_the_long_name" * 4


def month(folder, number):
    rows = [
        f"{METER}{meter},2024-{number:02}-01 {hour:02}:00,{5000 * meter}"
        for meter in range(3)
        for hour in range(24)
    ]
    path = folder / f"month {number}.csv"
    path.write_text("\n".join(["meter,time,value", *rows, rows[-1]]))
    return path


def drawn(page, chart):
    page.locator(f"#{chart} .js-line").first.wait_for(state="attached")
    return page.locator(f"#{chart}").evaluate("chart => chart.data.map(trace => trace.y[0])")


def press(page, name):
    with page.expect_navigation():
        page.get_by_role("button", name=name, exact=True).click()
    wait_for_result(page, "datasets")


def assert_fits_a_phone(page):
    page.set_viewport_size({"width": 375, "height": 700})
    page.wait_for_function("() => document.documentElement.scrollWidth <= 375", timeout=10_000)
    page.set_viewport_size({"width": 1440, "height": 900})


def test_a_dataset_is_corrected_and_extended_version_by_version(page, tmp_path):
    homes = tmp_path / "homes.csv"
    homes.write_text(f"meter,size\n{METER}0,small\n{METER}1,small\n{METER}2,<i>large</i>")
    upload(page, [month(tmp_path, 3), month(tmp_path, 4)])
    with page.expect_navigation():
        page.get_by_role("button", name="Remove month 4.csv").click()
    with page.expect_navigation():
        page.get_by_label("Files to add").set_input_files(homes)
    expect(page.get_by_role("region", name="homes.csv").get_by_label("Holds")).to_have_value(
        "attributes"
    )
    choose(page, "unit", "kW")
    assert sorted(drawn(page, "preview-chart")) == [0, 5, 10]
    expect(page.locator("#preview-chart .ytick").first).to_contain_text(" MW")
    choose(page, "unit", "W")
    expect(page.locator("#preview-chart .ytick").first).to_contain_text(" kW")
    assert sorted(drawn(page, "preview-chart")) == [0, 5, 10]
    assert_accessible(page)
    assert_fits_a_phone(page)
    press(page, "Import")

    with page.expect_download() as download:
        page.get_by_role("link", name="Download 1 rejected row").click()
    assert "Repeats an earlier reading" in download.value.path().read_text()
    press(page, "Leave out 1 meter")
    expect(page.get_by_text("Version 2: Left out 1 meter.")).to_be_visible()

    page.get_by_role("link", name="Change the kind of size").click()
    page.get_by_role("radio", name=re.compile("^Ordered")).check()
    page.get_by_label("Order of the levels").fill("small\n<i>large</i>")
    press(page, "Save as a new version")

    with page.expect_navigation():
        page.get_by_label("Files to add").set_input_files(month(tmp_path, 4))
    press(page, "Import")
    assert page.locator(".stats dd").all_inner_texts()[:4] == ["2", "4", "24", "720.00"]
    page.get_by_label("Mean curves by").select_option("size")
    assert drawn(page, "mean-chart") == [5, 10]
    expect(page.locator("#mean-chart .legendtext")).to_have_text(["small", "<i>large</i>"])
    expect(page.locator("#versions li")).to_have_count(4)
    assert_accessible(page)
    assert_fits_a_phone(page)


def test_an_upload_over_the_limit_is_refused_before_it_is_sent(page, tmp_path):
    page.goto("/datasets/")
    sent = []
    page.on("request", lambda request: request.method == "POST" and sent.append(request))
    with (tmp_path / "huge.csv").open("wb") as sparse:
        sparse.truncate(20_001 * 10**6)
    page.get_by_label("Files to import").set_input_files(tmp_path / "huge.csv")
    expect(page.get_by_role("alert")).to_contain_text("up to 20,000 MB, and this is 20,001 MB")
    (tmp_path / "huge.csv").unlink()
    assert not sent


def test_a_question_stays_open_until_all_its_answers_are_ticked(page, tmp_path):
    rows = [
        f"A,2024-03-01 {hour:02}:00,{label},{kwh}"
        for hour in range(24)
        for label, kwh in (("alpha", 1), ("beta", 2), ("gamma", 4))
    ]
    (tmp_path / "flows.csv").write_text("\n".join(["meter,time,flow,kWh", *rows]))
    upload(page, [tmp_path / "flows.csv"])
    sent = []
    page.on("request", lambda request: request.method == "POST" and sent.append(request))
    for label in ("alpha", "beta"):
        page.locator(".question").get_by_label(label).check()
    page.get_by_role("button", name="Answer").click()
    assert drawn(page, "preview-chart") == [3]
    assert len(sent) == 1
