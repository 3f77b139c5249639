# shellcheck shell=bash
for line in good good BAD more; do
    echo $line >>a.txt
    commit $line
done
try 0 'git bisect start HEAD HEAD~4 && git bisect run ./lint a.txt && git bisect log >log && git bisect reset'
holds 'first bad commit' log
try 1 'git bisect start HEAD HEAD~4 && git bisect run ./absent'
try 0 'git bisect reset'
