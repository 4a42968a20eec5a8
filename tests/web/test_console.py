"""The console in real Chromium, with a virtual authenticator."""

import hashlib
import json
import re
import sqlite3
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

import pytest

from gateseal import Denied, Held, strictjson
from gateseal.clock import HOUR, parse_time
from gateseal.gate.desk import Desk
from gateseal.home import Home
from support.browser import (
    PHONE,
    PROXIED_HOST,
    RunningConsole,
    add_authenticator,
    approve_on,
    asked_word,
    create_passkey,
    held_at_once,
    open_tab,
    verdict_of,
)
from support.rig import repository
from support.terminal import PASSPHRASE, Terminal, enrol
from support.tls_proxy import TlsProxy
from support.undo import Agent

PUSH = "git push --force origin main"
HOSTILE = "npm publish # </script><img src=x onerror=alert(1)> \u202egnp.exe \x1b[2J\nrule: none"


def wait_until(condition):
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.05)


def heading(page, name):
    page.get_by_role("heading", name=name, exact=True).wait_for()


def kinds(cli):
    return [record["kind"] for record in cli.records()]


def test_a_held_action_is_approved_with_a_passkey_runs_once_and_verifies_offline(
    page, device, gate, hold, cli, project, console
):
    home = Home()
    open_tab(page, "Sessions")
    wait_until(home.store.has_listener)
    with ThreadPoolExecutor() as agent:
        waiting = agent.submit(gate.enforce, "Bash", {"command": PUSH})
        page.wait_for_selector(".tabs .count")
        open_tab(page, "Approvals")
        shown = approve_on(page)
        heading(page, "Approved")
        with waiting.result(60):
            pass

    open_tab(page, "Timeline")
    hold()
    page.locator(".row", has_text="by approval").click()
    page.get_by_text("Approved by laptop with a passkey").wait_for()
    assert verdict_of(page) == "verified"
    assert console.token not in page.url

    records = {record["kind"]: record["data"] for record in cli.records()}
    assert (
        records["approver"] | {"rpId": "localhost", "origin": console.origin} == records["approver"]
    )
    grant, proof = records["approved"]["grant"], records["approved"]["proof"]
    assert grant["proposal"] == hashlib.sha256(shown.encode()).hexdigest()
    assert proof["type"] == "webauthn"
    console.stop()
    cli("export", "--out", project / "ledger.jsonl")
    offline = ("--key", home.first_key.did, "--home", project / "no-home")
    assert cli.json("verify", project / "ledger.jsonl", *offline)["released_by_grant"] == 1

    # A second opinion on the assertion, from a verifier that we did not write.
    _verify_with_the_webauthn_library(records["approver"], grant, proof)


def _verify_with_the_webauthn_library(approver, grant, proof):
    import webauthn
    from webauthn.helpers import bytes_to_base64url as encode

    members = {"authenticatorData": "authenticator_data", "clientDataJSON": "client_data"}
    response = {
        theirs: encode(bytes.fromhex(proof[ours]))
        for theirs, ours in (members | {"signature": "signature"}).items()
    }
    id = encode(bytes.fromhex(approver["credential"]))
    webauthn.verify_authentication_response(
        credential={"id": id, "rawId": id, "type": "public-key", "response": response},
        expected_challenge=hashlib.sha256(
            b"gateseal.grant/1 " + strictjson.canonical(grant)
        ).digest(),
        expected_rp_id=approver["rpId"],
        expected_origin=approver["origin"],
        credential_public_key=bytes.fromhex(approver["public_key"])[-65:],  # the bare P-256 point
        credential_current_sign_count=0,
        require_user_verification=True,
    )


def test_an_assertion_is_good_once_and_for_its_own_proposal(page, device, console, gate, hold, cli):
    hold()
    other = hold("npm publish")
    open_tab(page, "Approvals")
    with page.expect_request("**/tickets/approve") as sent:
        approve_on(page)
    heading(page, "Approved")
    genuine = sent.value.post_data_json
    open_tab(page, "Sessions")
    gate.enforce("Bash", {"command": PUSH})

    console.post("tickets/approve", 400, **genuine)
    [passkey] = cli.json("approver", "list")
    for ticket in (other, hold()):
        shown = console.post("tickets/show", ticket=ticket)
        time.sleep(shown["floor_ms"] / 1000)
        typed = asked_word(shown["question"], shown["text"])
        drafted = console.post(
            "tickets/draft", showing=shown["showing"], typed=typed, approver=passkey["key"]
        )
        refused = console.post("tickets/approve", 403, **genuine | {"draft": drafted["draft"]})
        assert "signed for something else" in refused["error"]
    assert kinds(cli).count("approved") == 1


