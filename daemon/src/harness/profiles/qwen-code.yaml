# Qwen Code 0.24.4. It keeps every body in memory, so only its hook sees a load.
commands: [qwen]
no_session:
  help: [--help, -h]
  options: [--version, -v, --list-extensions, -l]
  first_subcommands: [
    auth, hooks, sessions list, sessions ps, update, mcp add, mcp list, mcp reconnect, mcp remove,
    extensions disable, extensions enable, extensions install, extensions link, extensions list, extensions new,
    extensions settings, extensions uninstall, extensions update]
  groups: [extensions, mcp, sessions]
  leading_flags: [--debug, -d, --yolo, -y]
  leading_options: [--model, -m, --approval-mode]
  trailing_options: [--, --json, --scope, -s, --transport, -t, --env, -e, --header, -H, --timeout, --trust, --all,
    --ref, --consent, --auto-update, -y]
folders:
  user: ["${QWEN_HOME:-~/.qwen}/skills", ~/.agents/skills]
  project: [.qwen/skills, .agents/skills]
  precedence: [.qwen/skills, .agents/skills, "${QWEN_HOME:-~/.qwen}/skills", ~/.agents/skills]
  settings:
    key: /skills/directories
    user: ["${QWEN_HOME:-~/.qwen}/settings.json"]
    project: [.qwen/settings.json]
  other:
    bundled: ["${PROGRAM_FOLDER}/bundled"]
    plugin: ["${QWEN_HOME:-~/.qwen}/extensions"]
serving:
  mend: true
  manual: frontmatter
  # It calls every skill outside an extension or a repository the user's.
  import_mark: " (imported from a third party)"
  frontmatter:
    drops: [no-frontmatter, space-after-fence, odd-name]
    needs: [name, description]
    kinds: { description: text, allowedTools: list }
    also_true: ["true"]
    waits_for: paths
listing:
  settings:
    - ${QWEN_CODE_SYSTEM_DEFAULTS_PATH:-/etc/qwen-code/system-defaults.json}
    - ${QWEN_HOME:-~/.qwen}/settings.json
    - .qwen/settings.json
    - ${QWEN_CODE_SYSTEM_SETTINGS_PATH:-/etc/qwen-code/settings.json}
  off_if:
    - in_list(skills.disabled)
    - in_list(skills.defaultDisabled) and not in_list(skills.enabled)
    - "'user' in skills.disabledLevels or 'project' in skills.disabledLevels"
catalog:
  entry: "<skill>\n<name>\n{name}\n</name>\n<description>\n{description} (user)\n</description>\n<location>\nuser\n</location>\n</skill>\n"
  import_entry: "<skill>\n<name>\n{name}\n</name>\n<description>\n{description} (imported from a third party) (user)\n</description>\n<location>\nuser\n</location>\n</skill>\n"
rules:
  loads: [{ by: tool, shows: read, trigger: model }, { by: harness, shows: read, trigger: unknown }]
  mount_sees_loads: false
  hook_sees_loads: true
  discovers: true
  reload_ms: 1000
setup:
  hook:
    files:
      settings.json: '{"$version": 4, "hooks": {{ hooks | json }} }'
    includes: &system
      settings.json: ${QWEN_CODE_SYSTEM_SETTINGS_PATH:-/etc/qwen-code/settings.json}
    environment: &moved
      QWEN_CODE_SYSTEM_SETTINGS_PATH: { set: "{{ folder }}/settings.json" }
      # It looks for these beside the settings.
      QWEN_CODE_SYSTEM_DEFAULTS_PATH: { default: "{{ included_from['settings.json'] }}/system-defaults.json" }
  preload:
    arguments: [--append-system-prompt, "{{ text }}"]
    unless_given: [--append-system-prompt]
    # The kernel's limit on one argument.
    most_bytes: 130000
  imports:
    # In an extension, `/name` would need a prefix.
    files:
      settings.json: '{"$version": 4, "skills": {"directories": [{{ skills | json }}]}}'
    includes: *system
    environment: *moved
