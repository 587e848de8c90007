# This repository's settings. `lockmount check` reads them on each pull request, and
# `lockmount source sync` on each merge.
version: 1

# Where merges are published, and hosts pull from.
@REMOTE@

folders:
  skills: [skills]
  sets: sets

# The channels that sets may follow. Each moves with every `merge` that changes a skill, by a `rollout`
# of each merge whose evals have passed, or only by `promote`.
channels:
  stable: promote

# Who must review a change to a file or a folder. After an edit, run `lockmount check --write-owners`.
owners:
@OWNERS@

# What holds on every host.
policy:
  default_sets: [default]
  keys:
    publisher:
      role: publish
      key: |
@KEY@