def test_a_page_without_the_token_or_from_another_origin_gets_nothing(page, console, hold, cli):
    ticket = hold()
    page.goto(console.origin)
    heading(page, "This page needs its link")
    assert "git push" not in page.content()
    page.goto(f"{console.link}&view=approvals")
    page.wait_for_selector(".proposal")

    # A page from another port of localhost, such as an agent's own server.
    with ThreadingHTTPServer(("127.0.0.1", 0), SimpleHTTPRequestHandler) as elsewhere:
        threading.Thread(target=elsewhere.serve_forever, daemon=True).start()
        page.goto(f"http://localhost:{elsewhere.server_port}/")
        elsewhere.shutdown()
    assert page.evaluate("localStorage.length") == 0
    url, body = f"{console.origin}/api/tickets/reject", json.dumps({"ticket": ticket})
    request = {"method": "POST", "headers": console.headers, "body": body}
    send = "([url, request]) => fetch(url, request).then(() => 'answered', () => 'refused')"
    assert page.evaluate(send, [url, request]) == "refused", "not even with the token"
    page.set_content(f'<form method="post" action="{url}"></form>')
    with page.expect_response(url) as posted:
        page.evaluate("document.forms[0].submit()")
    assert posted.value.status == 403
    assert "rejected" not in kinds(cli)


def test_a_stale_link_does_not_replace_a_good_one(page, console, hold):
    hold()
    page.goto(f"{console.link}&view=approvals")
    page.wait_for_selector(".proposal")
    page.goto("about:blank")
    page.goto(f"{console.origin}/#token=stale")
    heading(page, "This page needs its link")
    page.goto("about:blank")

    page.goto(f"{console.origin}/#view=approvals")
    page.wait_for_selector(".proposal")


def test_a_wrong_word_or_an_unverified_user_approves_nothing(page, device, hold, cli):
    hold()
    open_tab(page, "Approvals")
    approve_on(page, word="whatever")
    page.get_by_text("That is not the word").wait_for()
    device("setResponseOverrideBits", isBadUV=True)
    approve_on(page)
    page.get_by_text(re.compile("did not verify its user|passkey was not used")).wait_for()
    assert "lapsed" in kinds(cli)
    assert "approved" not in kinds(cli)

    device("setResponseOverrideBits", isBadUV=False)
    approve_on(page)
    heading(page, "Approved")


def test_a_proposal_is_shown_as_its_exact_bytes_and_can_be_rejected(page, console, gate, hold):
    ticket = hold(HOSTILE)
    page.goto(f"{console.link}&view=approvals")

    assert page.text_content(".proposal") == Desk(Home()).fetch(ticket).proposal.text
    assert page.locator("img").count() == 0
    assert not re.search("[\u202e\x1b]", page.text_content("body"))
    page.fill("[name=message]", "Not before the review")
    page.keyboard.press("Enter")
    heading(page, "Rejected")
    with pytest.raises(Denied, match="Not before the review"):
        gate.enforce("Bash", {"command": HOSTILE})


def test_the_page_follows_what_happens_elsewhere(page, console, hold, cli):
    first, second = hold(), hold("npm publish")
    page.goto(f"{console.link}&view=approvals")
    page.wait_for_selector(".proposal")
    cli("reject", first)
    heading(page, "This ticket is not waiting")
    cli("reject", second)
    page.wait_for_selector(".queue:empty", state="attached")
    hold("git push -f origin master")
    page.locator(".proposal", has_text="origin master").wait_for()

    open_tab(page, "Timeline")
    page.locator(".row", has_text="npm publish").first.wait_for()
    cli("erase", "2-3")
    page.get_by_text("(detail erased)").first.wait_for()
    assert "npm publish" not in page.text_content("main")
    assert verdict_of(page) == "verified"

    console.stop()
    page.get_by_text("This page is not live").wait_for()


