# Whatever installs from a folder that `lockmount publish` wrote.
folders:
  user: [~/.agents/skills]
serving: { mend: true, manual: frontmatter, shell_anywhere: true, mentions_anywhere: true }
