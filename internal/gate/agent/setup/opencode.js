// Written by "sbx setup opencode", which also replaces and removes this file.
import { spawnSync } from "node:child_process";

const sbx = "SBX_PATH";

// personas holds the agent of each session, such as "plan". Each has rules of its own.
const personas = new Map();

// wrap checks a tool call and rewrites its arguments in place. Throwing blocks the call.
function wrap({ tool, sessionID }, args, directory) {
  const payload = { session_id: sessionID, persona: personas.get(sessionID), cwd: directory, tool_name: tool === "shell" ? "bash" : tool, tool_input: args };
  const hook = spawnSync(sbx, ["hook", "opencode"], { input: JSON.stringify(payload), encoding: "utf8", maxBuffer: 1 << 26 });
  if (hook.status !== 0) throw new Error(hook.stderr || `sbx: the hook failed: ${hook.error ?? hook.signal}`);
  const answer = JSON.parse(hook.stdout).hookSpecificOutput ?? {};
  if ((answer.permissionDecision ?? "allow") !== "allow") throw new Error(answer.permissionDecisionReason);
  if (answer.updatedInput) Object.assign(args, answer.updatedInput);
}

export const SbxPlugin = async ({ directory }) => ({
  "chat.message": async ({ sessionID }, { message }) => void personas.set(sessionID, message.agent),
  "tool.execute.before": async (call, output) => wrap(call, output.args, directory),
});

// OpenCode 1 calls server and OpenCode 2 calls setup. Either skips a plugin
// that lacks its entry, and then runs every command unwrapped.
export default {
  id: "sbx",
  server: SbxPlugin,
  async setup(context) {
    await context.tool.hook("execute.before", (call) => wrap(call, call.input, context.location.directory));
  },
};
