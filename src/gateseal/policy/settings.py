"""The tables of a policy that are not rules. To add one, give `Settings` one more member."""

import re
from typing import Annotated, Literal

from msgspec import Meta, Struct
from msgspec.structs import replace

_Names = tuple[Annotated[str, Meta(min_length=1, max_length=200)], ...]
_Paths = tuple[Annotated[str, Meta(min_length=1, max_length=4096)], ...]
_AbsolutePaths = tuple[Annotated[str, Meta(pattern=r"^(/|~/)", max_length=4096)], ...]
_Ports = Annotated[tuple[Annotated[int, Meta(ge=1, le=65_535)], ...], Meta(max_length=100)]
_SecureUrl = Annotated[
    str,
    Meta(
        pattern=r"^(https://([\w.-]+|\[[0-9a-f:]+\])|http://(localhost|127(\.\d+){3}|\[::1\]))"
        r"(:\d{1,5})?(/[\w.~/-]*)?$",
        max_length=500,
        extra={"must": "start with https://, or http:// for loopback, and have no user or query"},
    ),
]


class ApprovalSettings(Struct, frozen=True, forbid_unknown_fields=True):
    """How held actions are put to a person."""

    grant_seconds: Annotated[int, Meta(ge=1, le=86_400, description="How long a grant lasts.")] = (
        300
    )
    ticket_seconds: Annotated[
        int, Meta(ge=1, le=604_800, description="How long a ticket waits for an answer.")
    ] = 86_400
    longest_grant_seconds: Annotated[
        int, Meta(ge=1, le=86_400, description="The most that `approve --until` can give a grant.")
    ] = 86_400
    waiver_seconds: Annotated[
        int, Meta(ge=0, le=2_592_000, description="The longest waiver. With 0, none counts.")
    ] = 2_592_000
    wait_seconds: Annotated[
        int,
        Meta(ge=0, le=3300, description="How long a held call waits while an approver listens."),
    ] = 600
    budget: Annotated[
        int, Meta(ge=1, le=1000, description="Approvals that one approver may give in an hour.")
    ] = 20
    max_pending: Annotated[
        int, Meta(ge=1, le=1000, description="Open tickets, past which an ask is refused.")
    ] = 200


class NotifySettings(Struct, frozen=True, forbid_unknown_fields=True):
    """Who is told that an action is held."""

    command: Annotated[
        tuple[str, ...],
        Meta(description="A program and its arguments, with {ticket}, {text} and the like."),
    ] = ()
    webhook: (
        Annotated[
            str,
            Meta(
                pattern="^https?://",
                description="A URL that is sent a JSON POST.",
                extra={"must": "start with https:// or http://", "is_secret": True},
            ),
        ]
        | None
    ) = None
    console: (
        Annotated[
            str,
            Meta(
                pattern=r"^https?://[A-Za-z0-9.-]+(:[0-9]+)?/?$",
                description="The console's address, with no token. Notices link to their ticket.",
            ),
        ]
        | None
    ) = None
    desktop: (
        Annotated[bool, Meta(description="Whether to notify the desktop. Yes, without a command.")]
        | None
    ) = None
    urls: Annotated[
        str | tuple[str, ...], Meta(description="Apprise URLs, for Slack, ntfy, mail and others.")
    ] = ()

    @property
    def url_list(self) -> tuple[str, ...]:
        return (self.urls,) if isinstance(self.urls, str) else self.urls

    @property
    def secrets(self) -> tuple[str, ...]:
        return (*self.url_list, *filter(None, [self.webhook]))


def scheme_of(url: str) -> str:
    """All of a destination's URL that may be shown."""
    found = re.match(r"[a-z0-9]{1,20}(?=://)", url)
    return found[0] if found else "unknown"


class CyclesealPolicy(Struct, frozen=True, forbid_unknown_fields=True):
    engines: Annotated[_Names, Meta(description="The only engines that may be launched.")] = (
        "claude",
        "codex",
        "astra",
        "gpt-6-astra",
    )
    permission_modes_allow: Annotated[
        _Names, Meta(description="The only modes that they may be launched in.")
    ] = ("plan", "acceptEdits", "read-only", "workspace-write")
    permission_modes_deny: Annotated[
        _Names, Meta(description="Modes that are refused even if they are listed as allowed.")
    ] = ("bypassPermissions", "danger-full-access")
    deny_flags: Annotated[_Names, Meta(description="Flags that are always refused.")] = (
        "--dangerously-skip-permissions",
        "--yolo",
        "--dangerously-bypass-approvals-and-sandbox",
    )
    require_explicit_mode: Annotated[
        bool, Meta(description="Whether a command that states no mode is refused.")
    ] = True


class LaunchSettings(CyclesealPolicy, frozen=True, forbid_unknown_fields=True):
    """What `gateseal run` may start."""

    allow_flags: Annotated[
        _Names, Meta(description="Unknown or widening flags and settings that are admitted.")
    ] = ()
    allow_environment: Annotated[
        _Names, Meta(description="Variables that may move or widen an engine's settings.")
    ] = ()
    programs: Annotated[
        _AbsolutePaths, Meta(description="If given, path globs that the engine's file must match.")
    ] = ()


class HookSettings(Struct, frozen=True, forbid_unknown_fields=True):
    """What the gate does in an agent host, besides judging its calls."""

    answer_prompts: Annotated[
        bool, Meta(description="Answer the host's own permission prompts for released calls.")
    ] = False
    bring: Annotated[
        bool, Meta(description="Have `gateseal run` bring the hook, if it is not installed.")
    ] = False


