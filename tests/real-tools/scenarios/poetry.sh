# shellcheck shell=bash
export POETRY_VIRTUALENVS_IN_PROJECT=true POETRY_VIRTUALENVS_OPTIONS_NO_PIP=true
export POETRY_SYSTEM_GIT_CLIENT=true POETRY_KEYRING_ENABLED=false
python_library
write pyproject.toml '[tool.poetry]' 'package-mode = false' '[tool.poetry.dependencies]' 'python = "^3.9"' \
    "lib = { git = 'file://$LIB', branch = 'main' }"
try 0 'poetry install'
release lib.py 'print("two")'
try 0 'poetry update && .venv/bin/python -m lib >out'
holds two out
sed -i 's/main/absent/' pyproject.toml
try 1 'poetry lock'