def test_a_call_stops_waiting_once_no_page_is_open(page, console, gate):
    page.goto(console.link)
    wait_until(Home().store.has_listener)
    with ThreadPoolExecutor() as agent:
        waiting = agent.submit(gate.enforce, "Bash", {"command": PUSH})
        try:
            page.get_by_role("region", name="Waiting for you").get_by_text(PUSH).click()
            page.get_by_text("Its caller is waiting").wait_for()
        finally:
            page.goto("about:blank")
        assert isinstance(waiting.exception(60), Held)


def test_a_detail_that_went_missing_breaks_the_live_ledger(page, console, hold, gate_home, cli):
    hold()
    with closing(sqlite3.connect(gate_home / "ledger.db")) as database, database:
        database.execute("DELETE FROM details WHERE seq = 2")
    page.goto(console.link)

    [problem] = cli.json("verify", expect=1)["problems"]
    page.get_by_text(f"Broken at record {problem['seq']}: {problem['reason']}").wait_for()


def test_a_passphrase_signs_for_a_passkey_in_the_terminal(page, console, cli):
    enrol("owner")
    add_authenticator(page)
    page.goto(console.link)
    create_passkey(page, "laptop")
    command = page.text_content(".pending .block").split(" ")
    assert len(cli.json("approver", "list")) == 1
    assert "No approver is waiting" in cli("approver", "accept", "0000", expect=2).stderr

    with Terminal(*command[1:]) as terminal:
        terminal.answer("Passphrase:", PASSPHRASE)
    page.get_by_text("laptop is enrolled").wait_for()
    assert len(cli.json("approver", "list")) == 2
    assert len(cli.json("verify")["approvers_on_trust"]) == 1


def accept_code(page, code, name):
    page.get_by_label("Its code").fill(code)
    page.get_by_role("button", name="Continue").click()
    page.get_by_role("button", name="Sign with an enrolled passkey").click()
    page.get_by_text(f"{name} is enrolled").wait_for()


def test_a_passkey_signs_for_adding_and_removing_a_passphrase(page, device, cli):
    with Terminal("approver", "add", "owner") as terminal:
        terminal.choose_passphrase()
    assert len(cli.json("approver", "list")) == 1
    accept_code(page, terminal.screen.split()[-1], "owner")

    page.get_by_role("button", name="Remove owner").click()
    page.get_by_role("button", name="Sign with an enrolled passkey").click()
    page.get_by_text("owner is removed").wait_for()
    assert [each["name"] for each in cli.json("approver", "list")] == ["laptop"]
    assert len(cli.json("verify")["approvers_on_trust"]) == 1


def test_a_phone_approves_through_the_users_own_proxy(new_page, gate, hold, cli, tmp_path):
    laptop, phone = new_page(), new_page(PHONE)
    with (
        TlsProxy(PROXIED_HOST, tmp_path) as proxy,
        RunningConsole("--origin", proxy.origin) as console,
    ):
        proxy.target = console.port
        for page, link, name in zip(
            (laptop, phone), console.links, ("laptop", "phone"), strict=True
        ):
            add_authenticator(page)
            page.goto(link)
            create_passkey(page, name)
            page.wait_for_selector(".roster")
        accept_code(laptop, phone.text_content(".pending .block").split(" ")[-1], "phone")
        phone.get_by_text("phone is enrolled").wait_for()

        hold("npm publish")
        phone.goto("about:blank")
        phone.goto(f"{proxy.origin}/#ticket={hold()}")
        assert PUSH in approve_on(phone)
        heading(phone, "Approved")
        for view in (
            "Overview",
            "Approvals",
            "Timeline",
            "Sessions",
            "Policy",
            "Approvers",
            "Verification",
        ):
            open_tab(phone, view)
            heading(phone, view)
            assert phone.evaluate("document.documentElement.scrollWidth <= innerWidth"), view

    gate.enforce("Bash", {"command": PUSH})
    assert cli.json("verify")["released_by_grant"] == 1


