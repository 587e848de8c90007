# pi 1.10.0.
commands: [pi]
subcommands: [install, remove, uninstall, update, list, config, auth, mcp]
no_session:
  help: [--help, -h]
  options: [--version, -v, --list-models]
  first_subcommands: [auth, config, install, list, mcp, remove, uninstall, update]
  trailing_options: [--, -l, --local, --all, --self, --extensions, --models, --force, --provider, --json, --url,
    --env, --header, -y]
folders:
  user: [~/.agents/skills, "${PI_CODING_AGENT_DIR:-~/.pi/agent}/skills"]
  project: [.pi/skills, .agents/skills]
  upward: true
  only_at: { .pi/skills: [current] }
  depth: 8
  precedence: [.pi/skills, .agents/skills, "${PI_CODING_AGENT_DIR:-~/.pi/agent}/skills", ~/.agents/skills]
  nearest_wins: true
  named: ["${--skill}", "${--agent-dir}/skills"]
  settings:
    key: /skills
    user: ["${PI_CODING_AGENT_DIR:-~/.pi/agent}/settings.json", "${--agent-dir}/settings.json"]
    project: [.pi/settings.json]
    relative_to_file: true
  other:
    plugin: ["${PI_CODING_AGENT_DIR:-~/.pi/agent}/git", "${PI_CODING_AGENT_DIR:-~/.pi/agent}/npm/node_modules"]
serving:
  mend: true
  manual: frontmatter
  frontmatter:
    drops: [no-frontmatter, unquoted-colon, unquoted-sign, stray-quote]
    kinds: { description: text }
listing:
  settings: ["${PI_CODING_AGENT_DIR:-~/.pi/agent}/settings.json", .pi/settings.json]
  options: [--no-skills, -ns, --no-tools, --tools]
  off_if:
    - in_list(skills | select('startingwith', '-') | map('trim', '-'))
    - in_list(skills | select('startingwith', '!') | map('trim', '!'))
    - "'--no-skills' in options or '-ns' in options or '--no-tools' in options"
    # It lists skills only to a model that can read them.
    - "'--tools' in options and 'read' not in options['--tools'] and 'bash' not in options['--tools']"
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
    - { by: harness, shows: read-twice, trigger: model }
    - { by: harness, shows: read, trigger: person }
  hook_sees_loads: true
  discovers: true
setup:
  hook:
    files:
      lockmount.js: |
        import { spawnSync } from "node:child_process";

        const [program, ...words] = {{ words | json }};
        const send = (event, payload, context) => {
          try {
            const input = JSON.stringify({ ...payload, id: context.sessionManager.getSessionId() });
            const { stdout } = spawnSync(program, [...words, event], { input, stdio: ["pipe", "pipe", "ignore"] });
            return JSON.parse(stdout);
          } catch {}
        };

        export default function (pi) {
          // The prompts that extensions have sent, and that have yet to reach the model.
          const machineMade = new Set();
          pi.on("input", ({ text, source }) => {
            if (source === "extension") machineMade.add(text);
          });
          pi.on("session_start", (_, context) => {
            const resumed = context.sessionManager.getEntries().some((entry) => entry.type === "message");
            const parent = context.sessionManager.getHeader?.()?.parentSession?.match(/_([^_/]+)\.jsonl$/)?.[1];
            send("start", { resumed, parent }, context);
          });
          let model;
          pi.on("message_end", ({ message }, context) => {
            if (message?.role === "assistant" && message.model !== model) {
              model = message.model;
              send("answer", { model }, context);
            }
            // This also sees the calls that never started. One that a person has stopped is no failure.
            if (message?.role === "toolResult" && message.isError && !context.signal?.aborted) send("failure", {}, context);
            if (message?.role !== "user") return;
            const synthetic = machineMade.delete(message.content?.[0]?.text) || undefined;
            send("prompt", { ...message, synthetic }, context);
          });
          pi.on("before_agent_start", ({ prompt }, context) => {
            const content = send("ready", { prompt }, context);
            // A person is shown a revocation, and not the router's list.
            const display = !content?.startsWith("<suitable_skills>");
            if (content) return { message: { customType: "lockmount", content, display } };
          });
          pi.on("session_compact", (_, context) => void send("compacted", {}, context));
          pi.on("tool_result", ({ toolName, input, isError, content }, context) => {
            const output = toolName === "bash" ? content?.[0]?.text : undefined;
            const text = send("tool", { toolName, input, isError, output, cwd: context.cwd }, context);
            if (text) return { content: [...content, { type: "text", text }] };
          });
          pi.on("agent_end", ({ messages }, context) => send("idle", { reason: messages?.at(-1)?.stopReason }, context));
        }
    arguments: [-e, "{{ folder }}/lockmount.js"]
  preload:
    # `--append-system-prompt` would take the place of the user's APPEND_SYSTEM.md.
    files:
      preload.md: "{{ text }}"
      preload.js: |
        import { readFileSync } from "node:fs";

        export default function (pi) {
          pi.on("before_agent_start", ({ systemPromptOptions: options }) => {
            const text = readFileSync({{ (folder ~ "/preload.md") | json }}, "utf8");
            const part = options.forceSystemPrompt ? "forceSystemPrompt" : "appendSystemPrompt";
            options[part] = [options[part], text].filter(Boolean).join("\n\n");
          });
        }
    arguments: [-e, "{{ folder }}/preload.js"]
  imports:
    arguments: [--skill, "{{ skills }}"]
