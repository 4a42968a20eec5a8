// Written by `gateseal install`. It hands each tool call to Gateseal, and decides nothing.
import { spawn } from "node:child_process";

const HOOKS = {};

/** Never rejects. Anything but a clean exit gives a `refusal`. `context` is for the agent. */
function send(name, members, signal) {
  return new Promise((resolve) => {
    const event = JSON.stringify({ hook_event_name: name, ...members });
    const hook = spawn("/bin/sh", ["-c", HOOKS[name][0].command], { signal });
    const said = { stdout: "", stderr: "" };
    for (const stream of ["stdout", "stderr"]) {
      hook[stream].setEncoding("utf8").on("data", (text) => (said[stream] += text));
    }
    hook.on("error", (error) => resolve(failure(error)));
    hook.on("close", (code) => {
      if (code === 0) resolve({ context: contextIn(said.stdout) });
      else resolve(said.stderr.trim() ? { refusal: said.stderr.trim() } : failure("it was killed"));
    });
    hook.stdin.on("error", () => {}).end(event);
  }).catch(failure);
}

function failure(cause) {
  return { refusal: `Gateseal's hook failed (${cause}), so this call is blocked.` };
}

function contextIn(reply) {
  try {
    return JSON.parse(reply).hookSpecificOutput.additionalContext;
  } catch {
    return undefined;
  }
}

function textOf(parts) {
  return (parts ?? []).map((part) => part.text ?? "").join("\n");
}
