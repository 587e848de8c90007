# Any program that looks in the folder that most harnesses share.
folders:
  user: [~/.agents/skills]
  project: [.agents/skills]
  upward: true
serving: { manual: frontmatter }
