# shellcheck shell=bash
# An interactive bash reads this file before and after each command line, so that the line gets a snapshot of its own.
# The arguments are "start" or "end", and the exit status to pass on. The shell waits until the guest agent has replied.

paddock_number='' paddock_words='' paddock_name=''
if [[ $1 == start ]]; then
  # This runs in a subshell. Only the name of a known program is sent, since the rest of a line may hold a secret.
  IFS=$' \t\n'
  builtin read -r paddock_number paddock_words <<<"$(HISTTIMEFORMAT='' builtin history 1)"
  builtin set -f
  for paddock_name in $paddock_words; do
    [[ $paddock_name == *=* ]] || break
  done
  paddock_name=${paddock_name%%[;&|<>]*}
  builtin type -t -- "$paddock_name" >/dev/null || paddock_name=''
else
  paddock_number=${HISTCMD-}
fi

builtin printf '%s %d %d %d %.64s\n' "$1" $$ "$PPID" "${paddock_number:-0}" "$paddock_name" \
  1<>"${BASH_SOURCE[0]%/*}/requests"
while IFS='' builtin read -r -t 30 paddock_words && [[ $paddock_words != "$1 $$" ]]; do
  :
done <>"${BASH_SOURCE[0]%/*}/replies"
builtin unset paddock_number paddock_words paddock_name
return "$2"
