# Codex 0.177.3. Its model reads a skill with a shell command, so the mount shows its loads.
commands: [codex]
subcommands: [agents, remote-control]
# A shared background server would be outside the session's namespace.
arguments: [--no-daemon]
remote_control: [--remote, agents, queue, remote-control]
folders:
  user: [~/.agents/skills, "${CODEX_HOME:-~/.codex}/skills"]
  # It unpacks its bundled skills there, and does without them if it cannot.
  written: ${CODEX_HOME:-~/.codex}/skills
  project: [.agents/skills, .codex/skills]
  upward: true
  upward_needs_git: true
  moved_by: [-C, --cd]
  depth: 6
  other:
    administrator: [/etc/codex/skills]
    bundled: ["${CODEX_HOME:-~/.codex}/skills/.system"]
    plugin: ["${CODEX_HOME:-~/.codex}/plugins/cache"]
serving:
  mend: true
  unlist_nested: true
  manual: { file: { path: agents/openai.yaml, key: policy.allow_implicit_invocation } }
catalog:
  entry: "- {name}: (file: r0/{name}/SKILL.md)\n"
  budget: 21000
rules:
  loads: [{ by: tool, shows: read, trigger: model }, { by: harness, shows: read, trigger: person }]
  # It lists the folder once more to watch it, so one read straight after looks like a sweep.
  least_skills: 2
  discovers: true
  own_files: [agents/openai.yaml]
setup:
  hook:
    # Each hook comes with its own hash, so that no other hook becomes trusted.
    arguments:
      - -c
      - >-
        {% set ids = {"SessionStart": "session_start", "UserPromptSubmit": "user_prompt_submit",
        "PostToolUse": "post_tool_use", "Stop": "stop"} -%}
        hooks={
        {%- for event, command in commands | items -%}
        {{ event }}=[{hooks=[{type="command", command={{ command | json }}, timeout=10}]}],
        {%- endfor -%}
        state={
        {%- for event, command in commands | items -%}
        {%- set hook = {"async": false, "command": command, "timeout": 10, "type": "command"} -%}
        "/<session-flags>/config.toml:{{ ids[event] }}:0:0"={trusted_hash="
        {{- {"event_name": ids[event], "hooks": [hook]} | json | sha256 }}"}
        {{- "" if loop.last else "," }}
        {%- endfor -%}
        }}
  preload:
    arguments: [-c, "developer_instructions={{ text | json }}"]
    unless_given: [developer_instructions]
    # The kernel's limit on one argument.
    most_bytes: 130000
hook:
  events:
    SessionStart: { rules: [{ send: hello }] }
    UserPromptSubmit:
      rules: [{ send: turn }]
      tell: { hookSpecificOutput: { hookEventName: UserPromptSubmit, additionalContext: "{text}" } }
    PostToolUse:
      tell: { hookSpecificOutput: { hookEventName: PostToolUse, additionalContext: "{text}" } }
      rules:
        - send: read
          match:
            tool_input.command: '\b(?:cat|nl|bat|sed -n .?1,(?:[2-9]\d|\d{3,})p.?|head -n ?\d{3,})\s[^;&|]*?["'']?(?<file>[^\s"'']+/SKILL\.md)'
          only: unmounted
          trigger: model
          inferred: true
    Stop: { rules: [{ send: idle }] }
  transcript:
    files: [transcript_path]
    time: timestamp
    containing: [<skill>]
    rules:
      - send: load
        when: { type: response_item, payload.role: user }
        match: { payload.content.0.text: '^<skill>\n<name>.*</name>\n<path>(?<file>.*)</path>' }
        trigger: person
