#!/bin/sh
# Reads a draft from standard input, and fails if a line is over 100 characters.
awk 'length > 100 { print "line " NR " is too long"; bad = 1 }
     END { if (!bad) print "the draft is fine"; exit bad }'
