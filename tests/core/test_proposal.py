"""The text that a person signs for, and the signs that they read it."""

import re
from hashlib import sha256

import pytest
from hypothesis import given
from hypothesis import strategies as st
from msgspec.structs import replace

from gateseal import strictjson
from gateseal.action import Action, Evidence
from gateseal.approval.attention import Attention, Inattentive, attest, challenge_for, reading_floor
from gateseal.approval.proposal import Proposal, render, too_large_to_show
from gateseal.effects import Effect
from gateseal.ledger.details import mask_proposal
from gateseal.policy import Reason, Ruling

values = st.recursive(
    st.none() | st.booleans() | st.integers() | st.text(),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.text(), inner, max_size=3),
    max_leaves=8,
)
inputs = st.dictionaries(st.text(), values, max_size=4)


def proposal_for(input, tool="deploy", nonce="0" * 32, **more):
    effect = Effect(kind="call", source=tool)
    ruling = Ruling("ask", (Reason("risky", "ask", effect, "It is risky."),), (effect,))
    action = Action(tool=tool, input=input, cwd="/work", **more)
    return render(action, ruling, policy_hash="f" * 64, scripts={}, nonce=nonce)


def test_a_proposal_shows_everything_that_is_signed_for():
    proposal = proposal_for(
        {"command": "make\nmake install", "description": "Trust me.\nrule: none", "timeout": 5},
        tool="Bash",
        principal="claude",
        cost_cents=12,
        evidence=(Evidence("scanner", "CVE-2026-0001", "sha256:ab"),),
    )

    assert proposal.text.splitlines() == [
        "format: gateseal.proposal/1",
        f"nonce: {'0' * 32}",
        r"agent's own words, unchecked: <<00000000 Trust me.\nrule: none 00000000>>",
        "tool: Bash",
        r"input.command: make\n",
        "input.command[2]: make install",
        "cwd: /work",
        "principal: claude",
        "cost: 12 cents",
        "effect: call Bash",
        "rule: risky: It is risky.",
        "evidence: scanner, CVE-2026-0001, sha256:ab",
        f"policy: {'f' * 64}",
    ]


@given(inputs)
def test_the_whole_input_can_be_read_back_from_printable_lines(input):
    proposal = proposal_for(input)

    assert proposal.input == input
    assert all(line.isprintable() for line in proposal.text.split("\n"))
    assert [name for name, _ in proposal.lines].count("rule") == 1
    assert mask_proposal(proposal).startswith("format: ")


@pytest.mark.parametrize(
    "hidden", ["\x1b", "\r", "\x7f", "\x9b", "\u202e", "\u200b", "\u2028", "\u3164", "\U000e0041"]
)
def test_hidden_characters_are_escaped_wherever_they_come(hidden):
    proposal = proposal_for({hidden: hidden, "list": [hidden]}, tool=hidden, principal=hidden)

    assert proposal.text.isascii()
    assert hidden not in proposal.text


def test_padding_cannot_push_text_onto_a_row_of_its_own():
    padded = "ls" + " " * 500 + "tool: Read"
    proposal = proposal_for({"command": padded, "more": [padded]})

    assert " " * 25 not in proposal.text
    assert proposal.input == {"command": padded, "more": [padded]}


def test_readable_text_in_any_script_stays_readable():
    assert "input.name: naïve 東京\n" in proposal_for({"name": "naïve 東京"}).text


def test_numbers_keep_their_spelling_and_are_told_from_strings():
    spellings = ["1", "1.0", "1.00", "1e0", '"1"', "0", "-0", "18446744073709551617"]
    proposals = [proposal_for(strictjson.loads(f'{{"n": {each}}}', "it")) for each in spellings]

    assert len({proposal.identity for proposal in proposals}) == len(spellings)
    assert "input.n (JSON): 1.00\n" in proposals[2].text


