# shellcheck shell=bash
# Makes the files that steps.sh changes. record.py runs this.

set -e
for file in unkept/small trees/{top,deep/er/leaf,'deep/a name'} writes/{over,sed,short,gone} \
    moves/{file,over,under,edited,backed-up,folder/{kept,edited,gone},d/{f,g}} modes/{file,folder/f} \
    remade/{folder/{f,g},file} links/{target,shared,twin} edits/{text,folder/f} harness/{settings,old} \
    undone/{text,tree/f,d/f} partly/{text,back,gone,d/f} redone/text killed/{gone,text,from} repo/{a,b}; do
    mkdir -p "${file%/*}"
    printf '%s\n' "$file" one two >"$file"
done
seq 1000 >unkept/large
seq 13000 >writes/log
mkdir trees/empty
mkfifo trees/fifo
chmod 750 trees/deep trees/top
ln -s ../top trees/deep/link
ln -s target links/removed
ln -s target links/turned
ln links/shared links/shared-too
ln links/twin links/twin-too

git init -q --template= -b main repo
git -C repo config user.name Ada
git -C repo config user.email ada@example.com
git -C repo add .
git -C repo commit -q -m first
git -C repo tag first
echo uncommitted >>repo/a
