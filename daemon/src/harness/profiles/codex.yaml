# Codex 0.177.3. Its model reads a skill with a shell command, so the mount shows its loads.
commands: [codex]
subcommands: [agents, remote-control]
# A shared background server would be outside the session's namespace.
arguments: [--no-daemon]
remote_control: [--remote, agents, queue, remote-control]
no_session:
  help: [--help, -h]
  options: [--version, -V]
  # `debug prompt-input` shows the session's skills.
  subcommands: [
    archive, completion, debug models, delete, doctor, features, help, login, logout, migrate-nfs-db,
    migrate-rollouts, unarchive, update,
    mcp add, mcp get, mcp help, mcp list, mcp login, mcp logout, mcp remove,
    plugin add, plugin help, plugin list, plugin marketplace, plugin remove]
  groups: [debug, mcp, plugin]
  leading_flags: [--search, --oss, --no-alt-screen, --no-daemon, --strict-config, --approve-for-me,
    --dangerously-bypass-approvals-and-sandbox, --yolo]
  leading_options: [-c, --config, --enable, --disable, -m, --model, -p, --profile, -s, --sandbox, -a,
    --ask-for-approval, -C, --cd, --add-dir]
  trailing_options: [--, --json, -c, --config, --env, --url, --bearer-token-env-var, --scopes, --with-api-key,
    --device-auth, --all, --available, --force, -y]
folders:
  user: [~/.agents/skills, "${CODEX_HOME:-~/.codex}/skills"]
  # It unpacks its bundled skills there, and does without them if it cannot.
  written: ${CODEX_HOME:-~/.codex}/skills
  project: [.agents/skills, .codex/skills]
  upward: true
  upward_needs_git: true
  moved_by: [-C, --cd]
  depth: 6
  finds_nested: true
  # It lists every skill of a name, so there is no precedence.
  other:
    administrator: [/etc/codex/skills]
    bundled: ["${CODEX_HOME:-~/.codex}/skills/.system"]
    plugin: ["${CODEX_HOME:-~/.codex}/plugins/cache"]
serving:
  mend: true
  unlist_nested: true
  manual: { file: { path: agents/openai.yaml, key: policy.allow_implicit_invocation } }
  frontmatter:
    drops: [no-frontmatter, byte-order-mark, not-utf8, stray-quote, long-name]
    kinds: { description: text, metadata: map }
listing:
  format: toml
  settings: [/etc/codex/config.toml, "${CODEX_HOME:-~/.codex}/config.toml", { option: -c }, { option: --config }]
  off_if:
    - in_list(skills.config | selectattr('enabled', 'false') | map(attribute='path'))
    - in_list(skills.config | selectattr('enabled', 'false') | map(attribute='name'))
    - skills.include_instructions is false
catalog:
  entry: "- {name}: (file: r0/{name}/SKILL.md)\n"
  budget: 21000
rules:
  loads: [{ by: tool, shows: read, trigger: model }, { by: harness, shows: read, trigger: person }]
  # It lists the folder once more to watch it, so one read straight after looks like a sweep.
  least_skills: 2
  discovers: true
  own_files: [agents/openai.yaml]
  preloads_by_hook: true
