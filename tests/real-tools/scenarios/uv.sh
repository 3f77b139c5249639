# shellcheck shell=bash
export UV_NO_INDEX=1 UV_PYTHON_DOWNLOADS=never
python_library
write pyproject.toml '[project]' 'name = "app"' 'version = "1"' "dependencies = ['lib @ git+file://$LIB@main']"
ignore uv_cache.json RECORD
try 0 'uv sync --no-index'
release lib.py 'print("two")'
try 0 'uv sync --no-index --upgrade && uv run --no-sync python -m lib >out'
holds two out
try 1 "uv pip install --no-index git+file://$LIB@absent"
try 0 'uv venv --clear && uv cache clean'
