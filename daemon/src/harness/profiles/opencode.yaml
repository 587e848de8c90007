# OpenCode 1.19.5.
commands: [opencode]
remote_control: [attach, --attach]
no_session:
  help: [--help, -h]
  options: [--version, -v]
  # `agent create` runs a model, and `debug skill` shows the session's skills.
  subcommands: [
    agent list, completion, db, debug config, debug info, debug paths, export, import, models, plug, plugin,
    session delete, session list, stats, uninstall, upgrade,
    auth list, auth login, auth logout, auth ls, providers list, providers login, providers logout, providers ls,
    mcp add, mcp auth, mcp debug, mcp list, mcp logout, mcp ls]
  groups: [agent, auth, debug, mcp, providers, session]
  leading_flags: [--print-logs, --pure]
  leading_options: [--log-level]
  trailing_options: [--print-logs, --log-level, --pure, --format, --verbose, --refresh, --days, --tools, --models,
    --project, --max-count, -n, --method, -m, --provider, -p, --global, -g, --force, -f, --dry-run, --sanitize]
folders:
  user:
    - ~/.agents/skills
    - ~/.claude/skills
    - ${XDG_CONFIG_HOME:-~/.config}/opencode/skills
    - ${XDG_CONFIG_HOME:-~/.config}/opencode/skill
    - ~/.opencode/skills
    - ~/.opencode/skill
    - ${OPENCODE_CONFIG_DIR}/skills
    - ${OPENCODE_CONFIG_DIR}/skill
  project: [.opencode/skills, .opencode/skill, .claude/skills, .agents/skills]
  upward: true
  off_by:
    OPENCODE_DISABLE_EXTERNAL_SKILLS: [~/.agents/skills, ~/.claude/skills, .agents/skills, .claude/skills]
    OPENCODE_DISABLE_CLAUDE_CODE_SKILLS: &claude [~/.claude/skills, .claude/skills]
    OPENCODE_DISABLE_CLAUDE_CODE: *claude
  depth: 8
  finds_nested: true
  # Which skill wins a name varies from run to run, so there is no precedence.
  moved_by: [--dir]
  moved_by_operand: true
  settings:
    key: /skills/paths
    user:
      - ${XDG_CONFIG_HOME:-~/.config}/opencode/config.json
      - ${XDG_CONFIG_HOME:-~/.config}/opencode/opencode.json
      - ${XDG_CONFIG_HOME:-~/.config}/opencode/opencode.jsonc
      - ~/.opencode/opencode.json
      - ~/.opencode/opencode.jsonc
      - ${OPENCODE_CONFIG}
      - ${OPENCODE_CONFIG_DIR}/opencode.json
      - ${OPENCODE_CONFIG_DIR}/opencode.jsonc
    variable: OPENCODE_CONFIG_CONTENT
    project: [opencode.json, opencode.jsonc, .opencode/opencode.json, .opencode/opencode.jsonc]
serving:
  mend: true
  unlist_nested: true
  manual: settings
  shell_anywhere: true
  mentions_anywhere: true
  frontmatter:
    drops: [no-frontmatter, unquoted-sign, stray-quote]
    needs: [name, description]
    kinds: { name: text, description: text }
listing:
  settings:
    - ${XDG_CONFIG_HOME:-~/.config}/opencode/config.json
    - ${XDG_CONFIG_HOME:-~/.config}/opencode/opencode.json
    - ${XDG_CONFIG_HOME:-~/.config}/opencode/opencode.jsonc
    - ${OPENCODE_CONFIG}
    - upward: opencode.json
    - upward: opencode.jsonc
    - upward: .opencode/opencode.json
    - upward: .opencode/opencode.jsonc
    - ~/.opencode/opencode.json
    - ~/.opencode/opencode.jsonc
    - ${OPENCODE_CONFIG_DIR}/opencode.json
    - ${OPENCODE_CONFIG_DIR}/opencode.jsonc
    - variable: OPENCODE_CONFIG_CONTENT
    - { variable: OPENCODE_PERMISSION, key: permission }
  options: [--agent]
  off_if:
    - >-
      (choice(agent[options['--agent'][-1] or default_agent or 'build'].permission.skill)
      or choice(permission.skill) or permission['*'] or permission) == 'deny'
    - tools.skill is false or agent[options['--agent'][-1] or default_agent or 'build'].tools.skill is false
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
    - { by: tool, program: rg, shows: listing, trigger: model }
  # A person's load leaves no trace there.
  mount_sees_loads: false
  hook_sees_loads: true
  discovers: true
