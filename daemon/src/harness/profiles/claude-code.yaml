# Claude Code 2.1.358. It keeps every body in memory, so only its hook sees a load.
commands: [claude]
folders:
  user: ["${CLAUDE_CONFIG_DIR:-~/.claude}/skills"]
  project: [.claude/skills]
  upward: true
  downward: true
  main_checkout: true
  added_by: { --add-dir: [.claude/skills] }
  other:
    administrator: [/etc/claude-code/.claude/skills]
    plugin: ["${CLAUDE_CONFIG_DIR:-~/.claude}/plugins/cache", "${CLAUDE_CODE_PLUGIN_DIRS}/skills"]
serving: { mend: true, manual: frontmatter }
catalog:
  import_entry: "- imported:{name}: {description}\n"
  short_entry: "- {name}\n"
  most_description: 1536
  # 1% of a context of 200,000 tokens.
  budget: 8000
rules:
  loads: [{ by: tool, shows: read, trigger: model }, { by: harness, shows: read, trigger: unknown }]
  mount_sees_loads: false
  hook_sees_loads: true
  discovers: true
  # It reads a file again after a shell has.
  echo_ms: 1000
setup:
  hook:
    # A plugin, because a later `--settings` would replace ours.
    files:
      .claude-plugin/plugin.json: '{"name": "lockmount", "description": "Records the use of skills"}'
      hooks/hooks.json: '{"hooks": {{ hooks | json }} }'
    environment:
      CLAUDE_CODE_PLUGIN_DIRS: { append: "{{ folder }}" }
  preload:
    files: { preload.md: "{{ text }}" }
    # With a snapshot, a resumed conversation would keep the preloads that it began with.
    arguments: [--append-system-prompt-file, "{{ folder }}/preload.md", --system-prompt-snapshot, "off"]
    unless_given: [--append-system-prompt]
  sealed:
    # Its background sessions would run under a daemon that may have been started outside.
    environment:
      CLAUDE_CODE_DISABLE_AGENT_VIEW: { set: "1" }
  imports:
    skills: imported/skills
    files:
      imported/.claude-plugin/plugin.json: '{"name": "imported", "description": "Skills from outside"}'
    environment:
      CLAUDE_CODE_PLUGIN_DIRS: { append: "{{ folder }}/imported" }
hook:
  import_prefix: "imported:"
  events:
    SessionStart:
      rules:
        - { send: hello }
        - { send: begun, match: { source: startup|clear }, call: session_id }
        - { send: resumed, match: { source: resume|fork|branch }, call: session_id }
    UserPromptSubmit:
      tell: { hookSpecificOutput: { hookEventName: UserPromptSubmit, additionalContext: "{text}" } }
      rules:
        - { send: turn }
        - { send: read, match: { prompt: '(?:^|\s)@(?<file>\S*\w)' }, trigger: person, inferred: true }
    UserPromptExpansion:
      refuse:
        rule: { send: load, skill: command_name }
        reply: { decision: block, reason: "{text}" }
      rules:
        - send: load
          when: { expansion_type: slash_command }
          match: { command_source: "Settings$|^plugin$|^bundled$" }
          skill: command_name
          trigger: person
    PreToolUse:
      matcher: Skill
      refuse:
        rule: { send: load, when: { tool_name: Skill }, match: { tool_input.skill: "^[ /]*(?<skill>\\S+)" } }
        reply:
          hookSpecificOutput:
            { hookEventName: PreToolUse, permissionDecision: deny, permissionDecisionReason: "{text}" }
    PostToolUse:
      tell: { hookSpecificOutput: { hookEventName: PostToolUse, additionalContext: "{text}" } }
      rules:
        - send: load
          when: { tool_name: Skill }
          skill: tool_response.commandName
          call: tool_use_id
          trigger: model
        - { send: read, when: { tool_name: Read }, file: tool_input.file_path, trigger: model }
    Stop: { rules: [{ send: idle }] }
    SubagentStop: {}
    SessionEnd: {}
  transcript:
    files: [transcript_path, agent_transcript_path]
    time: timestamp
    containing: ["Unknown skill: ", unknown_command, " is already loaded above", '"name":"Skill"']
    rules:
      - send: missing
        each: message.content
        when: { is_error: true }
        match: { content: '^<tool_use_error>Unknown skill: (?<skill>[^<]+?)(?:\. |<)' }
      - { send: missing, when: { attachment.type: unknown_command_fallback }, skill: attachment.commandName }
      - send: repeat
        when: { isMeta: true }
        match: { message.content: '^Skill /(?<skill>\S+) is already loaded above' }
        call: sourceToolUseID
      - send: nested
        when: { message.content.0.name: Skill }
        skill: message.content.0.input.skill
        call: message.content.0.id
        parent: attributionSkill
