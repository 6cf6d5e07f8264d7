#!/bin/sh
# Install the command in .venv for a service, which cannot see into any user's home.
# Usage: install-service.sh UV
set -eu
uv=$1
umask 022
# The installing user's own Pythons, from pyenv, conda or uv, are left out of the search.
export PATH=/usr/local/bin:/usr/bin:/bin UV_PYTHON_INSTALL_DIR="$PWD/.tools/python"
unset UV_PYTHON

visible() {
    real=$("$1" -c 'import os, sys; print(os.path.realpath(sys.executable))') &&
        case $real in /root/* | /home/*) false ;; *) echo "$real" ;; esac
}
system() { found=$("$uv" python find --system --no-project '>=3.11' 2>/dev/null) && visible "$found"; }
fetched() { found=$(sh infra/find-python.sh 3.13 "$uv" .tools/python) && visible "$found"; }

python=$(system || fetched) || {
    echo "Found no Python 3.11+ outside /root and /home. Install your system's, and try again." >&2
    exit 1
}
# Links would share their permissions and labels with the cache in the user's home.
"$uv" sync --quiet --frozen --inexact --no-default-groups --extra apprise --extra mcp \
    --python "$python" --link-mode copy --compile-bytecode