class IsolateSettings(Struct, frozen=True, forbid_unknown_fields=True):
    """What `gateseal run --isolate` adds to the boundary that it works out from the rules."""

    write: Annotated[_Paths, Meta(description="More files and folders that are writable.")] = ()
    read: Annotated[
        _Paths, Meta(description="Hidden files and folders to show after all, read-only.")
    ] = ()
    hide: Annotated[_Paths, Meta(description="More files and folders that are hidden.")] = ()
    nested: Annotated[
        bool, Meta(description="Let the engine build sandboxes of its own, as Codex always may.")
    ] = False
    network: Annotated[
        Literal["shared", "policy"],
        Meta(description="With policy, the only way out is a proxy that asks the gate."),
    ] = "shared"
    ports_in: Annotated[
        _Ports, Meta(description="Ports of your own localhost that the sandbox can reach.")
    ] = ()
    ports_out: Annotated[
        _Ports, Meta(description="Ports of the sandbox's localhost that you can reach.")
    ] = ()
    hide_secrets: Annotated[
        bool, Meta(description="Leave variables that look like secrets outside.")
    ] = False
    variables: Annotated[
        _Names, Meta(description="Globs on the names of those that are passed in after all.")
    ] = ()


class CredentialSettings(Struct, frozen=True, forbid_unknown_fields=True):
    """A secret that stays outside the sandbox, and is added to requests for its address."""

    variable: Annotated[
        str,
        Meta(pattern=r"^[A-Za-z_]\w{0,99}$", description="Inside, it holds a stand-in."),
    ]
    url: Annotated[
        _SecureUrl | Annotated[tuple[_SecureUrl, ...], Meta(min_length=1, max_length=20)],
        Meta(description="Where it may be sent. Plain HTTP is only for loopback."),
    ]


class UndoSettings(Struct, frozen=True, forbid_unknown_fields=True, omit_defaults=True):
    """What is kept before an action, so that `gateseal undo` can put it back."""

    enabled: Annotated[bool, Meta(description="Whether anything is kept.")] = True
    leave_out: Annotated[
        tuple[Annotated[str, Meta(pattern=r"^(\*/)?[^/*\x00]+$", max_length=255)], ...],
        Meta(
            description="Folders that can be made again: a NAME, or */NAME for any that holds it."
        ),
    ] = (
        *("node_modules", "__pycache__", "build", "dist", "target", ".tox", ".nox", ".gradle"),
        *(".next", ".nuxt", ".turbo", ".parcel-cache", "*/pyvenv.cfg", "*/CACHEDIR.TAG"),
    )
    file_megabytes: Annotated[
        int, Meta(ge=1, le=1_000_000, description="The largest file that is kept.")
    ] = 256
    store_megabytes: Annotated[
        int, Meta(ge=4, le=10_000_000, description="The most that all copies may take.")
    ] = 4096
    days: Annotated[int, Meta(ge=1, le=3650, description="How long a change can be undone.")] = 14
    projects_for_programs: Annotated[
        bool, Meta(description="Keep as much for `Gate` and the MCP proxy as for a host's hooks.")
    ] = False


class WitnessSettings(Struct, frozen=True, forbid_unknown_fields=True):
    """A witness that speaks C2SP tlog-witness."""

    url: Annotated[
        str,
        Meta(
            pattern=r"^https?://[^\s@?#]+$",
            max_length=2000,
            description="Its address, without /add-checkpoint.",
        ),
    ]
    key: Annotated[
        str,
        Meta(
            pattern=r"^[^\s+]+\+[0-9a-f]{8}\+B[A-P][A-Za-z0-9+/]{42}$",
            max_length=2000,
            description="Its verifier key, as `gateseal witness serve` prints it.",
        ),
    ]


class AnchorSettings(Struct, frozen=True, forbid_unknown_fields=True):
    """Who is sent checkpoints in the background."""

    witnesses: Annotated[tuple[WitnessSettings, ...], Meta(max_length=32)] = ()
    folder: (
        Annotated[
            str,
            Meta(pattern=r"^(/|~/)[^\x00]*$", description="A folder elsewhere, by its full path."),
        ]
        | None
    ) = None
    every_seconds: Annotated[
        int, Meta(ge=1, le=86_400, description="How long a new record may go unanchored.")
    ] = 60


class LedgerSettings(Struct, frozen=True, forbid_unknown_fields=True):
    """What the ledger keeps. Only the home's own policy is heeded."""

    detail_days: (
        Annotated[int, Meta(ge=1, le=36_500, description="Older details are erased, once a day.")]
        | None
    ) = None


class Settings(Struct, frozen=True, forbid_unknown_fields=True):
    approval: ApprovalSettings = ApprovalSettings()
    notify: NotifySettings = NotifySettings()
    hooks: HookSettings = HookSettings()
    launch: LaunchSettings = LaunchSettings()
    isolate: IsolateSettings = IsolateSettings()
    credentials: dict[str, CredentialSettings] = {}
    undo: UndoSettings = UndoSettings()
    anchor: AnchorSettings = AnchorSettings()
    ledger: LedgerSettings = LedgerSettings()

    def without_secrets(self) -> "Settings":
        def masked(url: str) -> str:
            return f"{scheme_of(url)}://[masked]"

        notify = self.notify
        urls, webhook = (
            tuple(map(masked, notify.url_list)),
            notify.webhook and masked(notify.webhook),
        )
        return replace(self, notify=replace(notify, urls=urls, webhook=webhook))