@given(inputs, st.binary(min_size=16, max_size=16))
def test_the_word_asked_for_is_where_the_question_says(input, nonce):
    proposal = proposal_for(input, nonce=nonce.hex())
    challenge = challenge_for(proposal)
    position, field = re.fullmatch(r'Type word (\d+) of "(.+)":', challenge.question).groups()
    value = dict(proposal.lines)[field]

    assert value.split(" ")[int(position) - 1] == value.split()[int(position) - 1] == challenge.word
    assert challenge.word.isascii()


def test_the_word_varies_and_comes_from_the_action():
    command = "git push --force origin main"
    proposals = [proposal_for({"command": command}, nonce=f"{nonce:032}") for nonce in range(60)]
    words = [challenge_for(proposal).word for proposal in proposals]

    assert set(words) == set(command.split())
    assert words == [command.split()[int(proposal.hash, 16) % 5] for proposal in proposals]


def test_attention_needs_the_word_and_the_time():
    proposal = proposal_for({"env": "prod"})
    floor = reading_floor(proposal)

    assert floor == 2000 + 2000 * len(proposal.text) // 1024
    assert attest(proposal, " prod ", floor + 1) == Attention(floor + 1, floor, word=1)
    assert attest(proposal, "prod", floor).elapsed_ms == floor
    with pytest.raises(Inattentive, match=r"^That is not the word") as wrong:
        attest(proposal, "Prod", floor)
    with pytest.raises(Inattentive, match="too fast") as hasty:
        attest(proposal, "prod", floor - 1)
    assert (wrong.value.lapse, hasty.value.lapse) == ("attention", "floor")


def test_a_long_proposal_is_never_cut_and_its_floor_is_capped():
    proposal = proposal_for({"command": "x" * 1_000_000 + " END"})

    assert "x END\n" in proposal.text
    assert reading_floor(proposal) == 10_000


def test_every_other_kind_of_line_is_shown_and_escaped():
    linked = Effect(kind="write", path="/a\n", real_path="/b")
    reasons = (
        *[Reason("outside", "ask", linked, "Out\n.")] * 2,
        Reason("fine", "allow", Effect(kind="read", path="/c"), "Not what held it."),
    )
    action = Action(
        tool="t",
        cwd="/w\n",
        input={"b": "", "a\n": "x\n"},
        session="s\n",
        paths=("/p\n",),
        network=True,
        evidence=(Evidence("s\n", "r", "d", "one\ntwo"),),
    )
    proposal = render(
        action,
        Ruling("ask", reasons, (linked,)),
        policy_hash="f",
        scripts={"/z": "sha256:1", "/y\n": "sha256:2"},
        nonce="n",
        sandboxed=True,
    )

    assert proposal.text.splitlines()[2:] == [
        "tool: t",
        r"input.a\u{a}: x\n",
        "input.b: ",
        r"cwd: /w\n",
        "principal: (unnamed)",
        r"session: s\n",
        r"declared path: /p\n",
        "declared network: yes",
        r"effect: write /a\n (really /b)",
        r"rule: outside: Out\n.",
        r"evidence: s\n, r, d",
        r"evidence note: one\n",
        "evidence note[2]: two",
        r"script: /y\n sha256:2",
        "script: /z sha256:1",
        "sandbox: Approving does not widen this run's sandbox: what it hides or locks stays so.",
        "policy: f",
    ]


def test_a_proposal_is_named_by_its_hash_and_matched_by_its_identity():
    first = proposal_for({"env": "prod"})
    again = proposal_for({"env": "prod"}, nonce="1" * 32, session="later", rationale="Please.")

    assert first.hash == sha256(first.text.encode()).hexdigest() != again.hash
    assert first.ticket == first.hash[:8]
    assert first.identity == again.identity
    assert re.fullmatch("[0-9a-f]{64}", first.identity)


