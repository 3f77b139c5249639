# shellcheck shell=bash
python_library
python3 -m venv --without-pip .venv
cp -a "$TOOLS"/real-python/lib/python3*/site-packages/pip .venv/lib/python3*/site-packages
sed "1c#!$PWD/.venv/bin/python3" "$TOOLS/real-python/bin/pip" >.venv/bin/pip
chmod +x .venv/bin/pip
ignore pip
try 0 ".venv/bin/pip install -e git+file://$LIB#egg=lib"
release lib.py 'print("two")'
try 0 ".venv/bin/pip install -e git+file://$LIB#egg=lib"
holds two .venv/src/lib/lib.py
release lib.py 'print("three")'
try 0 ". .venv/bin/activate && python -m pip install -e git+file://$LIB#egg=lib"
holds three .venv/src/lib/lib.py
try 1 "pip --python .venv/bin/python3 install -e git+file://$LIB@absent#egg=lib"