def test_the_studio_marks_errors_tries_replays_and_saves(page, device, gate, gate_home, cli):
    gate.enforce("Bash", {"command": "make docs"})
    gate.enforce("Bash", {"command": "ls"})
    edit = 'extends = "coding"\n[rules.no-make]\ndecision = "deny"\nwen = { program = "make" }'
    open_tab(page, "Policy")
    page.get_by_text("Valid:").wait_for()

    page.fill("textarea", edit)
    assert 'Did you mean "when"?' in page.text_content(".line.error:nth-child(4) .tip")
    assert page.get_by_role("button", name="Save").is_disabled()

    page.fill("textarea", edit := edit.replace("wen", "when"))
    page.get_by_text("1 of 2 past actions would be decided differently").wait_for()
    assert "make docs" in page.text_content(".changes")
    page.get_by_label("Command or action").fill('{"tool": "Bash", "input": {"command": "make"}}')
    page.get_by_text("It would be refused").wait_for()
    assert "no-make" in page.text_content(".result:has(.decision)")

    page.get_by_role("button", name="Save").click()
    page.wait_for_selector(".proposal")
    assert "no-make" not in (gate_home / "policy.toml").read_text()
    approve_on(page)
    page.get_by_text("Saved and sealed").wait_for()
    assert (gate_home / "policy.toml").read_text() == edit
    assert cli.json("verify")["released_by_grant"] == 1


def test_a_long_ledger_is_replayed_only_on_request(page, console, gate):
    gate.enforce("Bash", {"command": "make docs"})
    with Home().writer.entry() as entry:
        for _ in range(1000):
            entry._append("note", {})
    asked = []
    page.on("request", lambda request: asked.append(request.url.rpartition("/")[2]))
    page.goto(f"{console.link}&view=policy")
    page.get_by_text("Valid:").wait_for()

    page.fill("textarea", "default = ")
    page.wait_for_selector(".problem")
    page.fill("textarea", 'default = "deny"')
    page.get_by_text("Valid:").wait_for()
    page.get_by_role("button", name="Replay 1,003 records").click()

    page.get_by_text("1 of 1 past action would be decided differently").wait_for()
    assert asked.count("replay") == 1


def write(gate, path):
    return gate.enforce("Write", {"file_path": str(path), "content": "one\ntwo\n"})


def held_write(gate, path):
    return held_at_once(gate, "Write", {"file_path": str(path), "content": "one\ntwo\n"})


def test_a_replay_counts_a_hold_and_its_release_as_one_action(
    page, console, gate, approver, user_home
):
    file = repository(user_home / "lib") / "a"
    for _ in range(2):
        ticket = held_write(gate, file)
        exception = approver.desk.fetch(ticket).ticket.exception
        approver.approve(ticket)
        write(gate, file)
    for number in range(5):
        gate.enforce("Bash", {"command": f"echo {number}"})
    page.goto(f"{console.link}&view=policy")
    page.get_by_text("None of 7 past actions").wait_for()

    page.fill("textarea", f"{page.input_value('textarea')}\n{exception}")
    page.get_by_text("2 of 7 past actions").wait_for()


def test_a_waiver_is_signed_as_shown_used_listed_and_revoked(page, device, gate, cli, user_home):
    lib = repository(user_home / "lib")
    (lib / "a").write_text("one\nold\n")
    held_write(gate, lib / "a")
    held_write(gate, lib / "b")
    open_tab(page, "Approvals")
    assert f"TargetWrite {lib}/a" in page.text_content(".briefing")
    assert page.text_content(".difference [data-role=removed]") == "-old\n"
    page.get_by_label("With a waiver for this project").check()
    words = page.text_content(".scopes label:has(:checked) .muted")
    assert f"writing anything in {lib} " in words
    approve_on(page)
    page.get_by_text("Signed waiver").wait_for()

    [waiver] = cli.json("waiver", "list")
    assert waiver["words"] == words
    write(gate, lib / "a")
    released = write(gate, lib / "c").seq
    assert words in page.get_by_role("list", name="Waivers").text_content()
    page.get_by_role("button", name="Revoke").click()
    page.get_by_text(f"Revoked {waiver['id']}").wait_for()
    open_tab(page, "Timeline")
    held_write(gate, lib / "d")
    assert cli.json("verify")["ok"]

    page.get_by_label("Every record").check()
    seqs = {record["kind"]: record["seq"] for record in cli.records()}
    for seq, told in (
        (released, f"Waiver {waiver['id']} was signed by laptop with a passkey"),
        (seqs["withdrawn"], "It needed no answer: it is now allowed without asking."),
        (seqs["revoked"], "It was revoked."),
        (seqs["waiver"], words),
    ):
        page.click(f"[data-focus=row-{seq}]")
        page.locator(".story").get_by_text(told).wait_for()
        page.keyboard.press("Escape")