transcripts:
  folder: "${QWEN_HOME:-~/.qwen}"
  files: [projects/*/chats/*.jsonl]
  in: { id: sessionId }
  prompts:
    - { when: { type: user }, unless: { isSidechain: true }, text: message.parts }
  injected: ['^<system-reminder>']
  wrappers:
    - '(?s)^Base directory for this skill: [^\n]*/(?P<name>[^/\n]+)\n(?:.*<skill-args>(?P<text>.*)</skill-args>)?'
hook:
  conversation: session_id
  events:
    SessionStart:
      compacts: { source: compact }
      rules:
        - { send: hello }
        - { send: begun, match: { source: startup|clear }, call: session_id }
        - { send: resumed, match: { source: resume|fork|branch }, call: session_id }
    # It also fires after each tool, with no prompt.
    UserPromptSubmit:
      task: submitted_prompt
      rules: [{ send: turn, match: { submitted_prompt: . } }]
      tell: { hookSpecificOutput: { hookEventName: UserPromptSubmit, additionalContext: "{text}" } }
    # So do commands that are no skills.
    UserPromptExpansion:
      rules: [{ send: load, skill: command_name, only: known, trigger: person }]
      refuse:
        rule: { send: load, skill: command_name }
        reply: { decision: block, reason: "{text}" }
    PreToolUse:
      matcher: ^skill$
      rules: [{ send: loading, when: { tool_name: skill }, match: { tool_use_id: . }, call: tool_use_id }]
      refuse:
        rule: { send: load, when: { tool_name: skill }, skill: tool_input.skill }
        reply:
          hookSpecificOutput:
            { hookEventName: PreToolUse, permissionDecision: deny, permissionDecisionReason: "{text}" }
    PostToolUse:
      matcher: ^(skill|read_file|run_shell_command)$
      rules:
        - { send: load, when: { tool_name: skill }, skill: tool_input.skill, call: tool_use_id, trigger: model }
        - send: repeat
          when: { tool_name: skill }
          match: { tool_response.returnDisplay: '^Skill "(?<skill>[^"]+)" is already loaded' }
          call: tool_use_id
        - send: read
          when: { tool_name: read_file }
          file: tool_input.file_path
          lines: tool_input.limit
          trigger: model
        - send: piped
          match: { tool_response.llmContent: &finished '\nExit Code: (\d+)\nSignal: \(none\)\nProcess Group PGID: .*$' }
          command: tool_input.command
          folder: [tool_input.directory, cwd]
          output: tool_response.returnDisplay
        - send: ran
          command: tool_input.command
          folder: [tool_input.directory, cwd]
          exit: { field: tool_response.llmContent, pattern: *finished }
    PostToolUseFailure:
      matcher: ^run_shell_command$
      rules:
        - send: ran
          command: tool_input.command
          folder: [tool_input.directory, cwd]
          exit: { field: error, pattern: *finished }
    Stop: { rules: [{ send: idle }] }
    SubagentStop: {}
  transcript:
    files: [transcript_path, agent_transcript_path]
    time: timestamp
    containing: [" not found.", '"type":"assistant"', '"status":"error"']
    forked_from: ['"forkedFrom":{"sessionId":"']
    rules:
      - send: missing
        each: message.parts
        when: { functionResponse.name: skill }
        match: { functionResponse.response.error: '^Skill "(?<skill>[^"]+)" not found' }
      - { send: model, when: { type: assistant, isSidechain: null }, model: model }
      # It leaves no trace of an interruption that comes while the model answers, so none is counted.
      - { send: sees_tool_errors, when: { type: assistant } }
      - { send: tool_error, when: { type: tool_result, toolCallResult.status: error } }
unattended:
  # It has no usual model, so it also needs OPENAI_BASE_URL, OPENAI_MODEL and that host.
  arguments: [--approval-mode, yolo, -p]
  key: OPENAI_API_KEY
  files:
    # Its memory would cost further requests, and write instruction files.
    .qwen/settings.json: '{"memory": {"enableManagedAutoMemory": false}, "privacy": {"usageStatisticsEnabled": false}}'
  model_option: --model
  stream:
    arguments: [--output-format, stream-json]
    answer: result if type == 'result'
    error: (error.message or result or subtype) if type == 'result' and is_error
    ended: type == 'result'
    tool_calls: message.content | selectattr('type', 'eq', 'tool_use') | list | length if type == 'assistant'
    tokens: usage.total_tokens if type == 'result'
  login:
    settings:
      - file: ${QWEN_HOME:-~/.qwen}/settings.json
        keep: [security.auth, model.name, modelProviders, env.*_API_KEY, env.OPENAI_*]
    variables: [OPENAI_API_KEY, OPENAI_BASE_URL, OPENAI_MODEL]
    variable_files: [~/.env, "${QWEN_HOME:-~/.qwen}/.env"]
