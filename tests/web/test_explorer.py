"""The exported page in real browsers, opened from a file."""

import base64
import re
import subprocess
from contextlib import suppress

import msgspec
import pytest

from gateseal import Denied
from gateseal.home import Home
from gateseal.keys import SigningKey
from gateseal.ledger.records import Record, seal
from gateseal.ledger.verify import verify
from gateseal.text import sha256
from gateseal.web import assets
from gateseal.web.explorer import write_explorer
from support import DATA
from support.browser import CHROMIUM, PHONE, open_tab, verdict_of
from support.ledgers import new_home, tampering

PUSH = "git push --force origin main"
HOSTILE = (
    "echo '</script><script>document.title=1</script><!--<script><img src=x onerror=alert(1)>"
    "\u202egnp.exe\u200b\u2028\x1b[2J'"
)
DROP = """([name, encoded]) => {
  const bytes = Uint8Array.from(atob(encoded), (character) => character.charCodeAt(0));
  const dataTransfer = new DataTransfer();
  dataTransfer.items.add(new File([bytes], name));
  document.body.dispatchEvent(new DragEvent("drop", { dataTransfer, bubbles: true }));
}"""


@pytest.fixture
def key(gate):
    return Home().first_key


def run(gate, *commands, session="one"):
    for command in commands:
        with suppress(Denied):
            gate.enforce("Bash", {"command": command}, session=session)


def drop(page, name, content):
    page.evaluate(DROP, [name, base64.b64encode(content).decode()])


def rows(page, count):
    page.wait_for_function("count => document.querySelectorAll('.row').length === count", arg=count)
    return page.locator(".row").all_text_contents()


def test_only_a_key_from_outside_makes_it_verified(page, gate, key, export):
    run(gate, "ls")
    requests = []
    page.on("request", lambda request: requests.append(request.url))
    page.goto(url := export())
    assert verdict_of(page) == "unpinned"
    assert "self-consistent" in page.inner_text(".verdict")
    assert "verified" not in page.inner_text("body").lower()

    open_tab(page, "Verification")
    stranger = SigningKey.generate().public.did
    for typed, verdict in [(key.hex, "verified"), (key.hex[1:], "unpinned"), (stranger, "broken")]:
        page.fill("#key", typed)
        page.keyboard.press("Enter")
        page.wait_for_selector(f"body[data-verdict={verdict}]")
    for given, verdict in [(key.did, "verified"), ("nonsense", "unpinned")]:
        page.goto(f"{url}#key={given}")
        page.wait_for_selector(f"body[data-verdict={verdict}]")
    assert [each for each in requests if not each.startswith((url, "data:"))] == []


def test_a_tampered_export_shows_the_exact_broken_record(page, gate, key, export, project):
    run(gate, "ls", "echo original", *(f"echo {number}" for number in range(300)))
    url, file = export(), project / "ledger.html"
    file.write_text(file.read_text().replace("echo original", "echo innocent"))

    page.goto(f"{url}#key={key.did}")
    assert verdict_of(page) == "broken"
    page.get_by_role("link", name="Go to the broken record").click()
    assert page.text_content(".record h2") == "Record 3"
    assert "does not match the hash" in page.text_content(".record .notice")
    assert "echo innocent" in page.text_content(".row.broken[aria-current]")


def test_the_verdict_is_there_once_the_page_has_loaded(browser, gate, key, export, tmp_path):
    run(gate, *(f"echo {number}" for number in range(100)))
    url = export()
    command = [CHROMIUM, "--headless", "--no-sandbox", f"--user-data-dir={tmp_path / 'profile'}"]
    command += ["--no-proxy-server", "--host-resolver-rules=MAP * ~NOTFOUND", "--dump-dom"]
    for fragment, verdict in [(f"#key={key.hex}", "verified"), ("", "unpinned")]:
        dumped = subprocess.run(
            [*command, url + fragment], capture_output=True, text=True, check=True, timeout=120
        ).stdout
        assert f'<body data-verdict="{verdict}">' in dumped
        assert ("verified" in dumped) == (verdict == "verified")


