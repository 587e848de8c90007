# Gemini CLI 0.72.0.
commands: [gemini]
no_session:
  help: [--help, -h]
  options: [--version, -v, --list-extensions, -l, --list-models, --list-sessions]
  # `skills list` shows the session's skills.
  first_subcommands: [
    mcp add, mcp disable, mcp enable, mcp list, mcp remove, hooks migrate, models list,
    gemma logs, gemma setup, gemma start, gemma status, gemma stop,
    extensions config, extensions disable, extensions enable, extensions install, extensions link, extensions list,
    extensions new, extensions uninstall, extensions update, extensions validate,
    skills disable, skills enable, skills install, skills link, skills uninstall]
  groups: [extensions, gemma, hooks, mcp, models, skills]
  leading_flags: [--debug, -d, --yolo, -y, --skip-trust]
  leading_options: [--model, -m, --approval-mode]
  trailing_options: [--, --scope, -s, --transport, -t, --env, -e, --header, -H, --timeout, --trust, --all, --ref,
    --path, --consent, --auto-update, --from-claude, -y]
folders:
  user: ["${GEMINI_CLI_HOME:-~}/.agents/skills", "${GEMINI_CLI_HOME:-~}/.gemini/skills"]
  project: [.gemini/skills, .agents/skills]
  precedence:
    - .agents/skills
    - .gemini/skills
    - ${GEMINI_CLI_HOME:-~}/.agents/skills
    - ${GEMINI_CLI_HOME:-~}/.gemini/skills
  other:
    bundled: ["${PROGRAM_FOLDER}/builtin"]
    plugin: ["${GEMINI_CLI_HOME:-~}/.gemini/extensions"]
serving:
  mend: true
  frontmatter: { needs: [name, description] }
listing:
  settings:
    - ${GEMINI_CLI_SYSTEM_DEFAULTS_PATH:-/etc/gemini-cli/system-defaults.json}
    - ${GEMINI_CLI_HOME:-~}/.gemini/settings.json
    - .gemini/settings.json
    - ${GEMINI_CLI_SYSTEM_SETTINGS_PATH:-/etc/gemini-cli/settings.json}
  off_if: [in_list(skills.disabled), skills.enabled is false or admin.skills.enabled is false]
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
transcripts:
  folder: "${GEMINI_CLI_HOME:-~}/.gemini"
  files: [tmp/*/chats/*.jsonl]
  in: { id: sessionId }
  prompts:
    - { when: { type: user }, text: displayContent }
    - { when: { type: user }, text: content }
  injected: ['^<(session|hook)_context>']
  wrappers: ['(?s)^/(?P<name>[\w:-]+)(?:\s(?P<text>.*))?$']
hook:
  conversation: session_id
  events:
    SessionStart:
      rules:
        - { send: hello }
        - { send: begun, match: { source: startup|clear }, call: session_id }
        - { send: resumed, match: { source: resume|fork|branch }, call: session_id }
    # It also fires before each request, whether or not anything is then compressed.
    PreCompress: { matcher: manual, compacts: { trigger: manual } }
    BeforeAgent:
      task: prompt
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
          lines: { first: tool_input.start_line, last: tool_input.end_line }
        - send: piped
          when: &shell { tool_name: run_shell_command, tool_response.error: null }
          match: &finished { tool_response.llmContent: '^(<untrusted_context>\n)?Output: ' }
          command: tool_input.command
          folder: [tool_input.dir_path, cwd]
          output: tool_response.returnDisplay
        # It gives an exit code only if that is not zero.
        - send: ran
          when: *shell
          match: *finished
          unless: { tool_response.llmContent: '\n(Exit Code|Signal|Error): ' }
          command: tool_input.command
          folder: [tool_input.dir_path, cwd]
          exit: 0
        - send: ran
          when: { tool_name: run_shell_command }
          command: tool_input.command
          folder: [tool_input.dir_path, cwd]
          exit: { field: tool_response.llmContent, pattern: '\nExit Code: (\d+)\nProcess Group PGID: ' }
    AfterAgent: { rules: [{ send: idle }] }
    # It deletes the transcript of a conversation whose every turn was interrupted.
    SessionEnd: {}
  transcript:
    files: [transcript_path]
    time: timestamp
    containing: ['"status":"error"', '"type":"gemini"', Request cancelled.]
    rules:
      - send: missing
        each: toolCalls
        when: { name: activate_skill, status: error }
        match: { resultDisplay: allowed values|not found }
        skill: args.name
      - { send: model, when: { type: gemini }, model: model }
      - { send: sees_tool_errors, when: { type: gemini } }
      - { send: sees_interruptions, when: { type: gemini } }
      # It writes a call again each time that its answer changes.
      - { send: tool_error, each: toolCalls, when: { status: error }, call: id }
      - send: tool_error
        each: toolCalls
        when: { name: run_shell_command, status: success }
        match: { result.0.functionResponse.response.output: '\nExit Code: \d+\nProcess Group PGID: ' }
        call: id
      - { send: interrupted, when: { type: info, content: Request cancelled. } }
      - { send: interrupted, each: toolCalls, when: { status: cancelled } }
unattended:
  arguments: [--skip-trust, --approval-mode, yolo, -p]
  key: GEMINI_API_KEY
  hosts: ["generativelanguage.googleapis.com:443"]
  files:
    .gemini/settings.json: '{"security": {"auth": {"selectedType": "gemini-api-key"}}, "privacy": {"usageStatisticsEnabled": false}}'
  model_option: --model
  stream:
    arguments: [--output-format, stream-json]
    answer: content if type == 'message' and role == 'assistant'
    answers_in_pieces: true
    error: (error.message or status) if type == 'result' and status != 'success'
    ended: type == 'result'
    tool_calls: 1 if type == 'tool_use'
    tokens: stats.total_tokens if type == 'result'
  login:
    files: ["${GEMINI_CLI_HOME:-~}/.gemini/oauth_creds.json"]
    settings:
      - { file: "${GEMINI_CLI_HOME:-~}/.gemini/settings.json", keep: [security.auth, model.name] }
    variables: [GEMINI_API_KEY, GEMINI_MODEL, GOOGLE_GEMINI_BASE_URL, GOOGLE_CLOUD_PROJECT, GOOGLE_CLOUD_LOCATION]
    variable_files: [~/.env, "${GEMINI_CLI_HOME:-~}/.gemini/.env"]
    hosts: ["cloudcode-pa.googleapis.com:443", "oauth2.googleapis.com:443"]