def test_a_grant_can_wait_and_a_waiver_in_other_words_is_not_signed(page, device, hold, cli):
    def reword(route):
        shown = route.fetch().json()
        route.fulfill(json=shown | {"waivers": {"project": "Nothing much."}})

    hold()
    page.route("**/tickets/show", reword, times=1)
    page.set_viewport_size(PHONE)
    open_tab(page, "Approvals")
    page.get_by_label("With a waiver for this project").check()
    approve_on(page)
    page.get_by_text("The waiver is not the one that you were shown").wait_for()
    assert "approved" not in kinds(cli)

    page.get_by_label("To be used within").select_option("12 h")
    assert page.evaluate("document.documentElement.scrollWidth") <= PHONE["width"]
    approve_on(page)
    page.get_by_text("good for one run, within 12 h").wait_for()
    grant = cli.records()[-1]["data"]["grant"]
    assert parse_time(grant["expires"]) - parse_time(grant["issued"]) == 12 * HOUR


def test_a_save_outlasts_its_page_can_be_cancelled_and_follows_the_disk(page, device, gate_home):
    def save(text):
        page.fill("textarea", text)
        page.get_by_role("button", name="Save").click()
        page.wait_for_selector(".proposal")

    file, edit = gate_home / "policy.toml", 'extends = "read-only"\n'
    open_tab(page, "Policy")
    page.get_by_text("Valid:").wait_for()
    save(edit)
    page.reload()
    page.get_by_role("button", name="Cancel").click()
    page.get_by_text("Nothing was changed").wait_for()
    assert page.input_value("textarea") == edit != file.read_text()
    assert Desk(Home()).pending() == []

    save(edit)
    open_tab(page, "Approvals")
    page.reload()
    approve_on(page)
    page.get_by_text("Saved and sealed").wait_for()
    assert file.read_text() == edit

    open_tab(page, "Policy")
    page.get_by_text("Valid:").wait_for()
    file.write_text('extends = "coding" # by hand\n')
    wait_until(lambda: "by hand" in page.input_value("textarea"))
    page.fill("textarea", edit)
    file.write_text('extends = "coding" # again\n')
    page.get_by_text("The file has changed on disk").wait_for()
    assert page.input_value("textarea") == edit


def test_a_slip_or_a_failed_request_loses_nothing_and_the_answer_names_its_ticket(
    page, device, hold, project
):
    hold(session="first")
    hold(session="second")
    hold("npm publish")
    page.set_viewport_size(PHONE)
    open_tab(page, "Approvals")
    card = page.locator(".queue a", has_text="2 sessions").text_content()
    for told in (f"Project{project}", f"Target{PUSH}", "Effect", "Rulegit-", "first, second"):
        assert told in card
    assert page.evaluate(
        "(queue => queue.scrollWidth <= queue.clientWidth)(document.querySelector('.queue'))"
    )
    page.get_by_text("2 sessions have asked for this").wait_for()

    page.fill("[name=message]", "Half a thought")
    approve_on(page, word="whatever")
    page.get_by_text("That is not the word").wait_for()
    page.route("**/api/tickets/*", lambda route: route.abort())
    approve_on(page)
    page.get_by_text("cannot be reached").wait_for()
    page.unroute("**/api/tickets/*")
    page.get_by_role("button", name="Try again").click()
    page.wait_for_selector(".proposal")
    assert page.input_value("[name=message]") == "Half a thought"

    approve_on(page)
    heading(page, "Approved")
    assert PUSH in page.text_content(".answered")
    # In one step, since the queue is being drawn again.
    page.wait_for_function(
        """() => document.querySelector(".answered")?.getBoundingClientRect().y
            < document.querySelector(".queue a")?.getBoundingClientRect().y"""
    )


def test_a_second_device_makes_one_passkey_and_signs_with_its_own(
    page, device, new_page, console, hold
):
    second = new_page()
    authenticator = add_authenticator(second)
    second.goto(f"{console.link}&view=approvers")
    second.get_by_label("A name for it").fill("tablet")
    second.get_by_role("button", name="Create passkey").dblclick()
    accept_code(page, second.text_content(".pending .block").split(" ")[-1], "tablet")
    second.get_by_text("tablet is enrolled").wait_for()
    assert len(authenticator("getCredentials")["credentials"]) == 1

    hold()
    open_tab(second, "Approvals")
    assert second.get_by_label("Sign as").input_value() == "tablet"
    second.get_by_label("Sign as").select_option("laptop")
    approve_on(second)
    second.get_by_text("The passkey was not used").wait_for()
    second.get_by_label("Sign as").select_option("tablet")
    approve_on(second)
    heading(second, "Approved")