@pytest.mark.parametrize(
    "damage",
    [
        pytest.param(lambda text: text.replace("deny", "allow"), id="changed with its code"),
        pytest.param(lambda text: text[: text.rindex('\n{"canonical"') + 1], id="cut short"),
    ],
)
def test_a_page_whose_code_cannot_run_says_that_it_is_broken(
    browser, gate, key, export, project, damage
):
    run(gate, "ls", "cat ~/.ssh/id_rsa")
    url, file = export(), project / "ledger.html"
    file.write_text(damage(file.read_text()))

    with browser.new_page() as page:
        page.goto(f"{url}#key={key.did}")
        assert page.get_attribute("body", "data-verdict") == "broken"
        assert "changed or cut short" in page.inner_text("body")


def test_verify_fails_a_page_that_was_cut_short(gate, key, export, project, cli):
    run(gate, "ls", "cat ~/.ssh/id_rsa")
    export()
    file = project / "ledger.html"
    assert cli.json("verify", file, "--key", key.did)["ok"]
    text = file.read_text()
    file.write_text(text[: text.rindex('\n{"canonical"') + 1])

    assert "cut short" in cli("verify", file, "--key", key.did, expect=1).stdout


def test_no_input_stops_the_page_or_hides_a_part_of_itself(page, gate, key, export):
    gate.enforce("notes", {"undefined": 1})
    gate.enforce("notes", {"undefined": "harmless", "to": "everyone"})
    gate.enforce("notes", {"body": {"sha256": "0" * 64, "bytes": 1, "to": "everyone"}})
    page.goto(f"{export()}#key={key.did}&record=4")

    assert verdict_of(page, 20_000) == "verified"
    assert "to=everyone" in page.text_content("[data-focus=row-3]")
    assert "everyone" in page.text_content(".story")


class Forger:
    """Holds a ledger's keys, so that what it writes is wrong in one way only."""

    def __init__(self):
        self.key = self.first = SigningKey.generate()
        self.records = []
        self.add("opened", {"key": self.key.public.did, "checkpoint_key": self.key.public.did})
        self.add("note", {"text": "caf\u00e9 \U0001f600 \x7f\x01", "10": 1, "9": [None]}, {"a": 1})

    def add(self, kind, data, detail=None, *, respell=None, **changed):
        place = {
            "seq": len(self.records),
            "previous": self.records[-1].hash if self.records else None,
        }
        members = {"ledger": "one", "moment": 0, "kind": kind, "data": data, "detail": detail}
        record = seal(self.key, **members | place | changed)
        if respell:
            digest = sha256(canonical := record.canonical.replace(*respell))
            signature = self.key.sign(b"gateseal.record/1 " + digest.encode()).hex()
            record = Record(canonical, digest, signature, record.detail)
        self.records.append(record)
        return self

    def use(self, key):
        self.key = key
        return self

    def rotate(self, key=None):
        key = key or SigningKey.generate()
        return self.add("rotated", {"key": key.public.did}).use(key)

    def edit(self, **changed):
        self.records[1] = msgspec.structs.replace(self.records[1], **changed)
        return self