transcripts:
  folder: "${PI_CODING_AGENT_DIR:-~/.pi/agent}"
  files: [sessions/*/*.jsonl]
  in: { id: id }
  prompts:
    - { when: { type: message, message.role: user }, text: message.content }
  wrappers: ['(?s)^<skill name="(?P<name>[^"]+)".*\n</skill>(?P<text>.*)$']
hook:
  conversation: id
  events:
    start:
      rules:
        - { send: hello }
        - { send: begun, when: { resumed: false }, call: id }
        - { send: resumed, when: { resumed: true }, call: id }
        - { send: forked, match: { parent: . }, call: parent }
    prompt:
      rules:
        - { send: turn, when: { synthetic: null } }
        - { send: load, match: { content.0.text: '^<skill name="[^"]*" location="(?<file>[^"]+)">' }, trigger: person }
        # It leaves a name that it does not know as it was typed.
        - { send: missing, match: { content.0.text: '^/skill:(?<skill>\S+)' } }
    ready: { task: prompt, tell: "{text}" }
    compacted: { compacts: {} }
    tool:
      rules:
        - { send: read, when: { toolName: read, isError: false }, file: input.path, lines: input.limit, trigger: model }
        - { send: piped, when: { toolName: bash }, command: input.command, folder: [cwd], output: output }
        - { send: ran, when: { toolName: bash, isError: false }, command: input.command, folder: [cwd], exit: 0 }
        - send: ran
          when: { toolName: bash, isError: true }
          command: input.command
          folder: [cwd]
          exit: { field: output, pattern: 'Command exited with code (\d+)$' }
      tell: "{text}"
    answer:
      rules:
        - { send: model, model: model }
        - { send: sees_tool_errors, match: { model: . } }
        - { send: sees_interruptions, match: { model: . } }
    failure: { rules: [{ send: tool_error }] }
    idle: { rules: [{ send: interrupted, when: { reason: aborted } }, { send: idle }] }
unattended:
  arguments: [-p]
  key: ANTHROPIC_API_KEY
  hosts: ["api.anthropic.com:443"]
  environment: { PI_OFFLINE: "1", PI_TELEMETRY: "0" }
  model_option: --model
  stream:
    arguments: [--mode, json]
    answer: >-
      message.content | selectattr('type', 'eq', 'text') | map(attribute='text') | join
      if type == 'message_end' and message.role == 'assistant'
    # It exits with 0 even then.
    error: >-
      (message.errorMessage or message.stopReason)
      if type == 'message_end' and message.stopReason in ['error', 'aborted']
    ended: type == 'agent_end'
    tool_calls: 1 if type == 'tool_execution_start'
    tokens: message.usage.totalTokens if type == 'message_end'
    cost: message.usage.cost.total if type == 'message_end'
  login:
    files: ["${PI_CODING_AGENT_DIR:-~/.pi/agent}/auth.json"]
    settings:
      - file: ${PI_CODING_AGENT_DIR:-~/.pi/agent}/settings.json
        keep: [defaultProvider, defaultModel, defaultThinkingLevel]
      - { file: "${PI_CODING_AGENT_DIR:-~/.pi/agent}/models.json", keep: [providers] }
    variables: [ANTHROPIC_API_KEY, OPENAI_API_KEY, GEMINI_API_KEY, OPENROUTER_API_KEY]
    hosts: ["platform.claude.com:443", "api.openai.com:443", "auth.openai.com:443", "chatgpt.com:443",
      "generativelanguage.googleapis.com:443", "openrouter.ai:443"]
