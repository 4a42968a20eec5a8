"""Another gate's ticket, answered with a passkey in the console."""

import time
from concurrent.futures import ThreadPoolExecutor

from gateseal import Gate
from gateseal.approval.roster import RosterChange
from gateseal.approver.enrolment import change_roster
from gateseal.home import Home
from support.browser import RunningConsole, add_authenticator, approve_on, create_passkey, open_tab
from support.ledgers import RISKY, verified


def test_a_passkey_approves_a_call_that_waits_at_another_gate(database, page, cli, user_home):
    desk, laptop = Home().ensure(), Home(user_home / "laptop").ensure()
    desk.share(database.login("desk", "approver"))
    laptop.share(database.login("laptop"))
    cli("team", "trust", "build-7", laptop.first_key.did)
    with RunningConsole() as console, ThreadPoolExecutor() as agent:
        add_authenticator(page)
        page.goto(console.link)
        create_passkey(page, "phone")
        page.get_by_text("phone is enrolled").wait_for()
        [passkey] = desk.roster().approvers.values()
        change_roster(laptop, RosterChange("added", passkey), "phone")
        open_tab(page, "Approvals")
        while not laptop.store.has_listener():
            time.sleep(0.05)

        waiting = agent.submit(Gate(home=laptop.path).enforce, *RISKY)
        page.get_by_role("heading", name="at build-7").wait_for()
        approve_on(page)
        page.get_by_text("Its own gate will seal the record").wait_for()
        assert waiting.result(60).decision == "allow"
    assert verified(laptop).released_by_grant == 1