FORGERIES = {
    "nothing": lambda ledger: ledger,
    "two rotations": lambda ledger: ledger.rotate().add("note", {}).rotate(),
    "a withheld detail": lambda ledger: ledger.edit(detail=None),
    "an erasure": lambda ledger: ledger.edit(detail=None).add("erased", {"records": [[0, 1]]}),
    "the old key after a rotation": lambda ledger: ledger.rotate().use(ledger.first),
    "a rotation signed by the new key": lambda ledger: ledger.use(SigningKey.generate()).rotate(),
    "a key brought back": lambda ledger: ledger.rotate().rotate(ledger.first),
    "a rotation to no key": lambda ledger: ledger.add("rotated", {"key": ledger.key.public.hex}),
    "an erasure of the future": lambda ledger: ledger.add("erased", {"records": [[1, 2]]}),
    "an erasure of nothing": lambda ledger: ledger.add("erased", {"records": 1}),
    "a changed detail": lambda ledger: ledger.edit(detail="{}"),
    "a changed hash": lambda ledger: ledger.edit(hash="0" * 64),
    "a changed body": lambda ledger: ledger.edit(
        canonical=ledger.records[1].canonical.replace("caf", "bar")
    ),
    "a body that is no JSON": lambda ledger: ledger.edit(canonical="["),
    "another's signature": lambda ledger: ledger.edit(signature=ledger.records[0].signature),
    "a signature in capitals": lambda ledger: ledger.edit(
        signature=ledger.records[1].signature.upper()
    ),
    "a gap": lambda ledger: ledger.add("note", {}, seq=3),
    "a wrong link": lambda ledger: ledger.add("note", {}, previous=ledger.records[0].hash),
    "another ledger": lambda ledger: ledger.add("note", {}, ledger="two"),
    "a second opening": lambda ledger: ledger.add("opened", {"key": ledger.key.public.did}),
    "a newer format": lambda ledger: ledger.add("note", {}, respell=("gateseal/1", "gateseal/2")),
    "a duplicate key": lambda ledger: ledger.add(
        "note", {"a": 1}, respell=('"a":1', '"a":2,"a":1')
    ),
    "a float": lambda ledger: ledger.add("note", {"a": 1}, respell=('"a":1', '"a":1.0')),
    "a huge integer": lambda ledger: ledger.add(
        "note", {"a": 1}, respell=('"a":1', f'"a":{2**53}')
    ),
    "a key outside ASCII": lambda ledger: ledger.add("note", {"a": 1}, respell=('"a"', '"\u00e9"')),
    "a space": lambda ledger: ledger.add("note", {}, respell=("{}", "{ }")),
    "an extra member": lambda ledger: ledger.add("note", {}, respell=('{"data"', '{"a":1,"data"')),
    "a detail that was never sealed": lambda ledger: ledger.records.append(
        msgspec.structs.replace(ledger.add("note", {}).records.pop(), detail="{}")
    ),
}


def test_the_page_and_the_command_agree_on_every_forgery(either_page, tmp_path):
    page, passed = either_page, []
    for number, (name, forge) in enumerate(FORGERIES.items()):
        forge(ledger := Forger())
        records, key = ledger.add("note", {}).records, ledger.first.public
        with (file := tmp_path / f"{number}.html").open("wb") as stream:
            write_explorer(records, key, stream)
        page.goto(f"{file.as_uri()}#view=verification&key={key.did}")
        verdict, said, expected = verdict_of(page), page.inner_text("body"), verify(records, key)

        assert verdict == ("verified" if expected.ok else "broken"), name
        if expected.ok:
            passed.append(name)
            assert f"{expected.details_erased} erased, {expected.details_withheld} withheld" in said
            assert expected.head in said
        else:
            assert f"Broken at record {expected.problems[0].seq}:" in said, name
    assert passed == list(FORGERIES)[:4]


def test_a_reader_can_go_through_every_view(either_page, approver, gate, hold, key, export):
    page = either_page
    approver.approve(hold(session="one"))
    run(gate, PUSH, "cat ~/.ssh/id_rsa", HOSTILE, "touch src/a.py")
    page.goto(url := export())
    assert verdict_of(page) == "unpinned"
    assert "src/a.py" in page.inner_text("[aria-label=Changed]")
    page.click("[aria-label='Refused or failed'] a")
    assert "id_rsa" in page.inner_text(".record .block")

    page.goto(f"{url}#view=sessions&key={key.did}")
    page.wait_for_selector("body[data-verdict=verified]")
    page.click(".sessions a")
    assert "\\u202e" in page.inner_text(".rows")
    page.type("#search", "force")
    page.click(".rows li:nth-child(2):last-child a")
    assert "Approved by scripted" in page.inner_text(".story")
    page.click("[data-focus=verification]")
    assert re.search(r"Released by a grant\s+1", page.inner_text(".columns"))


