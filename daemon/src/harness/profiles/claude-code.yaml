# Claude Code 2.1.358. It keeps every body in memory, so only its hook sees a load.
commands: [claude]
no_session:
  help: [--help, -h]
  options: [--version, -v]
  # `mcp serve`, `plugin eval` and `auto-mode critique` run tools or a model.
  subcommands: [
    accept-program, auth login, auth logout, auth status, auto-mode config, auto-mode defaults, auto-mode reset,
    doctor, install, purge, setup-token, update, upgrade,
    mcp add, mcp add-from-claude-desktop, mcp add-json, mcp get, mcp help, mcp list, mcp login, mcp logout,
    mcp remove, mcp reset-project-choices,
    plugin configure, plugin details, plugin disable, plugin enable, plugin help, plugin i, plugin init,
    plugin install, plugin list, plugin marketplace, plugin new, plugin prune, plugin remove, plugin tag,
    plugin uninstall, plugin update, plugin validate,
    plugins disable, plugins enable, plugins install, plugins list, plugins marketplace, plugins uninstall,
    plugins update]
  first_subcommands: [daemon status, daemon stop, kill, logs, rm, stop]
  groups: [auth, auto-mode, mcp, plugin, plugins]
  leading_flags: [--dangerously-skip-permissions, --allow-dangerously-skip-permissions, --verbose, --bare,
    --chrome, --no-chrome, --ide, --strict-mcp-config]
  leading_options: [--model, --effort, --permission-mode, --settings, --setting-sources, --plugin-dir]
  trailing_options: [--, --json, --text, --scope, -s, --transport, -t, --env, -e, --header, -H, --client-id,
    --client-secret, --callback-port, --all, --available, --force, --yes, -y, --dry-run, --console, --claudeai,
    --sso, --email, --strict]
folders:
  user: ["${CLAUDE_CONFIG_DIR:-~/.claude}/skills"]
  project: [.claude/skills]
  upward: true
  downward: true
  main_checkout: true
  named_by: folder
  # The nearest project folder wins too, but only of those above the working directory.
  precedence: ["${CLAUDE_CONFIG_DIR:-~/.claude}/skills", .claude/skills]
  added_by: { --add-dir: [.claude/skills] }
  other:
    administrator: [/etc/claude-code/.claude/skills]
    plugin: ["${CLAUDE_CONFIG_DIR:-~/.claude}/plugins/cache", "${CLAUDE_CODE_PLUGIN_DIRS}/skills"]
serving:
  mend: true
  manual: frontmatter
  frontmatter: { drops: [], needs: [], also_true: ["true", "yes", "on", "1"], waits_for: paths }
listing:
  settings:
    - ${CLAUDE_CONFIG_DIR:-~/.claude}/settings.json
    - .claude/settings.json
    - upward: .claude/settings.local.json
    - option: --settings
    - /etc/claude-code/managed-settings.json
  options: [--disable-slash-commands, --bare, --safe-mode, --tools, --disallowedTools, --disallowed-tools]
  off_if:
    - choice(skillOverrides) == 'off'
    - "'Skill' in permissions.deny"
    - "'--disable-slash-commands' in options or '--bare' in options or '--safe-mode' in options"
    - "'--tools' in options and 'Skill' not in options['--tools'] and 'default' not in options['--tools']"
    - "'Skill' in options['--disallowedTools'] or 'Skill' in options['--disallowed-tools']"
  manual_if: ["choice(skillOverrides) == 'user-invocable-only'"]
  name_only_if: ["choice(skillOverrides) == 'name-only'"]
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
  # It reads its skills again about four seconds after one has changed.
  reload_ms: 1000
