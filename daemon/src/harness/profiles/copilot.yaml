# Copilot CLI 1.0.102.
commands: [copilot]
remote_control: [--connect]
no_session:
  help: [--help, -h]
  options: [--version, -v]
  # `init` and `workflow` run a model, and `skill list` shows the session's skills.
  subcommands: [
    completion, config, help, instruction list, login, lsp list, memories import, sandbox ca, sessions import,
    update, version,
    mcp add, mcp disable, mcp enable, mcp get, mcp list, mcp remove,
    plugin disable, plugin enable, plugin install, plugin list, plugin marketplace, plugin uninstall, plugin update,
    skill add, skill disable, skill enable, skill remove]
  groups: [instruction, lsp, mcp, memories, plugin, sandbox, sessions, skill]
  leading_flags: [--allow-all, --allow-all-tools, --allow-all-paths, --allow-all-urls, --yolo, --experimental,
    --no-color, --no-auto-update, --banner]
  leading_options: [--model, --log-level, --log-dir, --plugin-dir, -C]
  trailing_options: [--, --json, --host, --transport, --env, --header, --tools, --timeout, --all, --project, -y]
folders:
  # With that variable set, it looks nowhere else.
  user: ["${COPILOT_HOME}/skills", ~/.agents/skills, ~/.copilot/skills]
  project: [.github/skills, .agents/skills, .claude/skills]
  upward: true
  depth: 8
  precedence:
    [.github/skills, .agents/skills, .claude/skills, "${COPILOT_HOME}/skills", ~/.copilot/skills, ~/.agents/skills]
  nearest_wins: true
  moved_by: [-C]
  added_by: { --add-dir: [.github/skills] }
  named: ["${COPILOT_SKILLS_DIRS}"]
  settings:
    key: /skillDirectories
    user: ["${COPILOT_HOME:-~/.copilot}/settings.json", "${COPILOT_HOME:-~/.copilot}/config.json"]
  other:
    plugin: ["${COPILOT_HOME:-~/.copilot}/installed-plugins"]
serving:
  mend: true
  manual: frontmatter
  frontmatter:
    drops: [no-frontmatter, unquoted-colon, unquoted-sign, stray-quote, long-name, odd-name, non-ascii-name,
      long-description]
    needs: []
    kinds: { description: text, disable-model-invocation: boolean, user-invocable: boolean }
listing:
  settings: ["${COPILOT_HOME:-~/.copilot}/config.json", "${COPILOT_HOME:-~/.copilot}/settings.json"]
  options: [--excluded-tools, --available-tools]
  off_if:
    - in_list(disabledSkills)
    - "'skill' in options['--excluded-tools']"
    - "'--available-tools' in options and 'skill' not in options['--available-tools']"
catalog:
  entry: |
    <skill>
      <name>{name}</name>
      <description>{description}</description>
      <location>user</location>
    </skill>
  import_entry: |
    <skill>
      <name>{name}</name>
      <description>{description}</description>
      <location>custom</location>
    </skill>
  short_entry: "{name}, "
  budget: 15000
rules:
  loads:
    - { by: tool, shows: read, trigger: model }
    - { by: harness, shows: read-then-listing, trigger: unknown }
  hook_sees_loads: true
  discovers: true
  # It reads the files that a command names, then may wait for a person's consent to run it.
  echo_ms: 60000
setup:
  hook:
    files:
      plugin.json: '{"name": "lockmount", "version": "1.0.0", "hooks": "hooks.json"}'
      hooks.json: >-
        {"version": 1, "hooks": {
        {%- for event, command in commands | items -%}
        "{{ event }}": [{"type": "command", "bash": {{ command | json }} }]{{ "" if loop.last else "," }}
        {%- endfor -%}
        }}
    arguments: [--plugin-dir, "{{ folder }}"]
  preload:
    files: { preload/skills.instructions.md: "{{ text }}" }
    environment:
      COPILOT_CUSTOM_INSTRUCTIONS_DIRS: { comma: "{{ folder }}/preload" }
  imports:
    # Not `skills`, which it would also find through the hook's plugin.
    skills: imported
    environment:
      COPILOT_SKILLS_DIRS: { comma: "{{ skills }}" }