setup:
  hook:
    files:
      lockmount.js: |
        import { spawnSync } from "node:child_process";

        const [program, ...words] = {{ words | json }};

        // For each subagent, the conversation that it belongs to.
        const subagents = new Map();
        const conversationOf = (session) => subagents.get(session) ?? session;

        const send = (event, payload, session) => {
          try {
            const input = JSON.stringify({ ...payload, id: conversationOf(session) });
            const { stdout } = spawnSync(program, [...words, event], { input, stdio: ["pipe", "pipe", "ignore"] });
            return JSON.parse(stdout);
          } catch {}
        };

        // `run` rejects what needs a permission by itself, in the words that it has for a person.
        const isAttended = !process.argv.includes("run");

        const refuse = (reason) => {
          if (reason) throw new Error(reason);
        };

        export const Lockmount = async ({ client, directory }) => {
          let conversation;
          send("start", {});
          return {
            "chat.message": async ({ sessionID }, { message, parts }) => {
              // A subagent's prompts are not a person's turns.
              if (subagents.has(sessionID)) return;
              if (sessionID !== conversation) {
                conversation = sessionID;
                const earlier = await client.session.messages({ path: { id: sessionID }, query: { limit: 1 } }).catch(() => {});
                send("conversation", { resumed: earlier?.data?.length !== 0 }, sessionID);
              }
              const synthetic = (parts.length > 0 && parts.every((part) => part.synthetic)) || undefined;
              const typed = parts.filter((part) => part.type === "text" && !part.synthetic);
              const task = typed.map((part) => part.text).join("\n");
              const text = send("prompt", { synthetic, task, model: message.model?.modelID }, sessionID);
              const id = `${parts.at(-1)?.id ?? "prt_"}z`;
              if (text) parts.push({ id, sessionID, messageID: message.id, type: "text", text, synthetic: true });
            },
            "command.execute.before": async (input, output) => refuse(send("command", { input, output }, input.sessionID)),
            "tool.execute.before": async ({ tool }, { args }) => refuse(tool === "skill" && send("skill", args)),
            "tool.execute.after": async ({ tool, args, sessionID }, result) => {
              const file = result?.metadata?.dir && `${result.metadata.dir}/SKILL.md`;
              const shell = tool === "bash" ? { output: result?.output, exit: result?.metadata?.exit } : {};
              // A call of a tool that does not exist becomes one of the tool `invalid`.
              const failed = tool === "invalid" || shell.exit > 0;
              const words = send("tool", { tool, args, file, directory, failed, ...shell }, sessionID);
              if (words && typeof result?.output === "string") result.output += `\n\n${words}`;
            },
            event: async ({ event: { type, properties: about } }) => {
              const { info, part } = about ?? {};
              if (type === "session.created" && info?.parentID) subagents.set(info.id, conversationOf(info.parentID));
              if (type === "session.idle" && !subagents.has(about?.sessionID)) send("idle", {}, about?.sessionID);
              if (type === "session.compacted") send("compacted", {}, about?.sessionID);
              const isAborted = type === "session.error" && about?.error?.name === "MessageAbortedError";
              if (isAborted && !subagents.has(about.sessionID)) send("abort", {}, about.sessionID);
              if (part?.type === "tool" && part.state?.status === "error") {
                const { error, input } = part.state;
                const name = part.tool === "skill" ? input?.name : undefined;
                send("failure", { error, input: { name }, part: part.id, isAttended }, part.sessionID);
              }
            },
          };
        };
    environment:
      OPENCODE_CONFIG_CONTENT: { merge: '{"plugin": [{{ (folder ~ "/lockmount.js") | json }}]}' }
  preload:
    files: { preload.md: "{{ text }}" }
    environment:
      OPENCODE_CONFIG_CONTENT: { merge: '{"instructions": [{{ (folder ~ "/preload.md") | json }}]}' }
  manual:
    environment:
      OPENCODE_CONFIG_CONTENT:
        merge: >-
          {"permission": {"skill": {
          {%- for name in names %}{{ name | json }}: "deny"{{ "" if loop.last else "," }}{% endfor -%}
          }}}
  imports:
    environment:
      OPENCODE_CONFIG_CONTENT: { merge: '{"skills": {"paths": [{{ skills | json }}]}}' }
