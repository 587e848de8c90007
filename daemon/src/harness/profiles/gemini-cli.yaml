# Gemini CLI 0.72.0.
commands: [gemini]
folders:
  user: ["${GEMINI_CLI_HOME:-~}/.agents/skills", "${GEMINI_CLI_HOME:-~}/.gemini/skills"]
  project: [.gemini/skills, .agents/skills]
  other:
    bundled: ["${PROGRAM_FOLDER}/builtin"]
    plugin: ["${GEMINI_CLI_HOME:-~}/.gemini/extensions"]
serving: { mend: true }
catalog:
  entry: |2
      <skill>
        <name>{name}</name>
        <description>{description}</description>
        <location>{path}</location>
      </skill>
rules:
  loads:
    - { by: tool, shows: read, trigger: model }
    - { by: harness, shows: read, trigger: unknown }
    - { by: harness, shows: listing, trigger: unknown }
  hook_sees_loads: true
  discovers: true
setup:
  hook:
    # An extension, because its system settings must belong to root.
    files:
      gemini-extension.json: '{"name": "lockmount", "version": "1.0.0"}'
      hooks/hooks.json: '{"hooks": {{ hooks | json }} }'
    entry_in: ${GEMINI_CLI_HOME:-~}/.gemini/extensions
  preload:
    files:
      gemini-extension.json: '{"name": "lockmount", "version": "1.0.0"}'
      GEMINI.md: "{{ text }}"
    entry_in: ${GEMINI_CLI_HOME:-~}/.gemini/extensions
  imports:
    files:
      gemini-extension.json: '{"name": "lockmount", "version": "1.0.0"}'
    entry_in: ${GEMINI_CLI_HOME:-~}/.gemini/extensions
hook:
  events:
    SessionStart:
      rules:
        - { send: hello }
        - { send: begun, match: { source: startup|clear }, call: session_id }
        - { send: resumed, match: { source: resume|fork|branch }, call: session_id }
    BeforeAgent:
      rules: [{ send: turn }]
      tell: { hookSpecificOutput: { hookEventName: BeforeAgent, additionalContext: "{text}" } }
    BeforeTool:
      matcher: activate_skill
      refuse:
        rule: { send: load, when: { tool_name: activate_skill }, skill: tool_input.name }
        reply: { decision: deny, reason: "{text}" }
    AfterTool:
      tell: { hookSpecificOutput: { hookEventName: AfterTool, additionalContext: "{text}" } }
      rules:
        # A person's load looks the same, and is told by its place among the turns.
        - send: load
          when: { tool_name: activate_skill, tool_response.error: null }
          skill: tool_input.name
        - send: read
          when: { tool_name: read_file, tool_response.error: null }
          file: tool_input.file_path
    AfterAgent: { rules: [{ send: idle }] }
  transcript:
    files: [transcript_path]
    time: timestamp
    containing: ['"status":"error"']
    rules:
      - send: missing
        each: toolCalls
        when: { name: activate_skill, status: error }
        match: { resultDisplay: allowed values|not found }
        skill: args.name
