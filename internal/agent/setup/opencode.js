// Written by "sbx setup opencode", which also replaces and removes this file.
import { spawnSync } from "node:child_process";

const sbx = "SBX_PATH";

export const SbxPlugin = async ({ directory }) => ({
  "tool.execute.before": async (input, output) => {
    if (input.tool !== "bash") return;
    const payload = { session_id: input.sessionID, cwd: directory, tool_name: "bash", tool_input: output.args };
    const hook = spawnSync(sbx, ["hook", "opencode"], { input: JSON.stringify(payload), encoding: "utf8", maxBuffer: 1 << 26 });
    // Throwing blocks the call.
    if (hook.status !== 0) throw new Error(hook.stderr || `sbx: the hook failed: ${hook.error ?? hook.signal}`);
    const answer = JSON.parse(hook.stdout).hookSpecificOutput;
    if (answer.permissionDecision !== "allow") throw new Error(answer.permissionDecisionReason);
    output.args.command = answer.updatedInput.command;
  },
});
