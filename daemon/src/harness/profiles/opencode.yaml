# OpenCode 1.19.5.
commands: [opencode]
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
serving: { mend: true, unlist_nested: true }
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
hook:
  files:
    lockmount.js: |
      import { spawnSync } from "node:child_process";

      const [program, ...words] = {{ words | json }};
      const send = (event, payload) => {
        try {
          const input = JSON.stringify(payload);
          spawnSync(program, [...words, event], { input, stdio: ["pipe", "ignore", "ignore"] });
        } catch {}
      };

      export const Lockmount = async () => {
        // A subagent's prompts are not a person's turns.
        const subagents = new Set();
        send("start", {});
        return {
          "chat.message": async ({ sessionID }) => void (subagents.has(sessionID) || send("prompt", {})),
          "command.execute.before": async (input, output) => send("command", { input, output }),
          "tool.execute.after": async (input) => void (["skill", "read"].includes(input.tool) && send("tool", input)),
          event: async ({ event: { type, properties: about } }) => {
            if (type === "session.created" && about?.info?.parentID) subagents.add(about.info.id);
            if (type === "session.idle" && !subagents.has(about?.sessionID)) send("idle", {});
            if (about?.part?.tool === "skill" && about.part.state?.status === "error") send("failure", about.part.state);
          },
        };
      };
  environment:
    OPENCODE_CONFIG_CONTENT: { merge: '{"plugin": [{{ (folder ~ "/lockmount.js") | json }}]}' }
  events:
    start: { rules: [{ send: hello }] }
    prompt: { rules: [{ send: turn }] }
    command:
      rules:
        - send: load
          match: { output.parts.0.text: "\nBase directory for this skill: " }
          skill: input.command
          trigger: person
    tool:
      rules:
        - { send: load, when: { tool: skill }, skill: args.name, trigger: model }
        - { send: read, when: { tool: read }, file: args.filePath, trigger: model }
    failure: { rules: [{ send: missing, match: { error: not found }, skill: input.name }] }
    idle: { rules: [{ send: idle }] }
