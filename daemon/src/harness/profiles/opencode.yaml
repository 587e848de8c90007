# OpenCode 1.19.5.
commands: [opencode]
remote_control: [attach, --attach]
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
  depth: 8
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
serving: { mend: true, unlist_nested: true, manual: settings, shell_anywhere: true, mentions_anywhere: true }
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
        const send = (event, payload) => {
          try {
            const input = JSON.stringify(payload);
            const { stdout } = spawnSync(program, [...words, event], { input, stdio: ["pipe", "pipe", "ignore"] });
            return JSON.parse(stdout);
          } catch {}
        };

        const refuse = (reason) => {
          if (reason) throw new Error(reason);
        };

        export const Lockmount = async ({ client }) => {
          // A subagent's prompts are not a person's turns.
          const subagents = new Set();
          let conversation;
          send("start", {});
          return {
            "chat.message": async ({ sessionID }, { message, parts }) => {
              if (subagents.has(sessionID)) return;
              if (sessionID !== conversation) {
                conversation = sessionID;
                const earlier = await client.session.messages({ path: { id: sessionID }, query: { limit: 1 } }).catch(() => {});
                send("conversation", { id: sessionID, resumed: earlier?.data?.length !== 0 });
              }
              const text = send("prompt", {});
              const id = `${parts.at(-1)?.id ?? "prt_"}z`;
              if (text) parts.push({ id, sessionID, messageID: message.id, type: "text", text, synthetic: true });
            },
            "command.execute.before": async (input, output) => refuse(send("command", { input, output })),
            "tool.execute.before": async ({ tool }, { args }) => refuse(tool === "skill" && send("skill", args)),
            "tool.execute.after": async ({ tool, args }, result) => {
              const words = send("tool", { tool, args });
              if (words && typeof result?.output === "string") result.output += `\n\n${words}`;
            },
            event: async ({ event: { type, properties: about } }) => {
              if (type === "session.created" && about?.info?.parentID) subagents.add(about.info.id);
              if (type === "session.idle" && !subagents.has(about?.sessionID)) send("idle", {});
              if (about?.part?.tool === "skill" && about.part.state?.status === "error") send("failure", about.part.state);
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
hook:
  events:
    start: { rules: [{ send: hello }] }
    conversation:
      rules:
        - { send: begun, when: { resumed: false }, call: id }
        - { send: resumed, when: { resumed: true }, call: id }
    prompt: { rules: [{ send: turn }], tell: "{text}" }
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
        - { send: load, when: { tool: skill }, skill: args.name, trigger: model }
        - { send: read, when: { tool: read }, file: args.filePath, trigger: model }
    failure: { rules: [{ send: missing, match: { error: not found }, skill: input.name }] }
    idle: { rules: [{ send: idle }] }
