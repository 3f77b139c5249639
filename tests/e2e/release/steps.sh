# shellcheck shell=bash disable=SC2016
# Has execgate store steps of every kind, approvals and a history. record.py runs this.
# Each name that a step adds to the workspace starts with "new".

set -e
step() {
    execgate exec --task "$1" -c "set -e; cd $2; $3"
}

ask_about_ponder '[undo]' 'max_copy_bytes = 1000'
step unkept unkept 'echo lost >large; rm small'
ask_about_ponder

step files . 'rm -r trees'
step files writes 'echo over >over; sed -i s/^one/1/ sed; echo more | tee -a short log gone; rm gone'
step files moves 'mv file new-file; mv over under; echo more >>edited; mv edited new-edited'
step files moves 'mv backed-up new-backup; echo other >backed-up'
step files moves 'mv folder new-folder; echo other >new-folder/edited; rm new-folder/gone'
step files moves 'mv d new-d; mkdir d; echo other >d/f'
step files modes 'chmod 600 file; chmod 700 folder'
step files remade 'rm -r folder file; mkdir folder file; echo other | tee folder/f file/new'
step files links 'rm removed twin; ln -sf shared turned; echo other >shared'

step edits edits 'echo three >>text'
step edits edits 'sed -i s/^one/1/ text; echo other >folder/f'
step edits edits 'mv text new-text; mv folder new-folder'
step edits edits 'echo last >new-text; rm new-folder/f'

execgate run --task harness -- cp harness/old harness/settings

step git repo 'git commit -q -a -m second'
step git repo 'git reset -q --hard first'

step undone undone 'sed -i s/^one/1/ text; rm -r tree; mv d new-d; mkdir d; echo other >d/f'
execgate undo
step partly partly 'echo other >text; rm back gone; mv d new-d'
execgate undo partly/back partly/d
step redone redone 'echo other >text'
execgate undo
execgate undo --step "$(newest_step)"

mkfifo ../tmp/pids
step killed killed 'rm gone; echo other >text; mv from new-name; echo $PPID $$ >"$TMPDIR/pids"; exec sleep 600' &
read -r supervisor command <../tmp/pids
kill -KILL "$supervisor" "$command"
wait

question open
execgate approve "$(question once)"
execgate approve --for task "$(question often)"
execgate deny --reason 'Not today.' "$(question never)"
execgate run --task asking -- sh -c 'sh -c "\$(echo uname); \$(echo zap) now"; exit 3' || true
