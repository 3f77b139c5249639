# shellcheck shell=bash
node_installs 'npm install' 'npm update && npm ci'