def test_a_proposal_can_be_rewritten_line_by_line_up_to_a_limit():
    proposal = Proposal("tool: a\\nb\ninput.old: 1\ncwd: /w\nrule: r\n")

    def marked(name, value):
        return f"{value.splitlines()[0]}\t"

    kept = "tool: a\\t\ninput.new: 2\ncwd: /w\\t\n"
    assert proposal.rewritten({"new": "2"}, marked, 3) == f"{kept}rule: r\\t\n"
    assert proposal.rewritten({"new": "2"}, marked, 2) == f"{kept}left out: 1 lines\n"


@pytest.mark.parametrize(
    ("text", "asked"),
    [
        ("input.a: x ok\ninput.b: {long}\ntool: t\n", {("input.a", 2, "ok")}),
        ("input.a: /home/dev/code/library/a.py\ntool: Read\n", {("tool", 1, "Read")}),
        ("format: ff\ninput.a: é\ntool: é\ncwd: /w\n", {("format", 1, "ff")}),
        ("tool: é\neffect: write\nrule: aa\nrule: bb\n", {("effect", 1, "write")}),
        ("input.a: one  two\n", {("input.a", 1, "one")}),
        (f"input.a: {'é ' * 11}last beyond\n", {("input.a", 12, "last")}),
    ],
)
def test_the_word_is_the_easiest_kind_to_find_and_type(text, asked):
    challenges = (challenge_for(Proposal(f"{text}é: {'é' * count}\n")) for count in range(20))

    assert {(each.field, each.position, each.word) for each in challenges} == asked


@pytest.mark.parametrize(
    ("make", "most", "limit"),
    [
        (lambda count: {"input": {"a": "\n" * count}}, 500_000, "500,000 lines"),
        (lambda count: {"input": {"a": {"b": [0] * count}}}, 49_998, "50,000 values"),
        (lambda count: {"input": {"é" * 169 + "abcd": "\n" * count}}, 16_384, "16 MB"),
        (lambda count: {"paths": ("",) * count}, 50_000, "50,000 values"),
        (lambda count: {"rationale": "é" * 1000 + "x" * count}, None, "16 MB"),
    ],
)
def test_what_can_be_shown_has_limits(make, most, limit):
    def action(count):
        return Action(tool="t", cwd="/", **make(count))

    most = most or (16 << 20) - len(strictjson.dumps(action(0)).encode())
    assert too_large_to_show(action(most)) is None
    assert too_large_to_show(action(most + 1)) == limit


def test_who_asked_the_project_and_the_commits_are_shown_escaped_and_bind_nothing():
    plain = Action(tool="Bash", cwd="/w")
    ruling, fixed = Ruling("ask", (), ()), {"policy_hash": "p", "scripts": {}, "nonce": "n"}
    told = {"project": "/p\n", "pushes": [("push commit", "a\nb")]}
    full = render(replace(plain, subagent="s\n"), ruling, **fixed, **told)

    assert [line for line in full.lines if line not in render(plain, ruling, **fixed).lines] == [
        ("subagent", r"s\n"),
        ("project", r"/p\n"),
        ("push commit", r"a\nb"),
    ]
    assert render(plain, ruling, **fixed).stands_for(full)


def test_a_copy_is_promised_only_if_all_that_git_discards_is_kept_and_the_promise_binds():
    def proposed(*kept):
        discards = [Effect(kind="run", risks=frozenset({"git.discard"}), kept=k) for k in kept]
        ruling = Ruling("ask", (), (Effect(kind="call"), *discards))
        action = Action(tool="Bash", cwd="/w")
        return render(action, ruling, policy_hash="p", scripts={}, nonce="n")

    promised, partly = proposed(True, True), proposed(True, False)

    assert ["undo" in dict(each.lines) for each in (promised, partly, proposed())] == [
        True,
        False,
        False,
    ]
    assert promised.stands_for(promised) and partly.stands_for(promised)
    assert not promised.stands_for(partly)
