"""The import page without a mouse, and without a network."""

import re
from pathlib import Path

import pytest
from playwright.sync_api import expect

import engine.ingest
from tests.browser.accessibility import assert_accessible
from tests.browser.steps import choose, upload, wait_for_result
from tests.engine.ingest.samples import stamps, table, wall_stamps, wavy

DAY, LOAD = stamps("2024-03-14", 24, 60), [0.5, 1.5, 2.25, 0.75, 1, 0] * 4
TWICE, BOTH = DAY * 2, [*LOAD, *(2 * kwh for kwh in LOAD)]
CLEAR = table("meter,time,kWh", "A", DAY, LOAD)
AUTUMN = wall_stamps("2024-10-27", 25, "Europe/London")

# The files, each question's field with the words of its answer, and the kWh that are imported.
# A field with a dash is a control beside the first rows, whose change brings the next question.
JOURNEYS = {
    "how it is written": (
        [
            [
                "meter;time;value",
                *(f"A;{time};1,250" for time in stamps("2024-03-04", 24, 60, "%d/%m/%Y %H:%M")),
            ]
        ],
        {"unit": "kWh", "dates": "Day, month, year", "decimal": "comma"},
        30,
    ),
    "zone": ([table("meter,time,kWh", "A", AUTUMN, [*LOAD, 1])], {"timezone": "Europe/London"}, 25),
    "fixed clock": (
        [
            table("meter,time,kWh", "A", stamps("2024-03-31", 24, 60), 1),
            table("meter,time,kWh", "A", [f"{time}Z" for time in DAY], LOAD),
        ],
        {"timezone": "Europe/London", "source_timezone": "UTC"},
        48,
    ),
    "register": (
        [table("meter,time,kWh", "A", DAY[:6], [900, 901, 903, 904, 907, 908])],
        {"cumulative": "yes"},
        8,
    ),
    "exports": ([table("meter,time,Export kWh", "A", DAY, LOAD)], {"channel": "export"}, 24),
    "step": (
        [table("date,period,kWh", "2024-03-14", [*range(1, 32)], 1)],
        {"step": "30"},
        31,
    ),
    "column": (
        [table("meter,time,x,y", "A", DAY, LOAD, wavy(24))],
        {"value": "x", "unit": "kWh"},
        24,
    ),
    "role": (
        [table("meter,time,Import kWh,Qqq kWh", "A", DAY, LOAD, wavy(24))],
        {"role-2": "Readings: import", "roles": "Ignored"},
        24,
    ),
    "labels": (
        [table("meter,time,flow,kWh", "A", TWICE, ["alpha"] * 24 + ["beta"] * 24, BOTH)],
        {"imports": "beta"},
        48,
    ),
    "label": (
        [table("meter,time,flow,kWh", "A", TWICE, ["alpha"] * 24 + ["beta"] * 24, BOTH)],
        {"label-": "Import", "labels": "Export"},
        24,
    ),
    "sign": (
        [table("meter,time,kWh", "A", DAY, [-kwh for kwh in LOAD])],
        {"unit": "Yes, turn"},
        24,
    ),
    "totals": (
        [
            table(
                "meter,time,kWh",
                ["MAC001"] * 24 + ["MAC002"] * 24 + ["Total"] * 24,
                DAY * 3,
                [*LOAD, *BOTH],
            )
        ],
        {"leave_out": "Total"},
        48,
    ),
    "meters": ([table("time,qqq,kWh", TWICE, ["x"] * 24 + ["y"] * 24, BOTH)], {"meter": "qqq"}, 72),
    "files": (
        [table("time,kWh", DAY, LOAD), table("time,kWh", DAY, BOTH[24:])],
        {"meter_per_file": "yes"},
        72,
    ),
    "copy and weather": (
        [
            table("meter,time,kWh", "A", DAY, 9),
            CLEAR,
            table("time,tt,ff", DAY, [*range(24)], wavy(24)),
        ],
        {"holds": "Attributes of meters or days", "copies": "file1.csv replaces file0.csv"},
        24,
    ),
    "encoding": (
        [table("meter,time,kWh", "東京電力、第一", DAY, LOAD)],
        {"encoding": "Japanese (Shift JIS)"},
        24,
    ),
    "times": (
        [table("meter,a,kWh", "A", [45365 + hour / 24 for hour in range(24)], LOAD)],
        {"layout": "A row per reading", "time": "a"},
        24,
    ),
}


def write(folder, tables):
    paths = [folder / f"file{number}.csv" for number in range(len(tables))]
    for path, lines in zip(paths, tables, strict=True):
        path.write_bytes("\n".join(lines).encode("cp932"))
    return paths


def focused(page):
    """The field's name, its type, and the words of the option that has the focus."""
    return page.evaluate(
        """({name = "", type, labels, selectedOptions, textContent}) => [
            name, type, (selectedOptions?.[0] ?? labels?.[0] ?? {textContent}).textContent.trim()
        ]""",
        page.evaluate_handle("document.activeElement"),
    )


