#!/bin/sh
# Written by `gateseal install`. It hands each tool call to Gateseal, and decides nothing.
# HOOKS = {}
exec 2>/dev/null

# Cline names only the workspace, but it starts a hook in the folder where its tools work.
event() {
    printf '{"cwd":"%s","event":' "$(pwd | sed 's/[\\"]/\\&/g')"
    cat
    printf '}'
}

case $0 in *PostToolUse.sh)
    event | /bin/sh -c @PostToolUse@
    exit
esac

# Cline runs the call unless it reads a refusal within 120 s, whatever the hook's exit code.
stop='{"cancel":true,"errorMessage":"The hook of Gateseal failed. Run: gateseal doctor"}'
(
    seconds=0
    while [ $seconds -lt 100 ] && kill -0 $PPID; do
        sleep 1 >/dev/null
        seconds=$((seconds + 1))
    done
    echo "$stop"
    kill $$
) &
watchdog=$!
said=$(event | /bin/sh -c @PreToolUse@ 2>&1)
code=$?
kill $watchdog
answer=$(printf '%s\n' "$said" | tail -n 1)
case $code$answer in
    0*) ;;
    '2{"cancel": '*'}' | '2{"overrideInput": '*'}') printf '%s\n' "$answer" ;;
    *) echo "$stop" ;;
esac