setup:
  hook:
    # Each hook comes with its own hash, so that no other hook becomes trusted.
    arguments: &hooks
      - -c
      - >-
        {% set ids = {"SessionStart": "session_start", "SubagentStart": "subagent_start",
        "UserPromptSubmit": "user_prompt_submit", "PostToolUse": "post_tool_use", "Stop": "stop"} -%}
        {%- set preload = "cat " ~ (folder ~ "/preload.md") | quoted -%}
        {%- set preloading = ["SessionStart", "SubagentStart"] if text is defined else [] -%}
        hooks={
        {%- for event in ids if event in commands or event in preloading -%}
        {{ event }}=[
        {%- if event in preloading -%}
        {hooks=[{type="command", command={{ preload | json }}, timeout=10, additionalContextLimit=0}]},
        {%- endif -%}
        {%- if event in commands -%}
        {hooks=[{type="command", command={{ commands[event] | json }}, timeout=10}]},
        {%- endif -%}
        ],
        {%- endfor -%}
        state={
        {%- for event in ids if event in commands or event in preloading -%}
        {%- set hooks = [
        {"additionalContextLimit": 0, "async": false, "command": preload, "timeout": 10, "type": "command"}
        ] if event in preloading else [] -%}
        {%- set hooks = hooks + [{"async": false, "command": commands[event], "timeout": 10, "type": "command"}]
        if event in commands else hooks -%}
        {%- for hook in hooks -%}
        "/<session-flags>/config.toml:{{ ids[event] }}:{{ loop.index0 }}:0"={trusted_hash="
        {{- {"event_name": ids[event], "hooks": [hook]} | json | sha256 }}"}
        {{- "" if loop.last else "," }}
        {%- endfor -%}
        {{- "" if loop.last else "," }}
        {%- endfor -%}
        }}
  preload:
    # `developer_instructions` would replace the user's own, and would not reach a resumed conversation.
    # Only the last `-c hooks` counts, so this one repeats the hooks above.
    files: { preload.md: "{{ text }}" }
    arguments: *hooks
    unless_given: [hooks=, hooks.SessionStart, features.hooks=false, --disable=hooks, --disable hooks]
    unless_set:
      file: ${CODEX_HOME:-~/.codex}/config.toml
      pattern: (?m)^\s*(features\.)?hooks\s*=\s*false
transcripts:
  folder: "${CODEX_HOME:-~/.codex}"
  files: [sessions/*/*/*/*.jsonl, archived_sessions/*.jsonl]
  in: { id: payload.id }
  # Its messages with the role `user` also hold its context and skills. Its events have only what was typed.
  prompts:
    - { when: { type: event_msg, payload.item.type: UserMessage }, text: payload.item.content }
    - { when: { type: event_msg, payload.type: user_message }, text: payload.message }
  wrappers: ['(?s)^\$(?P<name>[a-z][a-z0-9:-]*)(?:\s(?P<text>.*))?$']
hook:
  conversation: session_id
  events:
    SessionStart:
      compacts: { source: compact }
      rules:
        - { send: hello }
        - { send: begun, match: { source: startup|clear }, call: session_id }
        - { send: resumed, match: { source: resume|fork|branch }, call: session_id }
    UserPromptSubmit:
      task: prompt
      # A subagent's prompts are not a person's turns.
      rules:
        - { send: turn, when: { agent_id: null }, call: turn_id }
        - { send: model, when: { agent_id: null }, model: model }
      tell: { hookSpecificOutput: { hookEventName: UserPromptSubmit, additionalContext: "{text}" } }
    PostToolUse:
      tell: { hookSpecificOutput: { hookEventName: PostToolUse, additionalContext: "{text}" } }
      rules:
        - send: read
          match:
            tool_input.command: '\b(?:cat|nl|bat|sed -n .?1,(?:[2-9]\d|\d{3,})p.?|head -n ?\d{3,})\s[^;&|]*?["'']?(?<file>[^\s"'']+/SKILL\.md)'
          only: unmounted
          output: tool_response
          trigger: model
          inferred: true
        - { send: piped, command: tool_input.command, folder: [cwd], output: tool_response }
    Stop: { rules: [{ send: idle }] }
  transcript:
    files: [transcript_path]
    time: timestamp
    containing: [<skill>, '"CommandExecution"', '"turn_context"', '"turn_aborted"', '"status":"failed"',
      '"output":"unsupported ', '"output":"failed to parse ', '"output":"apply_patch verification failed']
    forked_from: ['"forked_from_id":"']
    rules:
      # Its hook is not told a command's exit code.
      - send: ran
        when: { payload.type: item_completed }
        command: payload.item.command.2
        folder: [payload.item.cwd]
        exit: payload.item.exit_code
      - send: load
        when: { type: response_item, payload.role: user }
        match: { payload.content.0.text: '^<skill>\n<name>.*</name>\n<path>(?<file>.*)</path>' }
        trigger: person
      - { send: sees_tool_errors, when: { type: turn_context } }
      - { send: sees_interruptions, when: { type: turn_context } }
      # A command that it has killed has the code -1.
      - send: tool_error
        when: { payload.type: item_completed, payload.item.status: failed }
        unless: { payload.item.exit_code: ^-1$ }
      # A call that never started has no item.
      - send: tool_error
        when: { type: response_item }
        match: { payload.output: '^(?:unsupported (?:custom tool )?call|failed to parse function|apply_patch verification failed)' }
      - { send: interrupted, when: { payload.type: turn_aborted, payload.reason: interrupted }, call: payload.turn_id }
unattended:
  arguments: [exec, --skip-git-repo-check, --dangerously-bypass-approvals-and-sandbox]
  key: CODEX_API_KEY
  hosts: ["api.openai.com:443"]
  own_hosts: [chatgpt.com, "*.chatgpt.com"]
  model_option: --model
  stream:
    arguments: [--json]
    answer: item.text if type == 'item.completed' and item.type == 'agent_message'
    error: error.message if type == 'turn.failed'
    ended: type == 'turn.completed'
    tool_calls: 1 if type == 'item.started' and item.type != 'todo_list'
    tokens: usage.input_tokens + usage.output_tokens if type == 'turn.completed'
  login:
    files: ["${CODEX_HOME:-~/.codex}/auth.json"]
    settings:
      - file: ${CODEX_HOME:-~/.codex}/config.toml
        keep: [model, model_provider, model_providers, model_reasoning_effort, openai_base_url, chatgpt_base_url]
    variables: [CODEX_API_KEY, OPENAI_API_KEY, OPENAI_BASE_URL]
    hosts: ["chatgpt.com:443", "auth.openai.com:443"]