def test_a_console_restarted_on_another_home_raises_no_alarm(page, console, user_home):
    page.goto(f"{console.link}&view=timeline")
    assert verdict_of(page) == "verified"
    console.stop()
    other = Home(user_home / "other").ensure()
    with RunningConsole("--home", other.path, "--port", console.port) as restarted:
        page.goto(f"{restarted.link}&view=verification")
        page.get_by_text(other.ledger).wait_for()
        assert verdict_of(page) == "verified"
        assert "key=" not in page.url


def test_an_undo_is_signed_for_and_does_only_what_was_shown(page, device, project, cli):
    def ask_for_an_undo():
        page.get_by_role("button", name="Plan an undo").click()
        assert f"revert {notes}" in page.text_content(".undoing .block")
        page.get_by_role("button", name="Undo", exact=True).click()
        page.wait_for_selector(".proposal")

    token = "ghp_" + "aB3dE6gH9jK2mN5pQ8sT1vW4yZ7cF0hJ3kL6"
    (notes := repository(project) / "notes.txt").write_text("old\n")
    Agent(project).script(f"echo new > notes.txt; echo {token} > added.txt")
    open_tab(page, "Overview")
    page.get_by_role("link", name="Diffs and undo").click()
    assert page.text_content(".difference [data-role=removed]") == "-old\n"
    assert token not in page.text_content("main")

    ask_for_an_undo()
    notes.write_text("by hand\n")
    approve_on(page)
    page.locator(".undoing > .notice", has_text="have changed since you asked").wait_for()
    assert (project / "added.txt").exists()

    notes.write_text("new\n")
    ask_for_an_undo()
    assert notes.read_text() == "new\n"
    approve_on(page)
    page.locator(".undoing > .notice", has_text="Undone and sealed").wait_for()
    assert notes.read_text() == "old\n"
    assert not (project / "added.txt").exists()
    assert kinds(cli).count("undone") == 1
    assert cli.json("verify")["released_by_grant"] == 2


def test_an_undo_can_be_of_one_file_and_overwrite_a_later_edit(page, device, project, cli):
    (notes := repository(project) / "notes.txt").write_text("old\n")
    Agent(project).script("echo new > notes.txt; echo more > added.txt")
    notes.write_text("by hand\n")
    open_tab(page, "Overview")
    page.get_by_role("link", name="Diffs and undo").click()

    page.locator(".file", has_text="notes.txt").get_by_role("button").click()
    page.get_by_role("button", name="Undo, and overwrite them").click()
    assert "overwrites_later_edits" in page.text_content(".proposal")
    approve_on(page)

    page.locator(".undoing > .notice", has_text="Undone and sealed").wait_for()
    assert (notes.read_text(), (project / "added.txt").exists()) == ("old\n", True)
    assert "by force" in cli("log").stdout


def test_a_new_contract_starts_from_the_template(page, gate, project, cli):
    file = project / "contracts" / "support-bot.json"
    with RunningConsole("--policy", str(file)) as console:
        page.goto(f"{console.link}&view=policy")
        page.get_by_text("Valid:").wait_for()
        template = page.input_value("textarea")
        assert not file.exists()

        page.get_by_role("button", name="Save").click()
        page.get_by_text("Saved and sealed").wait_for()
        page.fill("textarea", "{")
        page.once("dialog", lambda dialog: dialog.accept())
        page.get_by_role("button", name="Template").click()
        assert page.input_value("textarea") == template == file.read_text()

    assert '"agent_id": "support-bot"' in template
    assert "policy" in kinds(cli)
    cli("check", "--policy", file, "--action", '{"tool_name": "execute_code"}', expect=3)


def test_an_open_page_follows_the_ledger_across_an_archive(page, console, gate, cli):
    gate.enforce("Bash", {"command": "echo earlier"})
    page.goto(console.link)
    open_tab(page, "Timeline")
    page.get_by_text("echo earlier").first.wait_for()
    cli("ledger", "archive", "--before", "0s", "--out", "old.gz")
    page.get_by_text("records in an archive").wait_for()
    gate.enforce("Bash", {"command": "echo later"})
    page.get_by_text("echo later").first.wait_for()
    page.wait_for_selector("body[data-verdict=verified]")
