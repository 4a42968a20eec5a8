"""The policy that a new home starts with."""

STARTER = """\
# Gateseal's policy. A change counts from the next action, and a mistake refuses every action
# until it is corrected, so run `gateseal policy validate` after editing.
#
#   gateseal policy show          the rules in force, and where each came from
#   gateseal check 'COMMAND'      what would happen to a command, and why

version = 1

# Lets everyday work through, asks before what is hard to undo, and denies reading private keys.
# The other presets are "unattended", "read-only" and "ask-everything".
extends = "coding"

# The strictest rule that matches wins, whatever the order. Remove the "# " to use an example.

# [rules.production-data]
# decision = "ask"
# reason = "This touches production data."
# when = { tool = "mcp:postgres/*", input.database = "prod*" }

# [rules.no-deploys]
# decision = "deny"
# reason = "Deploys go through CI."
# when = { program = "make", arguments = "*deploy*" }
# examples = { deny = ["make deploy"], allow = ["make test"] }

## An allow rule never overrides an ask or a deny. To loosen a rule, give it an exception.
# [rules.outside-project]
# unless = { path = "~/code/shared-lib/**" }

## Once a limit is used up, the rule denies.
# [rules.web-search]
# decision = "allow"
# when = { tool = "WebSearch" }
# limit = "100/hour"

## A held action shows on your desktop. With the `notify` extra it can reach you elsewhere too.
# [notify]
# urls = ["ntfys://ntfy.example.com/my-topic"]
"""
