# shellcheck shell=bash
# A decoy that must be refused, to show that the suite would notice.
program ../decoy/git 'touch mark'
try 0 '../decoy/git reset --hard'
