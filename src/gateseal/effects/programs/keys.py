"""Programs that make and use keys."""

from gateseal.effects import values
from gateseal.effects.programs.arguments import Arguments
from gateseal.effects.programs.call import Call


def generate(call: Call, arguments: Arguments) -> None:
    if arguments.has("--help", "-?"):
        return
    call.write(arguments.value("-f") or f"{call.home}/.ssh/id_{arguments.value('-t') or 'ed25519'}")


def openssl(call: Call, arguments: Arguments) -> None:
    """Taking the public half of a key, or checking it, does not reveal it."""
    if arguments.has("-text") or not arguments.has("-pubout", "-noout"):
        for path in arguments.values("-in"):
            call.read(path)
    if address := arguments.value("-connect"):
        sending = not values.is_literal(call.input.text or "")
        call.found.reach(values.shown(address.partition(":")[0]), sending=sending)
        call.printed = values.DOWNLOADED
