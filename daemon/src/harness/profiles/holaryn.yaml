# Holaryn, from its documentation. It copies each skill whole at the start, so loads cannot be seen.
# Its trust is bound to a skill's path and bytes, which are the same in every session.
commands: [holaryn]
folders:
  user: [~/.agents/skills, ~/.holaryn/skills]
  project: [.agents/skills, .holaryn/skills]
  upward: true
  other:
    extra: ["${HOLARYN_SKILL_COMPATIBILITY_ROOTS}"]
serving: { mend: true }
rules:
  loads: [{ by: tool, shows: read, trigger: model }]
  mount_sees_loads: false
  discovers: true
setup:
  imports:
    entry_in: ${XDG_CACHE_HOME:-~/.cache}/lockmount
    environment:
      HOLARYN_SKILL_COMPATIBILITY_ROOTS: { append: "{{ skills }}" }