def test_a_real_rotation_and_erasure_verify_and_details_can_be_withheld(
    page, gate, key, export, cli
):
    run(gate, "echo private", "echo kept")
    cli("key", "rotate")
    cli("erase", "2")
    page.goto(f"{export()}#key={key.did}&record=2")
    assert verdict_of(page) == "verified"
    assert "was erased" in page.text_content(".record")

    page.goto("about:blank")
    page.goto(f"{export('--no-details')}#key={key.did}&record=3")
    assert verdict_of(page) == "verified"
    assert "was withheld" in page.text_content(".record")
    assert re.search(
        r"not whole: .* \d details withheld.* 1 detail erased", page.inner_text(".verdict")
    )


def test_markup_and_hidden_characters_stay_text(page, gate, key, export):
    gate.enforce("Bash", {"command": HOSTILE}, session=HOSTILE, principal=HOSTILE)
    gate.enforce("<img src=x>\u202e", {HOSTILE: [HOSTILE]})
    url = export()

    for place in ("view=overview", "view=sessions", "record=3", "record=2"):
        page.goto(f"{url}#key={key.did}&{place}")
        assert verdict_of(page) == "verified"
        assert page.locator("img, #app script").count() == 0
        assert page.title().endswith("Gateseal")
        assert not re.search("[\u202e\u200b\u2028\x1b]", page.text_content("#app"))
    spelt = HOSTILE.encode("unicode_escape").decode().replace("\\x1b", "\\u001b")
    assert page.text_content(".story .block") == spelt


def test_no_shape_of_record_stops_the_page_from_showing_it(page, tmp_path):
    ledger = Forger()
    members = ["decision", "rules", "grant", "ticket", "outcome", "check", "gate", "item", "prompt"]
    told = [
        "action",
        "effects",
        "reasons",
        "proposal",
        "text",
        "name",
        "summary",
        "session",
        "tool",
        "changed",
        "hosts",
        "project",
    ]
    for odd in (None, 1, "constructor", [None, {"effect": 1}], {"input": 1, "toString": 1}):
        ledger.add("decided", {"decision": "ask"}, dict.fromkeys(told, odd))
        held = {"held": len(ledger.records) - 1}
        for kind in ("decided", "approved", "lapsed", "finished", "approver", "transcript"):
            ledger.add(kind, dict.fromkeys(members, odd) | held, dict.fromkeys(told, odd))
    with (tmp_path / "odd.html").open("wb") as stream:
        write_explorer(ledger.records, ledger.first.public, stream)

    for seq in range(len(ledger.records)):
        page.goto(f"{(tmp_path / 'odd.html').as_uri()}#record={seq}")
        page.get_by_role("heading", name=f"Record {seq}", exact=True).wait_for()
    open_tab(page, "Sessions")
    page.wait_for_selector(".sessions a")
    open_tab(page, "Overview")
    page.wait_for_selector(".night")


