"""Putting an agent host, such as Claude Code or Codex, in a role."""