def press_until(page, key, is_there):
    for _ in range(80):
        if is_there(*focused(page)):
            return
        page.keyboard.press(key)
    pytest.fail(f"{key} does not lead there: {page.inner_text('main')}")


def answer(page, field, words):
    """Tab to the question, pick the answer, and send it with Enter."""
    named = f'[name*="{field}"]' if "-" in field else f'.question [name$="{field}"]'
    assert page.locator(named).count(), page.inner_text("main")
    control = page.locator(named).first.element_handle()
    name = control.get_attribute("name")
    if control.evaluate("own => own.compareDocumentPosition(document.activeElement) & 4"):
        press_until(page, "Shift+Tab", lambda own, *_: own == name)
    press_until(page, "Tab", lambda own, *_: own == name)
    kind = focused(page)[1]
    if kind == "select-one":
        page.keyboard.type(words.split()[0], delay=30)
    else:
        key = "Tab" if kind == "checkbox" else "ArrowDown"
        press_until(page, key, lambda *now: now[2].startswith(words))
        page.keyboard.press("Space")
    assert focused(page)[2].startswith(words)
    page.keyboard.press("Enter")
    page.wait_for_function("control => !control.isConnected", arg=control)


def posts_of(page):
    sent = []
    page.on("request", lambda request: request.method == "POST" and sent.append(request.post_data))
    return sent


@pytest.mark.parametrize(("tables", "answers", "kwh"), JOURNEYS.values(), ids=JOURNEYS)
def test_questions_are_answered_by_keyboard_alone(page, tmp_path, tables, answers, kwh):
    upload(page, write(tmp_path, tables))
    sent = posts_of(page)
    for field, words in answers.items():
        answer(page, field, words)
    assert "Ready to import" in page.inner_text("#outcome"), page.inner_text("main")
    assert len(sent) == len(answers)
    expect(page.locator("#outcome")).to_be_focused()
    press_until(page, "Tab", lambda *now: now[2] == "Import")
    page.keyboard.press("Enter")
    wait_for_result(page, "datasets")
    assert float(page.locator(".stats dd").nth(3).inner_text()) == kwh


def test_the_journeys_hold_every_kind_of_question():
    source = "".join(path.read_text() for path in Path(engine.ingest.__path__[0]).rglob("*.py"))
    asked = set(re.findall(r'(?:open_question|Question)\(\s*"(\w+)"', source))
    assert asked == {
        field for _, answers, _ in JOURNEYS.values() for field in answers if "-" not in field
    }


def test_a_zone_that_does_not_fit_is_asked_for_again(page, tmp_path):
    upload(page, write(tmp_path, JOURNEYS["zone"][0]))
    fitting = page.locator(".question optgroup").first.locator("option").all_inner_texts()
    assert ("Europe/London" in fitting, len(fitting) < 12) == (True, True)
    answer(page, "timezone", "Asia/Singapore")
    expect(page.locator(".question")).to_contain_text("does not fit Asia/Singapore")
    expect(page.locator(".question select")).to_be_focused()
    assert_accessible(page)


def test_a_role_or_an_option_is_saved_once_and_keeps_the_focus(page, tmp_path):
    upload(page, write(tmp_path, [table("meter,time,kWh,site", "A", DAY, LOAD, "North")]))
    sent = posts_of(page)
    press_until(page, "Tab", lambda name, *_: name == "timezone")
    page.keyboard.type("Europe/London", delay=30)
    page.keyboard.press("Tab")
    expect(page.locator("#outcome")).not_to_contain_text("no zone or country")
    press_until(page, "Tab", lambda name, *_: name.endswith("role-3"))
    page.keyboard.type("Ign")
    page.keyboard.press("Enter")
    expect(page.locator("#outcome")).to_contain_text("left out: 'site'")
    expect(page.get_by_label("Role of site")).to_be_focused()
    assert [body.rpartition("=")[2] for body in sent] == ["Europe%2FLondon", "ignored"]


def test_a_change_outlasts_a_cut_in_the_network(browser, server, signed_in, tmp_path):
    # A failed request is a console error, which the usual page takes for a fault.
    with browser.new_context(base_url=server.url, storage_state=signed_in) as context:
        page = context.new_page()
        upload(page, write(tmp_path, [CLEAR]))
        context.set_offline(True)
        page.get_by_label("Unit", exact=True).select_option("MWh")
        expect(page.get_by_role("alert")).to_contain_text("not saved")
        expect(page.get_by_text("Ready to import")).to_be_hidden()
        page.get_by_role("button", name="Import", exact=True).click()
        context.set_offline(False)
        expect(page.locator("#outcome")).to_contain_text("24,000 kWh a meter")
        page.reload()
        expect(page.get_by_label("Unit", exact=True)).to_have_value("MWh")
        choose(page, "unit", "")
        expect(page.locator("#outcome")).to_contain_text(" 24 kWh a meter")
