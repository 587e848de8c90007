# Cetas, from its documentation. It keeps only metadata, and reads a skill again to load it.
commands: [cetas]
folders:
  user: ["${CETAS_HOME:-~}/.agents/skills"]
  project: [.agents/skills]
  upward: true
serving: { mend: true }
rules: { discovers: true }