transcripts:
  folder: "${XDG_DATA_HOME:-~/.local/share}/opencode"
  files: [opencode*.db]
  in:
    ids: SELECT id FROM session
    records: >-
      SELECT part.data FROM message JOIN part ON part.message_id = message.id
      WHERE message.session_id = ?1 AND message.data ->> 'role' = 'user'
      ORDER BY message.time_created, message.id, part.id LIMIT 100
  prompts:
    - { when: { type: text }, unless: { synthetic: true }, text: text }
  wrappers:
    - '(?s)\nBase directory for this skill: [^\n]*/(?P<name>[^/\n]+)\nRelative paths[^\n]*(?P<text>.*)$'
    # `opencode run` puts quotes around an argument that has a space.
    - '^"(?P<text>[^"]*)"$'
hook:
  conversation: id
  events:
    start: { rules: [{ send: hello }] }
    conversation:
      rules:
        - { send: begun, when: { resumed: false }, call: id }
        - { send: resumed, when: { resumed: true }, call: id }
    # The result of a background task comes as a prompt too.
    prompt:
      task: task
      tell: "{text}"
      rules:
        - { send: turn, when: { synthetic: null } }
        - { send: model, model: model }
        - { send: sees_tool_errors, match: { model: . } }
        - { send: sees_interruptions, match: { model: . } }
    skill: { refuse: { rule: { send: load, skill: name }, reply: "{text}" } }
    command:
      refuse: { rule: { send: load, skill: input.command }, reply: "{text}" }
      rules:
        - send: load
          match: { output.parts.0.text: "\nBase directory for this skill: " }
          skill: input.command
          trigger: person
    tool:
      tell: "{text}"
      rules:
        # Only the file says which of two skills with one name it has chosen.
        - { send: load, when: { tool: skill }, skill: args.name, file: file, trigger: model }
        - { send: read, when: { tool: read }, file: args.filePath, lines: args.limit, trigger: model }
        - { send: piped, when: { tool: bash }, command: args.command, folder: [args.workdir, directory], output: output }
        - { send: ran, when: { tool: bash }, command: args.command, folder: [args.workdir, directory], exit: exit }
        - { send: tool_error, when: { failed: true } }
    failure:
      rules:
        - { send: missing, match: { error: not found, input.name: "" }, skill: input.name }
        - { send: tool_error, when: { isAttended: false }, match: { error: &rejected ^The user (?:rejected|dismissed) }, call: part }
        - { send: interrupted, when: { isAttended: true }, match: { error: *rejected } }
        - { send: tool_error, unless: { error: "^The user (?:rejected|dismissed)|^Tool execution aborted" }, call: part }
    compacted: { compacts: {} }
    abort: { rules: [{ send: interrupted }] }
    idle: { rules: [{ send: idle }] }
unattended:
  arguments: [run, --auto]
  key: ANTHROPIC_API_KEY
  hosts: ["api.anthropic.com:443"]
  environment: { OPENCODE_DISABLE_MODELS_FETCH: "1", OPENCODE_DISABLE_LSP_DOWNLOAD: "1", npm_config_offline: "true" }
  model_option: --model
  stream:
    arguments: [--format, json]
    answer: part.text if type == 'text'
    error: (error.data.message or error.name) if type == 'error'
    ended: type == 'step_finish'
    tool_calls: 1 if type == 'tool_use'
    # It prints no step of a subagent.
    tokens: part.tokens.total if type == 'step_finish'
    cost: part.cost if type == 'step_finish'
  login:
    files: ["${XDG_DATA_HOME:-~/.local/share}/opencode/auth.json"]
    settings:
      - { file: "${XDG_CONFIG_HOME:-~/.config}/opencode/opencode.json", keep: &model [model, small_model, provider] }
      - { file: "${XDG_CONFIG_HOME:-~/.config}/opencode/opencode.jsonc", keep: *model }
    variables: [ANTHROPIC_API_KEY, OPENAI_API_KEY, GEMINI_API_KEY, OPENROUTER_API_KEY, OPENCODE_API_KEY]
    hosts: ["api.openai.com:443", "auth.openai.com:443", "chatgpt.com:443", "generativelanguage.googleapis.com:443",
      "openrouter.ai:443", "opencode.ai:443", "api.githubcopilot.com:443"]