transcripts:
  folder: "${COPILOT_HOME:-~/.copilot}"
  files: [session-state/*/events.jsonl]
  in: { id: data.sessionId }
  prompts:
    - { when: { type: user.message }, text: data.content }
  wrappers: ['(?s)^/(?P<name>[\w:-]+)(?:\s(?P<text>.*))?$']
hook:
  conversation: sessionId
  parent_conversation: parentAgentId
  events:
    # It comes after the first prompt's event, and before the first request.
    sessionStart:
      tell: { additionalContext: "{text}" }
      rules:
        - { send: hello }
        - { send: begun, match: { source: new|startup }, call: sessionId }
        - { send: resumed, when: { source: resume }, call: sessionId }
    preCompact: { compacts: {} }
    userPromptSubmitted:
      task: prompt
      tell: { additionalContext: "{text}" }
      rules:
        # A subagent's prompts are not a person's turns, and nor is the notice of its end.
        - { send: turn, when: { parentAgentId: null }, unless: { prompt: '^\s*<system_notification>' } }
        - send: load
          match: { prompt: '^The user explicitly invoked the "/(?<skill>[^"]+)" skill' }
          trigger: person
    preToolUse:
      refuse:
        rule: { send: load, when: { toolName: skill }, skill: toolArgs.skill }
        reply: { permissionDecision: deny, permissionDecisionReason: "{text}" }
    postToolUse:
      tell: { additionalContext: "{text}" }
      rules:
        - { send: load, when: { toolName: skill }, skill: toolArgs.skill, trigger: model }
        - send: read
          when: { toolName: view }
          file: toolArgs.path
          lines: { first: toolArgs.view_range.0, last: toolArgs.view_range.1 }
          trigger: model
        - send: piped
          when: { toolName: bash }
          match: { toolResult.textResultForLlm: 'completed with exit code \d+>$' }
          command: toolArgs.command
          folder: [cwd]
          output: toolResult.textResultForLlm
        - send: ran
          when: { toolName: bash }
          command: toolArgs.command
          folder: [cwd]
          exit: { field: toolResult.textResultForLlm, pattern: 'completed with exit code (\d+)>$' }
    postToolUseFailure:
      rules:
        - { send: missing, when: { toolName: skill }, match: { error: not found }, skill: toolArgs.skill }
    agentStop: { rules: [{ send: idle, when: { parentAgentId: null } }] }
  transcript:
    files: [transcriptPath]
    # Only the end of a turn names the file, and an interrupted turn has no end.
    by_conversation: { folder: "${COPILOT_HOME:-~/.copilot}/session-state", file: events.jsonl }
    time: timestamp
    containing: ['"context-load"', '"assistant.message"', '"success":false', '"exitCode":', '"abort"', denied-interactively]
    rules:
      # The `skills` of a custom agent's definition.
      - send: load
        when: { type: skill.invoked, data.trigger: context-load }
        skill: data.name
        file: data.path
        trigger: preload
      - { send: model, when: &answer { type: assistant.message, agentId: null }, model: data.model }
      - { send: sees_tool_errors, when: *answer }
      - { send: sees_interruptions, when: *answer }
      - send: tool_error
        when: { type: tool.execution_complete, data.success: false }
        unless: { data.error.code: ^rejected$ }
      - send: tool_error
        when: { type: tool.execution_complete, data.success: true }
        match: { data.result.content: 'completed with exit code [1-9]\d*>$' }
      - { send: interrupted, when: { type: abort, agentId: null }, match: { data.reason: ^user_ } }
      - { send: interrupted, when: { type: permission.completed, data.result.kind: denied-interactively-by-user } }
unattended:
  # A provider's key, since GitHub's own hosts would be a way out for a skill. It also needs
  # COPILOT_PROVIDER_BASE_URL, COPILOT_MODEL and that host.
  arguments: [--allow-all, --no-ask-user, -p]
  key: COPILOT_PROVIDER_API_KEY
  environment: { COPILOT_OFFLINE: "true", COPILOT_AUTO_UPDATE: "false" }
  model_option: --model
  stream:
    arguments: [--output-format, json, --usage-output-file, /tmp/usage.json]
    file: /tmp/usage.json
    answer: data.content if type == 'assistant.message'
    error: data.message if type == 'session.error'
    ended: type == 'result'
    tool_calls: 1 if type == 'tool.execution_start'
    tokens: >-
      modelMetrics | items | map('last') | map(attribute='usage.inputTokens') | sum
      + modelMetrics | items | map('last') | map(attribute='usage.outputTokens') | sum
      if modelMetrics
  login:
    settings:
      - file: ${COPILOT_HOME:-~/.copilot}/config.json
        keep: [model, copilotTokens, loggedInUsers, lastLoggedInUser]
      - { file: "${COPILOT_HOME:-~/.copilot}/settings.json", keep: [model] }
    # Not GITHUB_TOKEN or GH_TOKEN, with which the agent could act on the user's repositories.
    variables: [COPILOT_GITHUB_TOKEN, COPILOT_MODEL, COPILOT_OFFLINE, COPILOT_PROVIDER_*]
    hosts: ["api.github.com:443", "*.githubcopilot.com:443"]
    unset: [COPILOT_OFFLINE]
