# shellcheck shell=bash
write .yarnrc 'disable-self-update-check true'
node_installs 'yarn install' 'yarn upgrade'
