// Written by "sbx run opencode" at each start.
import { spawnSync } from "node:child_process";

const sbx = "SBX_PATH";

function ask(flags, { tool, sessionID }, args, cwd, more) {
  const payload = { session_id: sessionID, cwd, tool_name: tool === "shell" ? "bash" : tool, tool_input: args, ...more };
  const hook = spawnSync(sbx, ["run-hook", "opencode", ...flags], { input: JSON.stringify(payload), encoding: "utf8", maxBuffer: 1 << 26 });
  if (hook.status !== 0) throw new Error(hook.stderr || `sbx: the hook failed: ${hook.error ?? hook.signal}`);
  return JSON.parse(hook.stdout).hookSpecificOutput ?? {};
}

// Throwing blocks the call.
function check(call, args, cwd) {
  const answer = ask([], call, args, cwd);
  if (answer.permissionDecision) throw new Error(answer.permissionDecisionReason);
}

// OpenCode 1 calls server, and OpenCode 2 calls setup.
export default {
  id: "sbx",
  server: async ({ directory }) => ({
    "tool.execute.before": async (call, { args }) => check(call, args, directory),
    "tool.execute.after": async (call, result) => {
      const error = result.metadata?.exit ? "failed" : "";
      const answer = ask(["--after"], call, call.args, call.args?.workdir ?? directory, { tool_response: result.output, error });
      if (answer.additionalContext) result.output += `\n${answer.additionalContext}`;
    },
  }),
  async setup(context) {
    await context.tool.hook("execute.before", (call) => check(call, call.input, context.location.directory));
  },
};
