# shellcheck shell=bash
write test_app.py 'import pytest, subprocess, time' \
    'def test_server():' '    server = subprocess.Popen(["sleep", "600"])' '    server.terminate()' '    assert server.wait() == -15' \
    '@pytest.mark.timeout(1)' 'def test_hangs():' '    time.sleep(600)'
pytest='pytest -p no:cacheprovider -n 2'
for method in signal thread; do
    try 1 "set -o pipefail; $pytest --timeout-method $method | tee /dev/stderr | grep -o '1 failed, 1 passed' > $method"
    holds passed $method
done
write test_app.py 'import time' 'def test_hangs():' '    open("began", "w").close()' '    time.sleep(600)'
try 2 "set -m; $pytest & $(eventually '[ -e began ]'); kill -INT -- -\$!; wait \$!"
