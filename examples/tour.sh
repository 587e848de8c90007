#!/bin/sh
# A stand-in for an agent. Run it as:
#   lockmount run --skills examples/skills -- examples/tour.sh
set -eu
skills=${LOCKMOUNT_SKILLS:?run this under lockmount run}

echo "== List the skills, as a harness does when it starts"
grep -h '^name:' "$skills"/*/SKILL.md

echo "== Load one"
cat "$skills/release-notes/SKILL.md"

echo "== Read its reference"
cat "$skills/release-notes/references/style.md"

echo "== Run its script"
echo "- Sessions start faster." | "$skills/release-notes/scripts/check.sh"

echo "== Ask for a skill that is not in the lock"
cat "$skills/schema-migration/SKILL.md" || true
