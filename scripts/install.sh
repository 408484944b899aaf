#!/bin/sh
# Installs bin/paddock, its licences and its shell completions under PREFIX, such as /usr/local.
#
# Usage: install.sh PREFIX
set -eu
root=$(dirname "$0")/..
install -D -m 755 -t "$1/bin" "$root/bin/paddock"
install -D -m 644 -t "$1/share/doc/paddock" "$root/LICENSE" "$root/NOTICE" "$root/.build/NOTICES"
"$root/bin/paddock" completion bash | install -D -m 644 /dev/stdin "$1/share/bash-completion/completions/paddock"
"$root/bin/paddock" completion zsh | install -D -m 644 /dev/stdin "$1/share/zsh/vendor-completions/_paddock"
