# shellcheck shell=bash
ignore .modules.yaml '.pnpm-workspace-state*'
node_installs 'pnpm install' 'pnpm update'