def test_a_record_tells_its_story(new_page, gate, hold, approver, export):
    ticket = hold(PUSH)
    with approver.home.writer.entry() as entry:
        entry._append(
            "refused", {"what": "grant", "ticket": ticket}, {"summary": "A forged grant."}
        )
    approver.approve(ticket)
    with gate.enforce("Bash", {"command": PUSH}) as permit:
        pass
    with approver.home.writer.entry() as entry:
        prompt = entry._append("transcript", {"item": "prompt"}, {"text": "Tidy the branch"})
        call = {"item": "call", "gate": "as judged", "prompt": prompt, "decided": permit.seq}
        entry._append("transcript", call, {"tool": "Bash", "input": {"command": PUSH}})
    page = new_page(PHONE)
    page.goto(f"{export()}#record={permit.seq}")
    verdict_of(page)

    expected = {
        "Prompt": "Tidy the branch",
        "Action": PUSH,
        "Effects": "git",
        "Rule": gate.check("Bash", {"command": PUSH}).reasons[0].rule,
        "Approval": "Approved by scripted with a passphrase",
        "Outcome": "It ran and succeeded",
    }
    steps = page.locator(".step").all_text_contents()
    for step, (title, told) in zip(steps, expected.items(), strict=True):
        assert step.startswith(title)
        assert told in step
    assert "A forged grant." in steps[4]
    assert page.evaluate("document.documentElement.scrollWidth <= innerWidth")


def test_an_ingested_call_that_the_gate_never_saw_is_a_warning(page, gate, export, cli):
    cli("ingest", DATA / "transcripts" / "claude.jsonl", expect=None)
    records = cli.records()
    call = [each for each in records if each["data"].get("gate") == "ungated"][-1]
    page.goto(f"{export()}#show=alarms")
    page.locator(".row").first.click()

    told = page.text_content(".record")
    assert f"Record {call['seq']}" in told
    assert records[call["data"]["prompt"]]["detail"]["text"] in told
    assert "the gate never released it" in told


def test_search_filters_sessions_and_the_chart_work_by_keyboard(page, gate, export):
    run(gate, *(f"echo {number}" for number in range(60)))
    run(gate, "cat ~/.ssh/id_rsa", "grep Needle haystack", session="two")
    page.goto(f"{export()}#view=timeline")
    rows(page, 50)
    page.get_by_role("button", name="Older").press("Enter")
    assert "opened" in rows(page, 14)[-1]
    page.locator(".row").first.click()
    page.get_by_role("link", name="Close").click()
    page.wait_for_selector(".record", state="hidden")
    assert "51\u201364 of 64" in page.text_content(".pager")

    page.keyboard.press("/")
    page.keyboard.type("HAYSTACK needle")
    assert "grep Needle" in rows(page, 1)[0]
    page.keyboard.type(" absent")
    page.get_by_role("link", name="show every record").press("Enter")
    page.get_by_role("link", name="Denied 1").press("Enter")
    assert "id_rsa" in rows(page, 1)[0]

    open_tab(page, "Sessions")
    page.locator(".sessions a", has_text="1 denied").press("Enter")
    rows(page, 2)
    page.locator(".row").first.press("ArrowDown")
    page.keyboard.press("Enter")
    assert "id_rsa" in page.text_content(".record .block")
    page.keyboard.press("Escape")
    page.wait_for_selector(".record", state="hidden")
    assert "id_rsa" in page.text_content(".row:focus")

    page.locator(".bars a").first.press("Enter")
    page.wait_for_url(re.compile("from=.*to="))
    assert "id_rsa" in page.text_content(".rows")


def test_another_export_can_be_dropped_and_is_checked_against_the_same_key(
    page, gate, key, export, cli, project
):
    page.goto(f"{export()}#key={key.did}")
    run(gate, "echo later")
    lines = cli("export").stdout
    export()
    html = (project / "ledger.html").read_text()
    ambiguous = lines.replace('"detail":null}', '"detail":"x","detail":null}', 1)
    for name, content, verdict in [
        ("windows.jsonl", ("\n" + lines).replace("\n", "\r\n").encode("utf-16"), "verified"),
        ("edited.jsonl", lines.replace("later", "early").encode(), "broken"),
        ("page.html", html.encode(), "verified"),
        ("ma r\u00e9vision.html", html.replace("\n", "\r\n\t").encode("utf-8-sig"), "verified"),
        ("unmarked.jsonl", lines.rstrip().encode("utf-16-be"), "verified"),
        ("ambiguous.jsonl", ambiguous.encode(), "broken"),
    ]:
        drop(page, name, content)
        page.get_by_text(name).wait_for()
        assert verdict_of(page) == verdict, name
        assert len(rows(page, 3)) == 3

    for name, content, cause in [
        ("photo.png", b"\x89PNG", "it is not a Gateseal export"),
        ("cut.html", html[: html.rindex('\n{"canonical"')].encode(), "it has been cut short"),
        ("latin.jsonl", lines.replace("later", "\u00e9").encode("latin-1"), "it is not valid text"),
    ]:
        drop(page, name, content)
        page.get_by_text(f"{name} was not opened: {cause}").wait_for()
    assert "opened" in rows(page, 1)[0]


