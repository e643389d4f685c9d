package realagent

import (
	"strings"

	"github.com/sbx-run/sbx/integration/internal/mockmodel"
)

type input = mockmodel.Input

// pick returns the agent's own spelling of a call.
func (a *Agent) pick(calls map[Name]mockmodel.Call) mockmodel.Call {
	a.t.Helper()
	call, ok := calls[a.Name]
	if !ok {
		a.t.Fatalf("%s has no such tool", a.Name)
	}
	return call
}

// Shell runs a line with the agent's shell tool.
func (a *Agent) Shell(line string) mockmodel.Call {
	return a.pick(map[Name]mockmodel.Call{
		Claude:   {Tool: "Bash", Input: input{"command": line}},
		Codex:    {Tool: "exec_command", Input: input{"cmd": line, "yield_time_ms": 30000}},
		Gemini:   {Tool: "run_shell_command", Input: input{"command": line}},
		Copilot:  {Tool: "bash", Input: input{"command": line, "description": "a step"}},
		OpenCode: {Tool: "bash", Input: input{"command": line, "description": "a step"}},
	})
}

// Background starts a line in the agent's own way of leaving it running.
// OpenCode has none.
func (a *Agent) Background(line string) mockmodel.Call {
	return a.pick(map[Name]mockmodel.Call{
		Claude:  {Tool: "Bash", Input: input{"command": line, "run_in_background": true}},
		Codex:   {Tool: "exec_command", Input: input{"cmd": line, "yield_time_ms": 250}},
		Gemini:  {Tool: "run_shell_command", Input: input{"command": line, "is_background": true}},
		Copilot: {Tool: "bash", Input: input{"command": line, "description": "a step", "mode": "async"}},
	})
}

// ReadFile reads with the agent's file tool. Codex has one for images only.
func (a *Agent) ReadFile(path string) mockmodel.Call {
	path = a.Path(path)
	return a.pick(map[Name]mockmodel.Call{
		Claude:   {Tool: "Read", Input: input{"file_path": path}},
		Codex:    {Tool: "view_image", Input: input{"path": path}},
		Gemini:   {Tool: "read_file", Input: input{"file_path": path}},
		Copilot:  {Tool: "view", Input: input{"path": path}},
		OpenCode: {Tool: "read", Input: input{"filePath": path}},
	})
}

// WriteFile creates a file with the agent's file tool. content ends in a newline.
func (a *Agent) WriteFile(path, content string) mockmodel.Call {
	path = a.Path(path)
	added := "+" + strings.ReplaceAll(strings.TrimSuffix(content, "\n"), "\n", "\n+")
	return a.pick(map[Name]mockmodel.Call{
		Claude:   {Tool: "Write", Input: input{"file_path": path, "content": content}},
		Codex:    {Tool: "apply_patch", Text: Patch("*** Add File: " + path + "\n" + added)},
		Gemini:   {Tool: "write_file", Input: input{"file_path": path, "content": content}},
		Copilot:  {Tool: "create", Input: input{"path": path, "file_text": content}},
		OpenCode: {Tool: "write", Input: input{"filePath": path, "content": content}},
	})
}

// EditFile replaces one line with the agent's file tool. Claude Code and
// OpenCode must have read the file first.
func (a *Agent) EditFile(path, before, after string) mockmodel.Call {
	path = a.Path(path)
	return a.pick(map[Name]mockmodel.Call{
		Claude:   {Tool: "Edit", Input: input{"file_path": path, "old_string": before, "new_string": after}},
		Codex:    {Tool: "apply_patch", Text: Patch("*** Update File: " + path + "\n@@\n-" + before + "\n+" + after)},
		Gemini:   {Tool: "replace", Input: input{"file_path": path, "old_string": before, "new_string": after, "instruction": "replace it"}},
		Copilot:  {Tool: "edit", Input: input{"path": path, "old_str": before, "new_str": after}},
		OpenCode: {Tool: "edit", Input: input{"filePath": path, "oldString": before, "newString": after}},
	})
}

// Search shows the lines below dir that match. Codex has no such tool, and
// Claude Code has one only if --tools names Grep.
func (a *Agent) Search(pattern, dir string) mockmodel.Call {
	dir = a.Path(dir)
	return a.pick(map[Name]mockmodel.Call{
		Claude:   {Tool: "Grep", Input: input{"pattern": pattern, "path": dir, "output_mode": "content"}},
		Gemini:   {Tool: "grep_search", Input: input{"pattern": pattern, "dir_path": dir}},
		Copilot:  {Tool: "grep", Input: input{"pattern": pattern, "paths": dir, "output_mode": "content"}},
		OpenCode: {Tool: "grep", Input: input{"pattern": pattern, "path": dir}},
	})
}

// Fetch gets a page with the agent's own tool. Codex has none.
func (a *Agent) Fetch(url string) mockmodel.Call {
	return a.pick(map[Name]mockmodel.Call{
		Claude:   {Tool: "WebFetch", Input: input{"url": url, "prompt": "quote it"}},
		Gemini:   {Tool: "web_fetch", Input: input{"prompt": "quote " + url}},
		Copilot:  {Tool: "web_fetch", Input: input{"url": url}},
		OpenCode: {Tool: "webfetch", Input: input{"url": url, "format": "text"}},
	})
}

// Patch puts hunks in the envelope of Codex's apply_patch.
func Patch(hunks string) string { return "*** Begin Patch\n" + hunks + "\n*** End Patch\n" }