setup:
  hook:
    # A plugin, because a later `--settings` would replace ours.
    files:
      .claude-plugin/plugin.json: '{"name": "lockmount", "description": "Records the use of skills"}'
      hooks/hooks.json: '{"hooks": {{ hooks | json }} }'
    environment:
      CLAUDE_CODE_PLUGIN_DIRS: { append: "{{ folder }}" }
    # Its daemon takes that variable from the client of each background conversation, which may be in
    # another session or in none. It also loads a plugin that it finds among the skills.
    also_among_skills: true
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
transcripts:
  folder: "${CLAUDE_CONFIG_DIR:-~/.claude}"
  files: [projects/*/*.jsonl]
  in: { id: sessionId }
  prompts:
    - when: { type: user }
      unless: { isMeta: true, isSidechain: true, isCompactSummary: true }
      text: message.content
  # A command that reaches no model, such as /model, starts with its name. Others start with a message.
  injected: ['^<(command-name|local-command-\w+|bash-\w+|ide_\w+|system-reminder|task-notification)>']
  wrappers:
    - '(?s)^<command-message>.*?<command-name>/?(?P<name>[^<]+)</command-name>(?:\s*<command-args>(?P<text>.*)</command-args>)?'
hook:
  conversation: session_id
  import_prefix: "imported:"
  events:
    SessionStart:
      compacts: { source: compact }
      rules:
        - { send: hello }
        - { send: begun, match: { source: startup|clear }, call: session_id }
        - { send: resumed, match: { source: resume|fork|branch }, call: session_id }
    UserPromptSubmit:
      task: prompt
      tell: { hookSpecificOutput: { hookEventName: UserPromptSubmit, additionalContext: "{text}" } }
      rules:
        # It also fires for what the harness tells its model between turns, such as a subagent's end.
        - send: turn
          unless: &machine_made
            source: ^(system|poll_event|\w+_wakeup)$
            prompt: ^\s*<(task-notification|teammate-message|channel|tick)[ >]
        - send: read
          match: { prompt: '(?:^|\s)@(?<file>\S*\w)' }
          unless: *machine_made
          trigger: person
          inferred: true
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
      rules: [{ send: loading, when: { tool_name: Skill }, match: { tool_use_id: . }, call: tool_use_id }]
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
        - { send: read, when: { tool_name: Read }, file: tool_input.file_path, lines: tool_input.limit, trigger: model }
        - send: piped
          when: &finished { tool_name: Bash, tool_response.interrupted: false, tool_response.backgroundTaskId: null }
          command: tool_input.command
          output: tool_response.stdout
        - { send: ran, when: *finished, command: tool_input.command, exit: 0 }
    PostToolUseFailure:
      matcher: Bash
      rules:
        - { send: ran, command: tool_input.command, exit: { field: error, pattern: '^Exit code (\d+)' } }
    Stop: { rules: [{ send: idle }] }
    SubagentStop:
      rules:
        # Only a transcript shows the `skills` of an agent's definition. Its own agents have none.
        - send: unseen
          match: { agent_type: . }
          unless: { agent_type: ^(claude|general-purpose|Explore|Plan|statusline-setup)$ }
          unless_exists: [transcript_path, agent_transcript_path]
    SessionEnd: {}
  transcript:
    files: [transcript_path, agent_transcript_path]
    time: timestamp
    containing: ["Unknown skill: ", unknown_command, " is already loaded above", '"name":"Skill"', <skill-format>,
      '"role":"assistant"', '"is_error":true', "[Request interrupted by user"]
    forked_from: ['"forkedFrom":{"sessionId":"', '"requestSessionId":"']
    rules:
      # The `skills` of a subagent's definition.
      - send: load
        when: { isMeta: true }
        match: { message.content.0.text: '<command-name>/?(?<skill>[^<]+)</command-name>\n<skill-format>true' }
        trigger: preload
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
      - { send: model, when: &answer { type: assistant, isSidechain: false }, model: message.model }
      # No hook hears of an interruption, or of a call that never started.
      - { send: sees_tool_errors, when: *answer }
      - { send: sees_interruptions, when: *answer }
      - send: tool_error
        each: message.content
        when: { is_error: true }
        unless: { content: "^The user doesn't want to |^\\[Request interrupted by user" }
      - send: interrupted
        each: message.content
        when: { is_error: true }
        match: { content: "^The user doesn't want to " }
      - send: interrupted
        when: { type: user, isSidechain: false }
        match: { message.content.0.text: '^\[Request interrupted by user' }
unattended:
  arguments: [--permission-mode, bypassPermissions, -p]
  key: ANTHROPIC_API_KEY
  hosts: ["api.anthropic.com:443"]
  environment: { CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC: "1" }
  model_option: --model
  stream:
    arguments: [--output-format, stream-json, --verbose]
    answer: result if type == 'result'
    error: (result or subtype) if type == 'result' and is_error
    ended: type == 'result'
    tool_calls: message.content | selectattr('type', 'eq', 'tool_use') | list | length if type == 'assistant'
    # `usage` leaves its subagents out.
    tokens: >-
      modelUsage | items | map('last') | map(attribute='inputTokens') | sum
      + modelUsage | items | map('last') | map(attribute='outputTokens') | sum
      + modelUsage | items | map('last') | map(attribute='cacheReadInputTokens') | sum
      + modelUsage | items | map('last') | map(attribute='cacheCreationInputTokens') | sum
      if type == 'result'
    cost: total_cost_usd if type == 'result'
  login:
    files: ["${CLAUDE_CONFIG_DIR:-~/.claude}/.credentials.json"]
    settings:
      - { file: "${CLAUDE_CONFIG_DIR:-~}/.claude.json", keep: [oauthAccount, primaryApiKey] }
      - file: ${CLAUDE_CONFIG_DIR:-~/.claude}/settings.json
        keep: [model, effortLevel, env.ANTHROPIC_*, env.CLAUDE_CODE_USE_*]
    variables: [ANTHROPIC_*, CLAUDE_CODE_OAUTH_TOKEN, CLAUDE_CODE_USE_*]
    hosts: ["platform.claude.com:443", "console.anthropic.com:443"]
