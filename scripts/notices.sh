#!/bin/sh
# Prints the licences and notices of every module that is linked into the paddock executable or into a program that the
# executable embeds.
set -eu
cd "$(dirname "$0")/.."

# Usage: section TITLE DIRECTORY. Prints the licence files in the directory, and fails if there are none.
section() {
  printf '\n%s\n%s\n' "================================================================================" "$1"
  files=$(find "$2/" -maxdepth 1 -type f ! -name '*.go' \
    \( -iname 'licen[cs]e*' -o -iname 'copying*' -o -iname 'notice*' -o -name PATENTS \) | sort)
  if [ -z "$files" ]; then
    echo "$1 has no licence file" >&2
    exit 1
  fi
  echo "$files" | while read -r file; do
    printf '\n--- %s\n\n' "${file##*/}"
    cat "$file"
  done
}

format='{{with .Module}}{{.Path}} {{.Version}} {{.Dir}}{{end}}'
modules=$(go list -deps -f "$format" ./cmd/... && go list -C tools/gvisor -deps -f "$format" ./runsc ./sentry)

echo "The paddock executable contains the software below."
section "The Go standard library and runtime $(go env GOVERSION)" "$(go env GOROOT)"
echo "$modules" | grep -v '^github.com/paddock-run/' | sort -u | while read -r path version dir; do
  section "$path $version" "$dir"
done

# Vite's list covers the code that it bundled into the dashboard, but not the fonts.
if [ -f internal/server/dashboard/built/app/licenses.txt ]; then
  for font in web/node_modules/@fontsource-variable/*; do
    section "The font ${font##*/}" "$font"
  done
  echo
  cat internal/server/dashboard/built/app/licenses.txt
fi