def test_anothers_export_keeps_its_key_and_its_links_to_itself(page, gate, key, export, user_home):
    run(gate, "echo mine")
    other = new_home(3, user_home / "other")
    theirs = b"".join(record.as_line() for record in other.store.records())
    page.goto(f"{export()}#key={key.did}")
    drop(page, "theirs.jsonl", theirs)
    page.get_by_text("Showing the export").wait_for()
    open_tab(page, "Verification")
    page.fill("#key", other.first_key.did)
    page.keyboard.press("Enter")
    page.wait_for_selector("body[data-verdict=verified]")
    open_tab(page, "Timeline")
    page.click("[data-focus=row-2]")
    page.evaluate(
        "() => { navigator.clipboard.writeText = async (text) => (window.copied = text) }"
    )
    page.get_by_role("button", name="Copy link").click()
    link = page.evaluate("window.copied")
    page.get_by_role("button", name="Close it").click()
    page.get_by_text("echo mine").wait_for()
    assert verdict_of(page) == "verified"
    assert other.first_key.did not in page.url

    page.goto("about:blank")
    page.goto(link)
    page.get_by_text("This link is for the export").wait_for()
    assert verdict_of(page) == "verified"
    assert page.locator(".record").is_hidden()
    drop(page, "theirs.jsonl", theirs)
    page.get_by_role("heading", name="Record 2").wait_for()
    assert verdict_of(page) == "verified"


def test_an_empty_ledger_proves_nothing(page, key, tmp_path):
    with (tmp_path / "empty.html").open("wb") as stream:
        write_explorer([], key, stream)
    page.goto(f"{(tmp_path / 'empty.html').as_uri()}#key={key.did}")
    assert verdict_of(page) == "broken"


def test_the_modules_can_be_joined_and_never_build_markup():
    script = assets.joined_modules("explorer/main.js")
    assert not re.search(r"^(import|export)\b|</script|<!--", script, re.MULTILINE | re.IGNORECASE)
    for module in assets.STATIC.rglob("*.js"):
        assert not re.search(r"innerHTML|outerHTML|insertAdjacentHTML|eval\(", module.read_text())


def test_a_ledger_with_an_archive_and_a_gap_is_verified_but_not_whole(page, gate, key, export, cli):
    run(gate, "ls", "pwd")
    done = cli.json("ledger", "archive", "--before", "0s", "--out", "old.gz")
    lost, erased, kept = range(done["seq"] + 1, done["seq"] + 4)
    run(gate, "echo lost", "echo erased", "echo kept")
    with tampering(Home()) as database:
        database.execute(f"DELETE FROM records WHERE seq = {lost}")
    Home().store.scrub()  # or the repair would find it in the log
    cli("ledger", "repair", "--yes")
    cli("erase", erased)

    page.goto(f"{export()}#key={key.did}&view=timeline&record={kept}")

    assert verdict_of(page) == "verified"
    told = page.inner_text(".verdict")
    for part in (
        "not whole",
        "1 record lost",
        f"{done['archived']} records in an",
        "1 detail erased",
    ):
        assert part in told
    assert "echo kept" in page.text_content(".record")
